//! The part of a plan that mends one shard of a table, one database or one server.

use serde::{Deserialize, Serialize};

use super::step::Step;

/// A stage starts when the one before has ended. The tasks of one stage do not depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Table,
    Database,
    Server,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// The same in every plan for the same subject.
    pub key: String,
    pub title: String,
    pub stage: Stage,
    /// A server of its subject, as steps name it. `None` if none answers, or it is too old to hold a mark.
    pub home: Option<String>,
    pub steps: Vec<Step>,
}
