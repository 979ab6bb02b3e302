//! Lost, read-only and stuck replicas, as `check` and the daemon see them.

mod agreement;
mod daemon;
mod dropped;
mod faults;
mod recorded;
mod restore;
