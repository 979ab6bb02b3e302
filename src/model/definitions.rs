//! What a server has around its replicated tables: databases, views, and tables of other engines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::reading::ByTable;

/// A database, and a table in it.
pub type Name = (String, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definitions {
    /// Every database, and whether its engine is Replicated.
    pub databases: BTreeMap<String, bool>,
    /// MergeTree tables that do not replicate, and when each was created or last altered.
    pub plain: ByTable<u32>,
    /// Tables of the engine Null, which only pass inserts on to views.
    pub null: ByTable<()>,
    pub distributed: ByTable<Distributed>,
    pub views: ByTable<MaterializedView>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Distributed {
    /// With macros expanded.
    pub cluster: String,
    /// Its database is empty where each replica's `default_database` decides.
    pub target: Name,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MaterializedView {
    /// The table whose inserts it takes. `None` if it refreshes, or reads a stream such as Kafka.
    pub source: Option<Name>,
    pub target: Name,
    /// The target is its own, and may have another name on each server.
    pub has_inner_table: bool,
    /// Of its query, and of its target unless that is its own. The query itself may hold a password.
    pub digest: u64,
    /// When it was created or last altered, by its server's clock.
    pub changed_unix: u32,
}

impl Definitions {
    pub fn is_replicated(&self, database: &str) -> bool {
        self.databases.get(database) == Some(&true)
    }

    /// The table in which the rows of a view or a Distributed table are stored.
    pub fn table_behind(&self, database: &str, table: &str) -> Option<(&str, &str)> {
        let of_view = self.views.get(database, table).map(|view| &view.target);
        let (database, table) = of_view.map_or((database, table), |name| (name.0.as_str(), name.1.as_str()));
        let name = self.distributed.get(database, table).map(|spread| &spread.target).or(of_view)?;
        Some((&name.0, &name.1))
    }
}
