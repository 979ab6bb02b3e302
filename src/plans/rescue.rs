//! Choosing a source, and keeping the rows that only other replicas hold.
//!
//! No statement attaches `detached/clone_*`, and a detached part's name may be taken again. So such rows are
//! copied to a side table first, and attached from there, which fires no materialized view.

use std::collections::BTreeSet;

use super::builder::{Plan, list, names, node, table};
use super::case::Case;
use super::explanation::{Fate, PartElsewhere};
use super::source::{self, Choice, Holder, Rejoin};
use crate::base::parse::engine;
use crate::base::text::{count, identifier, literal, literals};
use crate::model::evidence::{ATTACHED_SUFFIX, Local, Part, RESCUE_DATABASE, rows_in, side_table_prefix};
use crate::model::replica::ReplicaStatus;
use crate::model::view::Replica;

/// The comparison of `replicas`, or `None` with the reason and what to do first.
pub fn choose<'a>(
    case: &Case<'a>,
    plan: &mut Plan,
    replicas: &[&'a Replica<'a>],
    rejoin: Rejoin,
) -> Option<Choice<'a>> {
    let again = case.table.explain_command();
    let Some(evidence) = case.evidence else {
        plan.advise(format!(
            "Run `{again}`, which compares the replicas' parts. Change nothing before that."
        ));
        return None;
    };
    let is_unknown =
        |replica: &&Replica<'a>| !matches!(case.local(replica), Some(Local::Table { .. } | Local::Gone));
    let unknown: Vec<_> = replicas.iter().copied().filter(is_unknown).collect();
    if !unknown.is_empty() {
        let unknown = names(&unknown);
        plan.say(format!("No source can be chosen safely: {unknown} cannot be seen, and may hold the only copy of some rows."));
        plan.advise(format!(
            "First let replwatch see {unknown}: start the server, attach the table, or add its URL to the configuration. \
             Read-only is enough. Then run `{again}` again."
        ));
        plan.advise(
            "Only if its disk is gone for good: remove it with SYSTEM DROP REPLICA '<name>' FROM ZKPATH '<path>', on a \
             server that does not have the table, and ask again.",
        )
        .destructive("Rows that only that replica holds are given up. Copy its data directory first, if any is left.");
        return None;
    }
    let is_listed = |name: &String| case.table.replicas.iter().any(|replica| replica.name == name);
    let all_listed = evidence.registered.as_ref().is_some_and(|all| all.keys().all(is_listed));
    let Some(records) = evidence.records.as_ref().filter(|_| all_listed) else {
        plan.say("No source can be chosen safely: the table's replicas, log and queues were not all read.");
        plan.advise(format!("Run `replwatch doctor`, fix what it reports, and run `{again}` again."));
        return None;
    };
    let holder = |replica: &&'a Replica<'a>| {
        let log_pointer = case.registration(replica).and_then(|registration| registration.log_pointer);
        Some(Holder {
            name: replica.name,
            parts: case.parts(replica)?,
            log_pointer,
            stays: replica.status == ReplicaStatus::Writable || case.is_lost(replica) == Some(false),
        })
    };
    let holders: Vec<_> = replicas.iter().filter_map(holder).collect();
    let choice = source::choose(&holders, records, rejoin);
    match &choice {
        Some(choice) => describe(plan, choice),
        None => plan.say("No replica has the table's data. No safe step exists: restore it from a backup."),
    }
    choice
}

