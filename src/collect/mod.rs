//! Fills the snapshot: the collectors, the audits that join several sources, and what runs them.

mod collector;
mod collectors;
pub mod evidence;
pub mod inner_table;
pub mod job;
mod locks;
mod objects;
pub mod registry;
pub mod row_hashes;
pub mod sample;
pub mod scheduler;
mod timetable;
mod verification;
pub mod watch;
mod znodes;
