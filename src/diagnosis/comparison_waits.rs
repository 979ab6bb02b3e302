//! The tables that wait for a comparison of their replicas, and since when.

use std::collections::HashMap;

use crate::base::clock::Moment;
use crate::base::hash::hash;
use crate::model::view::{Table, TableKey, View};

#[derive(Clone, Default)]
pub struct ComparisonWaits {
    /// When each table that has never had a verdict was first seen.
    first: HashMap<u64, Moment>,
    /// When an alert was adopted for a table that has had no verdict since.
    after_adoption: HashMap<u64, Moment>,
    now: Moment,
}

impl ComparisonWaits {
    pub fn fold(&mut self, view: &View<'_>) {
        self.now = view.now.moment;
        let mut first = HashMap::new();
        for table in &view.tables {
            let (key, verified_at) = (hash(table.key()), verified_at(view, table));
            if verified_at.is_none() {
                first.insert(key, self.first.get(&key).copied().unwrap_or(self.now));
            } else if self.after_adoption.get(&key).is_some_and(|&adopted| verified_at > Some(adopted)) {
                self.after_adoption.remove(&key);
            }
        }
        self.first = first;
    }

    /// A twin has seen a difference, which may be newer than our own latest verdict.
    pub fn outdate(&mut self, table: TableKey<'_>) {
        self.after_adoption.entry(hash(table)).or_insert(self.now);
    }

    pub fn is_outdated(&self, table: &Table<'_>) -> bool {
        !self.after_adoption.is_empty() && self.after_adoption.contains_key(&hash(table.key()))
    }

    /// Its latest verdict, or else when it was first seen.
    pub fn unverified_since(&self, view: &View<'_>, table: &Table<'_>) -> Moment {
        verified_at(view, table).or_else(|| self.first.get(&hash(table.key())).copied()).unwrap_or(self.now)
    }
}

fn verified_at(view: &View<'_>, table: &Table<'_>) -> Option<Moment> {
    let comparison = view.snapshot.verification.remembered(table.ensemble)?.tables.get(table.path)?;
    Some(comparison.verified_at?.moment)
}