fn describe(plan: &mut Plan, choice: &Choice<'_>) {
    let source = choice.source;
    plan.source_replica = Some(source.to_owned());
    plan.say(match choice.leftovers.is_empty() {
        true => format!("Recover from {source}. By block numbers, it has every row that the others have."),
        false => {
            format!("Recover from {source}. By block numbers, that leaves the fewest rows to bring back.")
        }
    });
    for held in choice.leftovers.chunk_by(|a, b| a.replica == b.replica) {
        for (fate, meaning) in FATES {
            let parts: Vec<_> = held.iter().filter(|leftover| leftover.fate == fate).collect();
            let Some(first) = parts.first() else { continue };
            let rows = count(rows_in(parts.iter().map(|left| left.part)), "row");
            let parts = list(parts.iter().map(|leftover| leftover.part.name.as_str()));
            plan.say(format!("{} holds {parts} ({rows}), which {source} lacks. {meaning}", first.replica));
        }
    }
    plan.parts_only_elsewhere.extend(choice.leftovers.iter().map(|leftover| PartElsewhere {
        replica: leftover.replica.to_owned(),
        part: leftover.part.name.clone(),
        rows: leftover.part.rows,
        fate: leftover.fate,
    }));
    if !choice.revived.is_empty() {
        let parts = list(choice.revived.iter().map(|part| part.name.as_str()));
        plan.say(format!(
            "{source} has {parts}, which the table seems to have dropped since. Repeat that drop afterwards."
        ));
    }
}

const FATES: [(Fate, &str); 6] = [
    (Fate::Fetched, "The source is waiting to fetch them: do not attach them as well."),
    (Fate::Reattached, "Replication will not bring them back, so they must be attached again, once."),
    (Fate::Dropped, "The table's log has a drop that covers them, and they will stay in detached/."),
    (
        Fate::Passed,
        "They were dropped, lost or skipped while this replica was away, and will stay in detached/.",
    ),
    (Fate::Unmutated, "They have missed a mutation, and will stay in detached/."),
    (Fate::Overlaps, "They share rows with other parts, so attaching them would duplicate those."),
];

pub fn has(choice: &Choice<'_>, fate: Fate) -> bool {
    choice.leftovers.iter().any(|leftover| leftover.fate == fate)
}

/// Whether parts must travel from another replica to the source.
pub fn brings_parts_back(choice: &Choice<'_>) -> bool {
    has(choice, Fate::Fetched) || has(choice, Fate::Reattached)
}

/// The clauses of the table's definition that follow its engine.
pub fn clauses<'a>(case: &Case<'a>, replica: &Replica<'_>) -> Option<&'a str> {
    engine::clauses(&case.plain_definition(replica)?.engine_full)
        .filter(|clauses| clauses.contains("ORDER BY"))
}

/// The time in the names tells this plan's backups and side tables from an earlier one's.
pub fn freeze(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    let (name, backup) = (replica.name, format!("replwatch_{}", case.stamp()));
    let description =
        format!("Keep the parts of {name} as hard links in shadow/{backup}. UNFREEZE them when all is well.");
    plan.run(
        replica,
        description,
        format!("ALTER TABLE {} FREEZE WITH NAME {}", table(replica), literal(&backup)),
    );
}

fn side_table(case: &Case<'_>, replica: &Replica<'_>, suffix: &str) -> String {
    let name = format!("{}{}{suffix}", side_table_prefix(replica), case.stamp());
    format!("{RESCUE_DATABASE}.{}", identifier(&name))
}

pub fn to_reattach<'a>(choice: &Choice<'a>, replica: &Replica<'_>) -> Vec<&'a Part> {
    let own = choice
        .leftovers
        .iter()
        .filter(|leftover| leftover.replica == replica.name && leftover.fate == Fate::Reattached);
    own.map(|leftover| leftover.part).collect()
}

fn partitions<'a>(parts: &[&'a Part]) -> BTreeSet<&'a str> {
    parts.iter().map(|part| part.range.partition.as_str()).collect()
}

