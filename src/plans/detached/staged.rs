//! Attaches the directories that a person has renamed as an earlier plan said.

use std::collections::BTreeSet;

use super::choice::Leftover;
use crate::base::text::{count, literal};
use crate::plans::builder::{Plan, of_table, table};
use crate::plans::case::Case;
use crate::plans::holdings::{Holdings, Partition};
use crate::plans::part_steps::{attach, in_detached, start_merges, stop_merges, wait_for_parts};

/// The error is the one fact that is in the way.
pub fn plan(
    case: &Case<'_>,
    plan: &mut Plan,
    holdings: &Holdings<'_>,
    leftovers: &[Leftover<'_>],
) -> Result<(), String> {
    let (staged, others): (Vec<_>, Vec<_>) = leftovers.iter().partition(|leftover| leftover.is_staged());
    if let Some([one, other]) = staged.windows(2).find(|pair| pair[0].part.overlaps(&pair[1].part)) {
        return Err(format!(
            "{} on {} and {} on {} are both ready for attaching, and share rows",
            one.directory.name, one.replica.name, other.directory.name, other.replica.name
        ));
    }
    for Leftover { replica, directory, .. } in &staged {
        let query = format!("SELECT count() {}", in_detached(replica, [&directory.name]));
        plan.require(
            replica,
            format!("Check that {} still has detached/{}.", replica.name, directory.name),
            query,
        );
    }
    stop_merges(case, plan);
    for leftover in &staged {
        attach(plan, leftover.replica, &leftover.directory.name);
    }
    wait_for_parts(
        case,
        plan,
        &BTreeSet::from_iter(staged.iter().map(|leftover| leftover.part.partition.as_str())),
    );
    for parts in staged.chunk_by(|a, b| a.part.partition == b.part.partition) {
        prove_arrival(case, plan, holdings, parts);
    }
    start_merges(case, plan);
    for other in others {
        if staged.iter().any(|own| own.part.spans(&other.part) && own.is_as_old_as(other)) {
            remove_later(plan, other);
        }
    }
    plan.offer_clean_up();
    Ok(())
}

/// No table shows the rows of a detached part, so this counts parts. Each gets a block number of its own.
fn prove_arrival(case: &Case<'_>, plan: &mut Plan, holdings: &Holdings<'_>, staged: &[&Leftover<'_>]) {
    let Some(id) = staged.first().map(|leftover| leftover.part.partition.as_str()) else { return };
    let held = holdings.partitions.get(id).into_iter().flat_map(Partition::active);
    let newest = held.map(|(_, part)| part.range.max_block).max().unwrap_or(-1);
    for replica in &case.table.replicas {
        let query = format!(
            "SELECT count() >= {} FROM system.parts WHERE {} AND active AND rows > 0 AND partition_id = {} \
             AND min_block_number > {newest}",
            staged.len(),
            of_table(replica),
            literal(id)
        );
        let description = format!(
            "Prove that {} has gained {} in partition {id}.",
            replica.name,
            count(staged.len(), "part")
        );
        plan.prove(replica, description, query);
    }
    for Leftover { replica, directory, .. } in staged {
        // ClickHouse puts a prefix before a directory that it is attaching, or has found broken.
        let query = format!(
            "SELECT count() = 0 FROM system.detached_parts WHERE {} AND endsWith(name, {})",
            of_table(replica),
            literal(&directory.name)
        );
        plan.prove(replica, format!("Prove that {} has left detached/.", directory.name), query);
    }
}

fn remove_later(plan: &mut Plan, Leftover { replica, directory, .. }: &Leftover<'_>) {
    let name = &directory.name;
    let sql = format!(
        "ALTER TABLE {} DROP DETACHED PART {} SETTINGS allow_drop_detached = 1",
        table(replica),
        literal(name)
    );
    plan.clean_up_later(
        replica,
        format!("Remove detached/{name} on {}, whose rows are back.", replica.name),
        sql,
    )
    .done_if(format!("SELECT count() = 0 {}", in_detached(replica, [name])));
}
