//! One table's replicas, as a comparison needs them.

use std::sync::Arc;

use crate::model::verification::{Comparison, Difference, Undecided};

pub struct Shard {
    pub path: Arc<str>,
    /// The replicas that can be compared.
    pub members: Vec<Member>,
    /// Set if there are others, or may be.
    pub absent: Option<Undecided>,
    /// Whether every part is looked up in ZooKeeper.
    pub checks_znodes: bool,
    pub earlier: Option<Arc<Comparison>>,
}

pub struct Member {
    pub name: Arc<str>,
    /// An index into the poll's servers.
    pub server: usize,
    pub database: Arc<str>,
    pub table: Arc<str>,
}

impl Shard {
    pub fn earlier_differences(&self) -> &[Difference] {
        self.earlier.as_ref().map(|earlier| earlier.differences.as_slice()).unwrap_or_default()
    }

    pub fn needs_reading(&self) -> bool {
        self.members.len() > 1 || (self.checks_znodes && !self.members.is_empty())
    }
}
