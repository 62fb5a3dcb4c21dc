//! Locks that outlast a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What these locks guard stays readable after a panic, and the daemon is stopping by then.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
