//! The titles of a plan's entries, which must tell a table's shards apart.

use std::collections::{BTreeSet, HashMap};

use crate::model::view::{Table, TableKey, View};

pub struct Names<'a> {
    titles: HashMap<TableKey<'a>, String>,
}

impl<'a> Names<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let mut namesakes: HashMap<String, Vec<&Table<'a>>> = HashMap::new();
        for table in &view.tables {
            namesakes.entry(table.title()).or_default().push(table);
        }
        let mut titles = HashMap::new();
        for (title, shards) in namesakes {
            let own = suffixes(&shards).into_iter().map(|suffix| format!("{title}{suffix}"));
            titles.extend(shards.iter().map(|shard| shard.key()).zip(own));
        }
        Self { titles }
    }

    pub fn title(&self, table: &Table<'_>) -> String {
        self.titles.get(&table.key()).cloned().unwrap_or_else(|| table.title())
    }
}

/// The least that tells these shards of one table apart.
fn suffixes(shards: &[&Table<'_>]) -> Vec<String> {
    type Way<'w> = &'w dyn Fn(&Table<'_>) -> Option<String>;
    let ways: [Way<'_>; 3] =
        [&|_| Some(String::new()), &|shard| Some(format!(", shard {}", shard.shard_number()?)), &|shard| {
            Some(format!(" at {}", shard.path))
        }];
    let distinct = ways.iter().find_map(|way| {
        let suffixes: Vec<String> = shards.iter().map(|shard| way(shard)).collect::<Option<_>>()?;
        (BTreeSet::from_iter(&suffixes).len() == shards.len()).then_some(suffixes)
    });
    distinct.unwrap_or_else(|| {
        shards.iter().map(|shard| format!(" at {} in ensemble {}", shard.path, shard.ensemble)).collect()
    })
}
