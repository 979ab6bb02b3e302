//! Reads which system tables and columns a server has.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::ClickHouse;
use crate::base::failure::Failure;
use crate::base::text::literals;
use crate::model::server::Schema;

/// Each system table that replwatch reads, and what a server that is too old to have it cannot show.
pub const SYSTEM_TABLES: [(&str, Option<&str>); 31] = [
    ("asynchronous_loader", None),
    ("clusters", None),
    ("columns", None),
    ("databases", None),
    ("detached_parts", Some("broken parts")),
    ("detached_tables", Some("detached tables")),
    ("disks", Some("remote disks")),
    ("distributed_ddl_queue", Some("ON CLUSTER tasks")),
    ("distribution_queue", Some("the queues of Distributed tables")),
    ("dropped_tables", Some("tables being dropped")),
    ("enabled_roles", None),
    ("errors", Some("error counters")),
    ("events", None),
    ("macros", None),
    ("merge_tree_settings", None),
    ("merges", None),
    ("metrics", None),
    ("moves", Some("progress of moves")),
    ("mutations", None),
    ("parts", None),
    ("processes", None),
    ("remote_data_paths", Some("the objects behind parts")),
    ("replicas", None),
    ("replicated_fetches", Some("progress of fetches")),
    ("replicated_merge_tree_settings", None),
    ("replication_queue", None),
    ("settings", None),
    ("storage_policies", None),
    ("tables", None),
    ("zookeeper", Some("znodes")),
    ("zookeeper_connection", Some("sessions with auxiliary ensembles")),
];

impl ClickHouse {
    pub async fn schema(&self) -> Result<Schema, Failure> {
        #[derive(Deserialize)]
        struct Row {
            table: String,
            names: BTreeSet<String>,
        }
        // Listing every system table would also list the wide log tables.
        let tables = literals(SYSTEM_TABLES.map(|(table, _)| table));
        let sql = format!(
            "SELECT table, groupArray(name) AS names FROM system.columns \
             WHERE database = 'system' AND table IN ({tables}) GROUP BY table"
        );
        Ok(Schema(self.rows::<Row>(&sql).await?.into_iter().map(|row| (row.table, row.names)).collect()))
    }
}
