//! Replicas that do not start because two parts overlap. An entry for a part that exists nowhere can be deleted.

use std::collections::BTreeSet;

use super::builder::{Plan, list, of_table, table};
use super::case::Case;
use super::proof::{self, Place};
use super::znode_change::ZnodeOp;
use crate::base::parse::log_entry::{Entry, entries, made_part};
use crate::base::text::literal;
use crate::diagnosis::condition::Kind;
use crate::model::cause::FaultCause;
use crate::model::evidence::Part;
use crate::model::fault_evidence::StoredEntry;
use crate::model::view::Replica;

/// An entry, and the part that it is to make.
struct Promise<'a> {
    entry: &'a StoredEntry,
    part: Part,
    /// It fetches or merges. Without any other kind, a replica would miss a drop, an attach or a mutation.
    is_expendable: bool,
}

impl Promise<'_> {
    fn is_due_on(&self, replica: &Replica<'_>) -> bool {
        self.entry.due_on.iter().any(|name| name == replica.name)
    }
}

pub fn plan(case: &Case<'_>, plan: &mut Plan) {
    let read_only = case.replicas_with_fault(Kind::ReadOnly).into_iter();
    let stuck: Vec<_> = read_only
        .filter(|(_, cause)| *cause == Some(FaultCause::IntersectingParts))
        .map(|(replica, _)| replica)
        .collect();
    if stuck.is_empty() {
        return;
    }
    match false_promises(case, &stuck) {
        Ok(promises) => delete(case, plan, &stuck, &promises),
        Err(obstacle) => {
            plan.say(format!("No safe step is known, because {obstacle}."));
            plan.advise(
                "Keep a copy of the table's directory on every replica. Look for both parts in system.parts, and in \
                 the queues and the log through system.zookeeper. If both exist, they share rows: rebuild the \
                 read-only replica from the most complete one, once its own rows are copied to another table.",
            )
            .risk("Do not delete the entry of a part that exists: the replica would silently lack its rows.");
        }
    }
}

/// The entries to delete, or the fact that is in the way.
fn false_promises<'a>(case: &Case<'a>, stuck: &[&Replica<'_>]) -> Result<Vec<Promise<'a>>, String> {
    let stored = case.evidence.and_then(|evidence| evidence.of_faults.entries.as_ref());
    let stored = stored.ok_or("the queues and the log were not read")?;
    let mut held = Vec::new();
    for replica in &case.table.replicas {
        if case.is_lost(replica) == Some(true) {
            return Err(format!(
                "{} is marked as lost, so a restart would make it clone a peer",
                replica.name
            ));
        }
        held.extend(
            case.parts(replica).ok_or_else(|| format!("the parts of {} were not read", replica.name))?,
        );
    }
    let promise = |entry: &'a StoredEntry| {
        let (kind, name) = made_part(&entry.text)?;
        Some(Promise { entry, part: Part::named(name)?, is_expendable: matches!(kind, "get" | "merge") })
    };
    let promises: Vec<_> = stored.iter().filter_map(promise).collect();
    let exists = |part: &Part| held.iter().any(|other| other.spans(part));
    let is_phantom = |part: &Part| {
        let mut naming = promises.iter().filter(|promise| promise.part.name == part.name).peekable();
        naming.peek().is_some() && naming.all(|promise| promise.is_expendable) && !exists(part)
    };
    let mut phantoms = BTreeSet::new();
    for replica in stuck {
        for pair in clashes(case, replica, &promises)? {
            let [first, second] = [&pair[0].name, &pair[1].name];
            if pair.iter().all(exists) {
                return Err(format!("both {first} and {second} exist, and share blocks"));
            } else if !pair.iter().any(is_phantom) {
                return Err(format!(
                    "only a fetch or merge of a part that no replica has can be deleted safely, and the \
                     entries for {first} and {second} are not of that kind"
                ));
            }
            phantoms.extend(pair.into_iter().filter(is_phantom).map(|part| part.name));
        }
    }
    let (doomed, kept): (Vec<_>, Vec<_>) =
        promises.into_iter().partition(|promise| phantoms.contains(&promise.part.name));
    for replica in &case.table.replicas {
        let pending = kept.iter().filter(|promise| promise.is_due_on(replica)).map(|promise| &promise.part);
        let own: Vec<_> = case.parts(replica).unwrap_or_default().iter().chain(pending).collect();
        for Promise { part: phantom, .. } in doomed.iter().filter(|promise| promise.is_due_on(replica)) {
            let mut pieces = held.iter().filter(|part| part.rows > 0 && part.overlaps(phantom));
            if let Some(piece) = pieces.find(|piece| !own.iter().any(|part| part.spans(piece))) {
                return Err(format!(
                    "{} lacks part {}, and only the entry for {} would bring it those blocks",
                    replica.name, piece.name, phantom.name
                ));
            }
        }
    }
    Ok(doomed)
}

