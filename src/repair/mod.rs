//! The executor of plans, and the only code that writes to ClickHouse or ZooKeeper. Only `cli` can import it.
//!
//! `session` diagnoses, asks and starts the `runner`, which takes a plan's `job`s step by step to a `cluster`, and
//! notes each step in the `journal`.

mod admin;
mod cluster;
mod console;
mod job;
mod journal;
mod likeness;
mod preflight;
mod preview;
mod report;
mod runner;
mod session;
mod traces;

pub use self::console::say;
pub use self::journal::{Identity, default_path};
pub use self::session::{Diagnosis, Examiner, Request, repair};
