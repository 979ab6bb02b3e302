//! How to keep the rows that only some replicas have from a merge that would destroy them.

use std::collections::BTreeSet;

use crate::base::text::{identifier, literal, some_of};
use crate::model::verification::Difference;
use crate::model::view::{Replica, Table};

/// A replica that holds such rows, and where.
pub struct Protection<'a> {
    pub holder: &'a Replica<'a>,
    partitions: BTreeSet<&'a str>,
}

impl<'a> Protection<'a> {
    /// One for each holder that the table still has.
    pub fn all(table: &'a Table<'a>, differences: &[&'a Difference]) -> Vec<Self> {
        let of_holder = |holder: &'a Replica<'a>| {
            let held = differences.iter().copied().filter(|difference| difference.holder == holder.name);
            let partitions: BTreeSet<&str> =
                held.map(|difference| difference.partition_id.as_str()).collect();
            (!partitions.is_empty()).then_some(Self { holder, partitions })
        };
        table.replicas.iter().filter_map(of_holder).collect()
    }

    /// `None` where the server refuses it, as it does on a zero-copy table by default.
    pub fn freeze_sql(&self) -> Option<String> {
        let remote = self.holder.settings().and_then(|settings| settings.remote.as_deref());
        if remote.is_some_and(|remote| remote.zero_copy && !remote.freeze_permitted) {
            return None;
        }
        let scope = match self.partitions.first() {
            Some(only) if self.partitions.len() == 1 => format!(" PARTITION ID {}", literal(only)),
            _ => String::new(),
        };
        let (database, table) = self.holder.local_name;
        Some(format!("ALTER TABLE {}.{} FREEZE{scope}", identifier(database), identifier(table)))
    }

    /// What to do now, in whole sentences.
    pub fn advice(&self) -> String {
        let name = self.holder.name;
        let place =
            self.holder.server.map_or(name.to_owned(), |server| format!("{name} ({})", server.name()));
        match self.freeze_sql() {
            Some(sql) => format!("To protect the rows, run this now on {place}: {sql};"),
            None => format!(
                "FREEZE is refused, because this table uses zero-copy replication. To protect the rows, copy those \
                 with _partition_id {} from {place} into a table without zero-copy now.",
                some_of(self.partitions.iter().copied().map(literal), 20)
            ),
        }
    }
}
