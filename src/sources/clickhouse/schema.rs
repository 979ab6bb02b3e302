//! Which system tables and columns a server has. Queries adapt to this, never to a version string.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ClickHouse;
use crate::failure::Failure;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Schema(BTreeMap<String, BTreeSet<String>>);

/// Those that replwatch reads. Listing every system table would also list the wide log tables.
const TABLES: &str = "'clusters', 'databases', 'detached_parts', 'detached_tables', 'disks', \
    'distributed_ddl_queue', 'dropped_tables', 'enabled_roles', 'errors', 'events', 'macros', 'merges', \
    'merge_tree_settings', 'moves', 'mutations', 'parts', 'remote_data_paths', 'replicas', \
    'replicated_fetches', 'replicated_merge_tree_settings', 'replication_queue', 'settings', \
    'storage_policies', 'tables', 'zookeeper', 'zookeeper_connection'";

impl Schema {
    pub async fn read(client: &ClickHouse) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Row {
            table: String,
            names: BTreeSet<String>,
        }
        let sql = format!(
            "SELECT table, groupArray(name) AS names FROM system.columns \
             WHERE database = 'system' AND table IN ({TABLES}) GROUP BY table"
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
