//! What an alert from an earlier process says to read again. A new daemon knows nothing else of it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Lead {
    /// A shard's znodes. No server may list the table. The ensemble is known only where an alert has that label.
    Table { ensemble: Option<String>, path: String, database: String, table: String },
    /// The objects of a table, some of which were missing.
    Objects { store: String, database: String, table: String },
}
