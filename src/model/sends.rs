//! Inserts that a Distributed table has acknowledged, and has yet to send on.

use serde::{Deserialize, Serialize};

/// One table's queue for one destination. A queue that holds no file is not kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SendQueue {
    /// Its directory's name, such as `shard2_replica1`.
    pub destination: String,
    /// One for each insert.
    pub files: u64,
    /// Set aside, and never tried again.
    pub broken_files: u64,
    pub is_stopped: bool,
    /// Why a send last failed. The server keeps it until the queue is empty.
    pub error: String,
    /// Each `host:port` that the failed send could not reach.
    pub unreachable: Vec<String>,
}
