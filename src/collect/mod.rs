//! Fills the snapshot: the collectors, the audits that join several sources, and what runs them.

mod block_evidence;
pub mod catalog;
mod collector;
mod collectors;
pub mod evidence;
mod fault_evidence;
pub mod gate_evidence;
pub mod inner_table;
pub mod job;
mod locks;
mod objects;
mod part_columns;
pub mod recalled;
pub mod registry;
pub mod row_hashes;
pub mod sample;
pub mod scheduler;
mod shards_to_join;
mod table_listing;
mod timetable;
mod verification;
pub mod watch;
mod znodes;
