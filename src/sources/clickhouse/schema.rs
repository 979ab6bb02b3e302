//! Which system tables and columns a server has. Queries adapt to this, never to a version string.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ClickHouse;
use crate::failure::Failure;
use crate::text::literals;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Schema(BTreeMap<String, BTreeSet<String>>);

/// Each system table that replwatch reads, and what a server that is too old to have it cannot show.
pub const SYSTEM_TABLES: [(&str, Option<&str>); 27] = [
    ("clusters", None),
    ("columns", None),
    ("databases", None),
    ("detached_parts", Some("broken parts")),
    ("detached_tables", Some("detached tables")),
    ("disks", Some("remote disks")),
    ("distributed_ddl_queue", Some("ON CLUSTER tasks")),
    ("dropped_tables", Some("tables being dropped")),
    ("enabled_roles", None),
    ("errors", Some("error counters")),
    ("events", None),
    ("macros", None),
    ("merge_tree_settings", None),
    ("merges", None),
    ("moves", Some("progress of moves")),
    ("mutations", None),
    ("parts", None),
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

impl Schema {
    pub async fn read(client: &ClickHouse) -> Result<Self, Failure> {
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
        Ok(Self(client.rows::<Row>(&sql).await?.into_iter().map(|row| (row.table, row.names)).collect()))
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.0.contains_key(table)
    }

    pub fn has(&self, table: &str, column: &str) -> bool {
        self.0.get(table).is_some_and(|columns| columns.contains(column))
    }

    /// The column's name if the server has it, else the SQL expression `fallback`.
    pub fn column_or<'a>(&self, table: &str, column: &'a str, fallback: &'a str) -> &'a str {
        if self.has(table, column) { column } else { fallback }
    }
}
