//! How many of an ensemble's tables have lost all their znodes.

use crate::model::replica::ReplicaStatus;
use crate::model::view::{Table, View};

/// One table without znodes says nothing of its ensemble.
const SEVERAL: usize = 2;

#[derive(Default)]
pub struct ZnodeCensus {
    pub gone: usize,
    pub intact: usize,
    pub unread: usize,
}

pub fn has_no_znodes(table: &Table<'_>) -> Option<bool> {
    if table.replicas.iter().any(|replica| replica.status == ReplicaStatus::Writable) {
        return Some(false);
    }
    Some(table.registered()?.is_empty())
}

impl ZnodeCensus {
    pub fn of(view: &View<'_>, ensemble: &str) -> Self {
        let mut census = Self::default();
        for table in view.tables.iter().filter(|table| table.ensemble == ensemble) {
            match has_no_znodes(table) {
                Some(true) => census.gone += 1,
                Some(false) => census.intact += 1,
                None => census.unread += 1,
            }
        }
        census
    }

    /// `None` if too little is read. A wipe lasts while its tables are restored one by one, or the rest would page.
    pub fn is_wiped(&self, was_wiped: bool) -> Option<bool> {
        if (self.intact > 0 && !was_wiped) || self.gone + self.unread < SEVERAL {
            return Some(false);
        }
        (self.gone >= SEVERAL && self.gone > self.unread).then_some(true)
    }
}
