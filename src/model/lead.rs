//! What an alert from an earlier process says to read again. A new daemon knows nothing else of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Lead {
    /// A shard's znodes. No server may list the table. The ensemble is known only where an alert has that label.
    Table { ensemble: Option<String>, path: String, database: String, table: String },
    /// The objects of a table, some of which were missing.
    Objects { store: String, database: String, table: String },
    /// The znodes of a shard's parts, some of which were missing.
    PartZnodes { path: String },
}

pub fn asks_for_part_znodes(leads: &BTreeSet<Lead>, path: &str) -> bool {
    !leads.is_empty() && leads.contains(&Lead::PartZnodes { path: path.to_owned() })
}
