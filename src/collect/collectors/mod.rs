//! The collectors that need little code each.

pub mod broken_parts;
pub mod counters;
pub mod databases;
pub mod ddl;
pub mod discovery;
pub mod disks;
pub mod loading;
pub mod marks;
pub mod members;
pub mod mutations;
pub mod origins;
pub mod part_counts;
pub mod queue;
pub mod replicas;
pub mod sends;
pub mod server;
pub mod sessions;
pub mod settings;
pub mod store_probe;
pub mod topology;
