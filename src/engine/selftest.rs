//! The test that every engine passes before it sorts.

use std::fmt;

/// An engine loaded, but answered the test picture wrongly. Restarting will not cure it.
#[derive(Debug)]
pub struct SelfTestFailed(pub String);

impl fmt::Display for SelfTestFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the self-test failed: {}", self.0)
    }
}

impl std::error::Error for SelfTestFailed {}