/// The two parts that the replica's error names, and the pairs that it would name next.
fn clashes(
    case: &Case<'_>,
    replica: &Replica<'_>,
    promises: &[Promise<'_>],
) -> Result<Vec<[Part; 2]>, String> {
    let error = replica.state.map_or("", |state| state.queue_exception.as_str());
    let mut named =
        error.split_whitespace().filter_map(|word| Part::named(word.trim_matches(['.', ',', '(', ')'])));
    let first = named.next().zip(named.next());
    let first = first.ok_or_else(|| format!("the error on {} does not name two parts", replica.name))?;
    let mut pairs = vec![<[Part; 2]>::from(first)];
    let due: Vec<_> =
        promises.iter().filter(|promise| promise.is_due_on(replica)).map(|promise| &promise.part).collect();
    for (index, &part) in due.iter().enumerate() {
        let others = due[..index].iter().copied().chain(case.parts(replica).unwrap_or_default());
        let crossing =
            others.filter(|other| other.overlaps(part) && !other.spans(part) && !part.spans(other));
        pairs.extend(crossing.map(|other| [part.clone(), other.clone()]));
    }
    Ok(pairs)
}

fn delete(case: &Case<'_>, plan: &mut Plan, stuck: &[&Replica<'_>], doomed: &[Promise<'_>]) {
    let phantoms: BTreeSet<_> = doomed.iter().map(|promise| promise.part.name.as_str()).collect();
    plan.say(format!("No replica has {}. The name appears only in the queues or the log.", list(phantoms)));
    let ranges: BTreeSet<_> = doomed.iter().map(|promise| &promise.part.range).collect();
    let covers = ranges.iter().map(|range| {
        let (partition, min, max) = (literal(&range.partition), range.min_block, range.max_block);
        format!("(partition_id = {partition} AND min_block_number <= {min} AND max_block_number >= {max})")
    });
    let covers = covers.collect::<Vec<_>>().join(" OR ");
    for replica in &case.table.replicas {
        let query = format!(
            "SELECT count() = 0 FROM system.parts WHERE {} AND active AND ({covers})",
            of_table(replica)
        );
        plan.require(replica, format!("Check that {} still has no such part.", replica.name), query);
    }
    // A running replica keeps its queue in memory.
    let changed = case.replicas(|replica| {
        stuck.iter().any(|other| other.name == replica.name)
            || doomed.iter().any(|promise| promise.entry.queue_of.as_deref() == Some(replica.name))
    });
    // A replica starts by itself once the entries that are left do not overlap. It would give their parts up as
    // lost, and make empty ones, which cover any later insert that gets one of their block numbers.
    for replica in &changed {
        let description = format!("Pause the queue of {} until every false entry is gone.", replica.name);
        plan.run(replica, description, format!("SYSTEM STOP REPLICATION QUEUES {}", table(replica)));
    }
    // The log's come first, or a replica could copy one into a queue that has been cleared.
    for Promise { entry, part, .. } in doomed {
        let place =
            entry.queue_of.as_ref().map_or("the log".to_owned(), |name| format!("the queue of {name}"));
        let description =
            format!("Delete the entry for {} from {place}. Its text is {}.", part.name, literal(&entry.text));
        plan.znode(case, description, ZnodeOp::Delete { version: entry.version }, entry.path.clone());
    }
    for replica in &changed {
        let description = format!("Make {} read its queue anew.", replica.name);
        plan.run(replica, description, format!("SYSTEM RESTART REPLICA {}", table(replica)));
        let description = format!("Let the queue of {} run.", replica.name);
        plan.run(replica, description, format!("SYSTEM START REPLICATION QUEUES {}", table(replica)));
        plan.require_writable(replica);
    }
    let recorded = lasting_parts(case);
    for replica in &changed {
        plan.sync(replica);
        proof::blocks_are_held(plan, &Place::of(replica), &recorded, case.merges_keep_rows());
    }
}

/// Every replica's parts, less those that a waiting drop covers.
fn lasting_parts<'a>(case: &Case<'a>) -> Vec<&'a Part> {
    let stored = case.evidence.into_iter().flat_map(|evidence| evidence.of_faults.entries.iter().flatten());
    let waiting: Vec<_> = stored.flat_map(|entry| entries(&entry.text)).collect();
    let is_dropped = |part: &Part| {
        waiting.iter().any(|entry| {
            matches!(entry, Entry::Drop(range) if range.partition == part.range.partition
                && (range.min_block..=range.max_block).contains(&part.range.min_block))
        })
    };
    let held = case.table.replicas.iter().filter_map(|replica| case.parts(replica)).flatten();
    held.filter(|part| !is_dropped(part)).collect()
}
