//! What hashing the rows of one table's replicas found. Only `verify --rows` reads rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::verification::Difference;

/// By ensemble, and then by `zookeeper_path`.
pub type RowChecks = BTreeMap<String, BTreeMap<String, RowCheck>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowCheck {
    /// Those that every replica has alike.
    pub equal_rows: u64,
    pub mismatches: Vec<Mismatch>,
    /// Whole sentences on what could not be compared.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mismatch {
    pub difference: Difference,
    /// Set if the replica could not read its own files.
    pub damage: Option<String>,
}
