//! Finds the table or the server that somebody has named, or says what there is instead.

use std::collections::BTreeSet;

use crate::base::failure::{Cause, Failure};
use crate::base::text::{printable, some_of, table_name};
use crate::model::definitions::Name;
use crate::model::view::{Table, View};

/// The shards of a table, or the one with this number. Only an inner table has several `names`.
pub fn find_shards<'v, 'a>(
    view: &'v View<'a>,
    names: &[Name],
    number: Option<u32>,
) -> Result<Vec<&'v Table<'a>>, Failure> {
    let title = names.first().map(|(database, table)| table_name(database, table)).unwrap_or_default();
    let all: Vec<_> = names.iter().flat_map(|(database, table)| view.shards_of(database, table)).collect();
    let has_number = |shard: &&Table<'_>| number.is_none() || shard.shard_number() == number;
    let found: Vec<_> = all.iter().copied().filter(has_number).collect();
    match number {
        _ if all.is_empty() => Err(unknown_table(view, &title)),
        Some(number) if found.is_empty() => {
            let known: Vec<_> =
                all.iter().filter_map(|shard| Some(shard.shard_number()?.to_string())).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            Err(not_found(format!("{title} has no shard {number}; numbered shards: {known}")))
        }
        _ => Ok(found),
    }
}

/// The replicated table that holds the rows of a view or a Distributed table. An inner table may have another name
/// on each shard.
pub fn tables_behind(view: &View<'_>, (database, table): &Name) -> Vec<Name> {
    if !view.shards_of(database, table).is_empty() {
        return Vec::new();
    }
    let behind = view.servers.iter().filter_map(|server| {
        let (database, table) = server.settings()?.definitions.table_behind(database, table)?;
        (!view.shards_of(database, table).is_empty()).then(|| (database.to_owned(), table.to_owned()))
    });
    BTreeSet::from_iter(behind).into_iter().collect()
}

/// The `host:port` of the server that `name` means, or the replica's name if no watched server has that.
pub fn find_server(view: &View<'_>, name: &str) -> Result<String, Failure> {
    let mut known: BTreeSet<(&str, Option<&str>)> = BTreeSet::new();
    for server in &view.servers {
        known.insert((server.name(), Some(server.name())));
        known.extend(server.macro_value("replica").map(|replica| (replica, Some(server.name()))));
    }
    let of_tables = view.replicas().map(|(_, replica)| (replica.name, replica.server));
    known.extend(of_tables.map(|(replica, server)| (replica, server.map(|server| server.name()))));
    let databases = view.snapshot.databases.only().and_then(|reading| reading.remembered());
    for replica in databases.into_iter().flatten() {
        known.extend(replica.name.split_once('|').map(|(_, name)| (name, replica.server.as_deref())));
    }
    let meant: Vec<_> = known.iter().filter(|(word, _)| *word == name).map(|(_, server)| *server).collect();
    match meant.iter().flatten().copied().collect::<Vec<_>>().as_slice() {
        [server] => Ok((*server).to_owned()),
        [] if !meant.is_empty() => Ok(name.to_owned()),
        [] => {
            let words = some_of(BTreeSet::from_iter(known.iter().map(|(word, _)| *word)), 40);
            Err(not_found(format!("no server or replica is named {name}; there are: {words}")))
        }
        several => {
            let servers = some_of(several.iter().copied(), 40);
            let message = format!("several servers have a replica named {name}; name one of: {servers}");
            Err(Failure::new(Cause::Other, printable(&message)))
        }
    }
}

fn unknown_table(view: &View<'_>, title: &str) -> Failure {
    for (server, _, failures) in view.snapshot.loading.each_current() {
        if let Some(failure) =
            failures.iter().find(|failed| table_name(&failed.database, &failed.table) == title)
        {
            let advice = "keep its data, and follow the runbook of ClickHouseTableNotLoaded";
            return not_found(format!("{title} failed to load on {server}; {advice}: {}", failure.error));
        }
    }
    let mut message = format!("no replicated table {title} is watched in {}", view.cluster());
    if let Some(nearest) = view
        .tables
        .iter()
        .map(|table| table_name(table.database, table.shown_name()))
        .min_by_key(|other| strsim::levenshtein(other, title))
    {
        message += &format!("; the nearest is {nearest}");
    }
    if !view.lists_every_table() {
        message += "; not every server's tables could be listed, see `replwatch doctor`";
    }
    not_found(message)
}

fn not_found(message: String) -> Failure {
    Failure::new(Cause::NotFound, printable(&message))
}
