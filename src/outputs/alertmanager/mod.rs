//! Pushes firing alerts to one Alertmanager, which an earlier process or a twin daemon may have pushed to as well.

mod client;
mod outbox;
mod page;
#[cfg(test)]
mod tests;
mod wire;
mod witnesses;

pub use self::client::Client;
pub use self::outbox::{Outbox, Round};
#[cfg(test)]
pub use self::wire::WireAlert;
