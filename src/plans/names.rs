//! What people call tables: an inner table goes by its view's name, and shards are told apart.

use std::collections::{BTreeSet, HashMap};

use crate::base::text::table_name;
use crate::model::view::{Table, TableKey, View};

pub struct Names<'a> {
    /// By database and inner table.
    views: HashMap<(&'a str, &'a str), &'a str>,
    titles: HashMap<TableKey<'a>, String>,
}

impl<'a> Names<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let settings = view.servers.iter().filter_map(|server| server.settings());
        let views = settings
            .flat_map(|settings| settings.definitions.views.each())
            .filter(|(_, _, definition)| definition.has_inner_table)
            .map(|(database, name, definition)| ((database, definition.target.1.as_str()), name));
        let mut names = Self { views: views.collect(), titles: HashMap::new() };
        let mut namesakes: HashMap<String, Vec<&Table<'a>>> = HashMap::new();
        for table in &view.tables {
            let title = match names.view_of(table) {
                Some(name) => format!("{} (inner table)", table_name(table.database, name)),
                None => table.title(),
            };
            namesakes.entry(title).or_default().push(table);
        }
        for (title, shards) in namesakes {
            let titles = suffixes(view, &shards).into_iter().map(|suffix| format!("{title}{suffix}"));
            names.titles.extend(shards.iter().map(|shard| shard.key()).zip(titles));
        }
        names
    }

    pub fn title(&self, table: &Table<'_>) -> String {
        self.titles.get(&table.key()).cloned().unwrap_or_else(|| table.title())
    }

    /// The view whose inner table has this name on some server.
    pub fn view_named(&self, database: &str, table: &str) -> Option<&'a str> {
        self.views.get(&(database, table)).copied()
    }

    fn view_of(&self, table: &Table<'_>) -> Option<&'a str> {
        let mut local_names = table.replicas.iter().map(|replica| replica.local_name);
        local_names.find_map(|(database, name)| self.view_named(database, name))
    }
}

/// The least that tells these shards of one table apart.
fn suffixes(view: &View<'_>, shards: &[&Table<'_>]) -> Vec<String> {
    type Way<'w> = &'w dyn Fn(&Table<'_>) -> Option<String>;
    let ways: [Way<'_>; 3] = [
        &|_| Some(String::new()),
        &|shard| Some(format!(", shard {}", shard_number(view, shard)?)),
        &|shard| Some(format!(" at {}", shard.path)),
    ];
    let distinct = ways.iter().find_map(|way| {
        let suffixes: Vec<String> = shards.iter().map(|shard| way(shard)).collect::<Option<_>>()?;
        (BTreeSet::from_iter(&suffixes).len() == shards.len()).then_some(suffixes)
    });
    distinct.unwrap_or_else(|| {
        shards.iter().map(|shard| format!(" at {} in ensemble {}", shard.path, shard.ensemble)).collect()
    })
}

/// The number that `system.clusters` gives the table's servers, if it gives just one; else their macro.
pub fn shard_number(view: &View<'_>, table: &Table<'_>) -> Option<u32> {
    let mut servers = table.replicas.iter().filter_map(|replica| replica.server);
    let entries =
        servers.clone().filter_map(|server| view.snapshot.topology.remembered(server.name())).flatten();
    let own = entries.filter(|entry| entry.is_own && entry.is_real());
    let numbers: BTreeSet<u32> = own.map(|entry| entry.number).collect();
    let agreed = numbers.first().copied().filter(|_| numbers.len() == 1);
    agreed.or_else(|| servers.find_map(|server| server.macro_value("shard")?.parse().ok()))
}
