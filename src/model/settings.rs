//! The effective settings of a server's replicated tables.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::reading::ByTable;
use crate::base::failure::Failure;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableSettings {
    pub log_limit: Option<u64>,
    /// Set if the table's storage has a remote disk.
    pub remote: Option<Box<RemoteSettings>>,
}

impl TableSettings {
    pub fn is_zero_copy(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.zero_copy)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RemoteSettings {
    pub zero_copy: bool,
    /// With macros expanded. `None` if one is unknown, or if the server keeps locks only under the table.
    pub lock_root: Option<String>,
    /// Older servers do not expand macros in the root, and use it as it is written.
    pub written_root: Option<String>,
    /// Locks are kept under the table's own path too.
    pub compatible_layout: bool,
    pub freeze_permitted: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ServerSettings {
    /// A table whose definition is hidden is not here, so its settings are unknown.
    pub tables: ByTable<TableSettings>,
    /// What a table with no settings of its own would have.
    pub defaults: RemoteSettings,
    pub remote_disks: BTreeSet<String>,
    /// Dropped without SYNC: their znodes and locks stay for some minutes.
    pub dropped: ByTable<()>,
    /// Whether `system.remote_data_paths` shows frozen parts to this user.
    pub sees_frozen_parts: bool,
    /// The first watched table that could not be seen, and why.
    pub gap: Option<Failure>,
}
