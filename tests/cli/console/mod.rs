//! The console's guards and its API. `tests/browser` drives the page itself.

mod api;
mod guards;
mod rig;