/// Backs up a replica that is about to detach parts, and copies aside those that must come back.
pub fn keep(case: &Case<'_>, plan: &mut Plan, choice: &Choice<'_>, replica: &Replica<'_>) {
    let (name, table) = (replica.name, table(replica));
    if case.may_be_zero_copy() {
        plan.advise(format!(
            "FREEZE is refused on zero-copy tables by default. To keep what {name} has now, copy its rows to a table \
             on a local disk: CREATE TABLE <copy> ENGINE = MergeTree ORDER BY tuple() AS SELECT * FROM {table}"
        ));
        return;
    }
    freeze(case, plan, replica);
    let parts = to_reattach(choice, replica);
    let Some(clauses) = clauses(case, replica).filter(|_| !parts.is_empty()) else { return };
    let (side, picked) = (side_table(case, replica, ""), literals(parts.iter().map(|part| &part.name)));
    let rows = format!("FROM {table} WHERE _part IN ({picked})");
    plan.run(
        replica,
        "Create a database for side tables.",
        format!("CREATE DATABASE IF NOT EXISTS {RESCUE_DATABASE}"),
    );
    let create = format!("CREATE TABLE {side} AS {table} ENGINE = MergeTree {clauses}");
    plan.run(replica, format!("Create a side table on {name}."), create);
    plan.run(
        replica,
        format!("Copy the rows that only {name} holds, once."),
        format!("INSERT INTO {side} SELECT * {rows}"),
    )
    .risk("It needs room for those parts.");
    let copied =
        format!("SELECT count() FROM {side} WHERE _partition_id IN ({})", literals(partitions(&parts)));
    let check = format!("SELECT ({copied}) = (SELECT count() {rows})");
    plan.require(replica, "Check that the copy is whole.", check);
}

/// A plan that was cut short may have left the only attachable copy of some rows in a side table.
pub fn unfinished(case: &Case<'_>, plan: &mut Plan) {
    for replica in &case.table.replicas {
        let Some(Local::Table { side_tables, .. }) = case.local(replica) else { continue };
        for name in side_tables {
            let (side, node) = (format!("{RESCUE_DATABASE}.{}", identifier(name)), node(replica));
            plan.say(format!(
                "An earlier recovery did not finish: {side} on {node} has rows that the table may lack."
            ));
            plan.advise(format!(
                "Once {} takes writes, compare that side table with the table. For each partition whose rows are missing, \
                 run there: ALTER TABLE {} ATTACH PARTITION ID '<id>' FROM {side}. Then drop the side table.",
                replica.name,
                table(replica)
            ))
            .risk("Attaching rows that the table already has doubles them.");
        }
    }
}

/// Attaches what `keep` copied aside, and waits until every replica has it all.
pub fn bring_back(case: &Case<'_>, plan: &mut Plan, choice: &Choice<'_>, replicas: &[&Replica<'_>]) {
    for replica in replicas {
        let side = side_table(case, replica, "");
        let partitions = partitions(&to_reattach(choice, replica));
        for partition in &partitions {
            let sql = format!(
                "ALTER TABLE {} ATTACH PARTITION ID {} FROM {side}",
                table(replica),
                literal(partition)
            );
            plan.run(replica, format!("Attach the rows of partition {partition} that only {} held.", replica.name), sql)
                .risk(
                    "Do not attach the same parts from detached/ as well. The rows come back even if a drop that left no \
                     trace had removed them.",
                );
        }
        if !partitions.is_empty() {
            let rename = format!("RENAME TABLE {side} TO {}", side_table(case, replica, ATTACHED_SUFFIX));
            plan.run(replica, "Mark the side table as attached.", rename);
        }
    }
    for replica in replicas {
        plan.sync(replica);
    }
    if has(choice, Fate::Passed) || has(choice, Fate::Unmutated) {
        plan.advise(
            "To get back a part that stayed in detached/, on the replica that held it: take any clone_ prefix off its \
             directory's name, and run ALTER TABLE <table> ATTACH PART '<name>' SETTINGS insert_deduplicate = 0, on \
             that one replica and once. Then repeat the mutations that it missed.",
        )
        .risk("Attach only parts named in the diagnosis: the others in detached/ are copies of rows that the table has.");
    }
    if has(choice, Fate::Reattached) {
        plan.advise(format!(
            "Once the rows are checked, remove any copies of them in detached/clone_*, and then drop the side tables \
             in {RESCUE_DATABASE}."
        ));
    }
}
