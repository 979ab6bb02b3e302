//! What is watched, and what stays out of sight though nothing fails.

use std::collections::BTreeSet;

use super::{Check, Status, some_of};
use crate::base::text::{count, identifier};
use crate::config::TablePattern;
use crate::diagnosis::uncovered::shared_engines;
use crate::model::locks::LockVerdict;
use crate::model::view::{Replica, Table, View};

const TARGET: &str = "coverage";
const ADD_SERVERS: &str = "add the servers to clickhouse.urls, or set clickhouse.discovery: {cluster: NAME, allowed_hosts: [PATTERN]}";

pub fn examine(view: &View<'_>) -> Vec<Check> {
    let notes = [filter(view), unwatched_shards(view), unwatched_replicas(view), frozen_parts(view)];
    let mut checks = vec![watched(view)];
    checks.extend(notes.into_iter().flatten());
    checks.extend(locks(view));
    checks
}

fn note(check: &'static str, detail: String) -> Check {
    Check::new(Status::Note, TARGET, check, detail)
}

/// The names of the tables that have such a replica. `None` if there is none.
fn tables_with(view: &View<'_>, wanted: impl Fn(&Replica<'_>) -> bool) -> Option<String> {
    let found = view.tables.iter().filter(|table| table.replicas.iter().any(&wanted));
    let titles: BTreeSet<String> = found.map(Table::title).collect();
    (!titles.is_empty()).then(|| some_of(titles))
}

/// `None` for a replica on local disks.
fn uses_zero_copy(replica: &Replica<'_>) -> Option<bool> {
    Some(replica.settings()?.remote.as_ref()?.zero_copy)
}

fn watched(view: &View<'_>) -> Check {
    let tables = view.table_count();
    let replicas: usize = view.tables.iter().map(|table| table.replicas.len()).sum();
    let read = view.servers.iter().filter(|server| server.replicas().is_some()).count();
    let detail = format!(
        "{} with {}, from {read} of {}",
        count(tables, "replicated table"),
        count(replicas, "replica"),
        count(view.servers.len(), "server")
    );
    let has_shared = !shared_engines(view, &|_, _| true).is_empty();
    let is_whole = tables > 0 && view.lists_every_table() && !has_shared;
    Check::new(if is_whole { Status::Ok } else { Status::Note }, TARGET, "watched", detail)
}

fn filter(view: &View<'_>) -> Option<Check> {
    let tables = &view.setup.cluster.tables;
    let list = |verb: &str, patterns: &[TablePattern]| {
        let texts = patterns.iter().map(TablePattern::to_string);
        (!patterns.is_empty()).then(|| format!("{verb} {}", some_of(texts)))
    };
    let lists = [list("includes only", &tables.include), list("excludes", &tables.exclude)];
    let lists: Vec<_> = lists.into_iter().flatten().collect();
    (!lists.is_empty()).then(|| note("table_filter", format!("the configuration {}", lists.join(", and "))))
}

fn unwatched_shards(view: &View<'_>) -> Option<Check> {
    let shards = some_of(view.unread_shards());
    (!shards.is_empty())
        .then(|| note("unwatched_shard", format!("no server was read of {shards}")).with_fix(ADD_SERVERS))
}

fn unwatched_replicas(view: &View<'_>) -> Option<Check> {
    let tables = tables_with(view, |replica| replica.server.is_none())?;
    let replicas =
        view.tables.iter().flat_map(|table| &table.replicas).filter(|replica| replica.server.is_none());
    let names = some_of(replicas.map(|replica| replica.name.to_owned()).collect::<BTreeSet<_>>());
    let detail =
        format!("registered, but on no server that was read, so only znodes are seen: {names} (of {tables})");
    Some(note("unwatched_replica", detail).with_fix(ADD_SERVERS))
}

fn frozen_parts(view: &View<'_>) -> Option<Check> {
    let tables = tables_with(view, |replica| {
        let settings = replica.server.and_then(|server| server.settings());
        uses_zero_copy(replica) == Some(true) && settings.is_some_and(|settings| !settings.sees_frozen_parts)
    })?;
    let detail = format!(
        "frozen parts of {tables} cannot be seen, so a lock that one may own stays unexplained, and no step that deletes \
         is printed; the fix needs a server that can list them, which 24.8 cannot"
    );
    let user = identifier(&view.setup.cluster.clickhouse.user);
    let fix = format!("ALTER USER {user} ADD SETTINGS traverse_shadow_remote_data_paths = 1");
    Some(note("frozen_parts", detail).with_fix(fix))
}

/// A lock's reason says which owner may be out of sight.
fn locks(view: &View<'_>) -> Option<Check> {
    let (mut total, mut unexplained, mut reasons) = (0, 0, BTreeSet::new());
    for table in view.table_locks() {
        total += table.total;
        unexplained += table.unexplained;
        let first = table.listed.iter().find(|lock| lock.verdict == LockVerdict::Unexplained);
        let title = if table.database.is_empty() {
            table.title()
        } else {
            view.table_title(&table.database, &table.table)
        };
        reasons.extend(first.map(|lock| format!("{title} ({})", lock.reason)));
    }
    if unexplained == 0 {
        return (total > 0).then(|| {
            Check::new(Status::Ok, TARGET, "locks", format!("{} read", count(total, "zero-copy lock")))
        });
    }
    let mut ways = vec!["watch every holder's server, and let it run for zero_copy.grace"];
    if !view.unread_shards().is_empty() {
        ways.push("watch a server of every shard");
    }
    if view.table_locks().any(|table| table.unexplained > 0 && !table.sees_frozen_parts) {
        ways.push("let the user see frozen parts, with traverse_shadow_remote_data_paths = 1");
    }
    if !view.setup.cluster.zero_copy.exclusive_root
        && view.table_locks().any(|table| table.database.is_empty())
    {
        ways.push("set zero_copy.exclusive_root: true, if no other cluster writes under the lock root or bucket prefix");
    }
    let detail =
        format!("{}, which never alert: {}", count(unexplained, "unexplained lock"), some_of(reasons));
    Some(
        note("unexplained_locks", detail)
            .with_fix(format!("{}; replwatch locks lists each", ways.join("; "))),
    )
}
