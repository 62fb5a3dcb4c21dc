//! Labelled training pictures, each made from its own seed.

mod order;
mod portrait;
mod scene;
mod stock;

pub use order::Order;
pub use portrait::Portrait;
pub use scene::Scene;
pub use stock::Stock;
