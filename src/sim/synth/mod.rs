//! Labelled training pictures, each made from its own seed.

mod portrait;
mod scene;
mod stock;

pub use portrait::Portrait;
pub use scene::Scene;
pub use stock::Stock;
