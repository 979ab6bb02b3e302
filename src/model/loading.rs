//! Tables that a server failed to load when it started.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadFailure {
    pub database: String,
    pub table: String,
    /// One line.
    pub error: String,
}
