//! All that the runner needs of a cluster, so that a test can stand in for one.

use crate::base::failure::Failure;
use crate::plans::znode_change::ZnodeChange;

/// After any failure of a write, it may or may not have had its effect.
pub trait Cluster {
    /// Whether the query returns 1.
    async fn holds(&self, node: &str, query: &str) -> Result<bool, Failure>;

    /// The server refuses it while another statement with this id runs.
    async fn execute(&self, node: &str, sql: &str, query_id: &str) -> Result<(), Failure>;

    async fn is_running(&self, node: &str, query_id: &str) -> Result<bool, Failure>;

    /// A transaction id, read before a change, by which `was_changed` tells its effect from what was there before.
    async fn zxid_before(&self, change: &ZnodeChange) -> Result<i64, Failure>;

    async fn change(&self, change: &ZnodeChange, zxid_before: i64) -> Result<Written, Failure>;

    async fn was_changed(&self, change: &ZnodeChange, zxid_before: i64) -> Result<bool, Failure>;
}

#[derive(Debug, PartialEq)]
pub enum Written {
    Done,
    /// The znode is no longer as the plan found it, in this way. Nothing was changed.
    Refused(&'static str),
}
