//! What makes the proven steps of a clone or a restore unsafe for one table, and the advice in their place.

use std::collections::HashSet;

use super::builder::Plan;
use super::case::Case;
use super::explanation::Fate;
use super::rescue::{brings_parts_back, clauses, has, to_reattach};
use super::source::{Choice, Rejoin, uncovered};
use crate::model::evidence::{Local, Part, rows_in};
use crate::model::view::Replica;

/// The one fact that is in the way, if any is. `followers` are the replicas that give up their own parts.
pub fn find(
    case: &Case<'_>,
    choice: &Choice<'_>,
    followers: &[&Replica<'_>],
    rejoin: Rejoin,
) -> Option<&'static str> {
    let (restores, brings_back) = (rejoin == Rejoin::Restore, brings_parts_back(choice));
    let has_patches = case.table.replicas.iter().any(|replica| !case.patches(replica).is_empty());
    let has_equal = |replica: &Replica<'_>| has_equal_parts(case.parts(replica).unwrap_or_default());
    Some(if !case.is_modern() {
        "this version of ClickHouse may delete the parts that a newer one detaches"
    } else if (restores || brings_back) && case.may_be_zero_copy() {
        "this table uses zero-copy replication"
    } else if has_patches && (restores || brings_back || !choice.leftovers.is_empty()) {
        "this table has lightweight updates or deletes that no merge has applied. Attaching its parts renames them, \
         which would move those changes to other rows"
    } else if source_lacks_a_patch(case, choice, followers) {
        "a replica has lightweight updates or deletes that the source lacks, and cloning would undo them"
    } else if restores && case.table.replicas.iter().any(has_equal) {
        "this table has parts of equal content, and a restore would keep only one of them"
    } else if may_reattach_equal_parts(case, choice) {
        "parts of equal content must be brought back, and ClickHouse would attach only one of them"
    } else if may_repeat_an_attach(case, choice) {
        "rows must be brought back into a partition that recently had an ATTACH PARTITION FROM. ClickHouse would skip \
         them in silence if they equal what that attached"
    } else if restores && would_attach_a_namesake(case, choice) {
        "detached/ on the source has a directory with an active part's name, which a restore would attach in that \
         part's place. Move it out of detached/, and ask again"
    } else if has(choice, Fate::Overlaps) {
        "the replicas have merged shared rows with rows of their own"
    } else if choice.may_attach_twice {
        "the source waits to attach a part that only another replica holds, so its rows could come twice"
    } else if brings_back && followers.iter().any(|replica| clauses(case, replica).is_none()) {
        "parts must be brought back through a side table, and none can be made from this table's definition. That \
         takes an Atomic database, an ORDER BY clause and no inline disk"
    } else {
        return None;
    })
}

/// What to do in place of the steps. `then` makes the source the truth.
pub fn by_hand(plan: &mut Plan, obstacle: &str, then: String) {
    plan.say(format!("No safe step is known, because {obstacle}."));
    plan.advise(
        "Stop all writes to the table. On every replica, copy the rows to a table that is not replicated: CREATE TABLE \
         <copy> ENGINE = MergeTree ORDER BY tuple() AS SELECT * FROM <table>. Name any MATERIALIZED columns too, which \
         * leaves out. A read-only replica still answers.",
    );
    plan.advise(then)
        .destructive("The table then has the source's rows alone. The others' are only in the copies.");
    plan.advise(
        "Once every queue is empty, compare each copy with the table, and insert the rows that it lacks with \
         insert_deduplicate = 0. Keys alone do not tell which those are: a table may hold many rows of one key.",
    )
    .risk("The table's materialized views count those rows a second time.");
}

fn source_lacks_a_patch(case: &Case<'_>, choice: &Choice<'_>, followers: &[&Replica<'_>]) -> bool {
    let source = case.table.replicas.iter().find(|replica| replica.name == choice.source);
    let kept = source.map(|source| case.patches(source)).unwrap_or_default();
    followers.iter().any(|follower| !uncovered(case.patches(follower), kept.iter()).is_empty())
}

fn may_repeat_an_attach(case: &Case<'_>, choice: &Choice<'_>) -> bool {
    let mut reattached = choice.leftovers.iter().filter(|left| left.fate == Fate::Reattached);
    reattached.any(|left| {
        case.records().is_none_or(|records| records.attached_into.contains(&left.part.range.partition))
    })
}

/// Only the first replica to be restored attaches its parts, and it does so by name.
fn would_attach_a_namesake(case: &Case<'_>, choice: &Choice<'_>) -> bool {
    let source =
        case.replicas(|replica| replica.name == choice.source && case.is_registered(replica) == Some(false));
    source
        .iter()
        .any(|source| !matches!(case.local(source), Some(Local::Table { detached_namesakes: Some(0), .. })))
}

/// What ClickHouse deduplicates by. Parts whose content is not known are equal if their rows are.
fn fingerprint(part: &Part) -> (&str, u64, Option<&str>) {
    (&part.range.partition, part.rows, part.content.as_deref())
}

fn has_equal_parts(parts: &[Part]) -> bool {
    let mut seen = HashSet::new();
    parts.iter().filter(|part| part.rows > 0).any(|part| !seen.insert(fingerprint(part)))
}

/// `ATTACH PARTITION FROM` skips a part that equals one which an earlier such statement attached.
fn may_reattach_equal_parts(case: &Case<'_>, choice: &Choice<'_>) -> bool {
    let replicas = &case.table.replicas;
    let copies: Vec<Vec<&Part>> = replicas.iter().map(|replica| to_reattach(choice, replica)).collect();
    let held = || replicas.iter().filter_map(|replica| case.parts(replica)).flatten();
    let has_twin = |part: &&Part| {
        held().any(|other| {
            fingerprint(other) == fingerprint(part) && other.range.min_block != part.range.min_block
        })
    };
    // A copy joins a replica's parts of one partition, so unlike parts can give two copies that are alike.
    let by_partition =
        copies.iter().flat_map(|parts| parts.chunk_by(|a, b| a.range.partition == b.range.partition));
    let joined: Vec<_> = by_partition
        .map(|parts| (&parts[0].range.partition, rows_in(parts.iter().copied()), parts.len()))
        .collect();
    let joins_alike = joined.iter().enumerate().any(|(index, (partition, rows, parts))| {
        joined[..index]
            .iter()
            .any(|other| (other.0, other.1) == (*partition, *rows) && other.2.max(*parts) > 1)
    });
    joins_alike || copies.iter().flatten().any(has_twin)
}
