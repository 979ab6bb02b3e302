//! The rows that a step may give up. A plan names them before that step, and leaves it to a person.

use std::collections::BTreeMap;

use super::builder::{Plan, list};
use super::case::Case;
use super::explanation::Fate;
use super::source::{self, Choice, Leftover, Rejoin};
use crate::base::text::count;
use crate::model::evidence::{Part, rows_in};
use crate::model::view::Replica;

/// What the table may lose along with this replica's data. `None` if good replicas hold every part that it lists.
pub fn only_on(case: &Case<'_>, replica: &Replica<'_>) -> Option<String> {
    let name = replica.name;
    let registered = case.evidence.and_then(|evidence| evidence.records.as_ref()?.parts.get(name));
    let Some(registered) = registered else {
        return Some(format!(
            "The parts of {name} were not read, so it may hold the only copy of some rows."
        ));
    };
    let peers = case.good_replicas();
    let held =
        peers.iter().flat_map(|peer| case.parts(peer).unwrap_or_default().iter().chain(case.patches(peer)));
    let only_there = source::uncovered(registered, held);
    (!only_there.is_empty()).then(|| {
        let parts = list(only_there.iter().map(|part| part.name.as_str()));
        format!("No good replica has {parts}. Unless they were dropped since, their rows exist only on {name}, and are lost.")
    })
}

/// Adds the steps that make the source the truth: as they are, or behind a decision if rows are at stake.
pub fn recover_from(
    case: &Case<'_>,
    plan: &mut Plan,
    choice: &Choice<'_>,
    rejoin: Rejoin,
    steps: impl FnOnce(&mut Plan),
) {
    let lost = left_detached(case, choice, rejoin).or_else(|| unaccounted_for(case, choice));
    plan.confirm_any_loss(
        lost,
        &format!("Decide whether to recover from {} without those rows.", choice.source),
        steps,
    );
}

fn left_detached(case: &Case<'_>, choice: &Choice<'_>, rejoin: Rejoin) -> Option<String> {
    // A registered replica is passed by only through a drop, unless the table has lost parts. One with no znodes may
    // hold parts that the table never knew.
    let only_drops =
        rejoin == Rejoin::Clone && case.table.znodes.is_some_and(|znodes| znodes.swept.lost_parts == 0);
    let is_given_up =
        |left: &&Leftover<'_>| left.fate == Fate::Unmutated || (left.fate == Fate::Passed && !only_drops);
    let parts: Vec<&Part> = choice.leftovers.iter().filter(is_given_up).map(|left| left.part).collect();
    (!parts.is_empty()).then(|| {
        let (rows, names) =
            (rows_in(parts.iter().copied()), list(parts.iter().map(|part| part.name.as_str())));
        format!("The table gives up {}, in {names}. Those parts stay in detached/.", count(rows, "row"))
    })
}

/// A source that was itself restored has new block numbers, which can cover another replica's by chance.
fn unaccounted_for(case: &Case<'_>, choice: &Choice<'_>) -> Option<String> {
    let source = case.table.replicas.iter().find(|replica| replica.name == choice.source)?;
    let held = case.parts(source).filter(|_| case.is_registered(source) == Some(true))?;
    let kept = rows_by_partition(held.iter());
    case.replicas(|replica| case.is_registered(replica) == Some(false)).into_iter().find_map(|replica| {
        let is_left_over = |part: &Part| choice.leftovers.iter().any(|left| left.part.name == part.name);
        let covered = || case.parts(replica).into_iter().flatten().filter(|part| !is_left_over(part));
        let differs = |part: &&Part| held.iter().any(|own| own.name == part.name && own.content != part.content);
        let mut fuller = rows_by_partition(covered()).into_iter().filter(|(id, rows)| kept.get(id) < Some(rows));
        let partition = covered().find(differs).map(|part| part.range.partition.as_str()).or(fuller.next().map(|(id, _)| id))?;
        Some(format!(
            "In partition {partition}, {} has more or other rows than {} has under the same block numbers. Unless a \
             merge or a delete explains that, the table gives them up. Their parts stay in detached/.",
            replica.name, source.name
        ))
    })
}

fn rows_by_partition<'a>(parts: impl Iterator<Item = &'a Part>) -> BTreeMap<&'a str, u64> {
    let mut rows = BTreeMap::<&str, u64>::new();
    for part in parts.filter(|part| part.rows > 0) {
        let sum = rows.entry(&part.range.partition).or_default();
        *sum = sum.saturating_add(part.rows);
    }
    rows
}
