//! No plan starts on what an unfinished recovery has left half done, wherever that recovery has put its mark.

use super::explanation::ShardExplanation;
use super::mark;
use super::step::{Action, Step, give_ids};
use super::task::{Stage, Task};
use crate::base::text::{identifier, some_of};
use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::Condition;
use crate::diagnosis::subject::Subject;
use crate::model::evidence::RESCUE_DATABASE;
use crate::model::recovery::{Patient, Recovery};
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Table, View};

struct Unfinished<'r, 'a> {
    condition: &'r Condition<'a>,
    recovery: &'a Recovery,
    /// The server that has its mark, as steps name it.
    home: &'a str,
}

/// Replaces the steps of each entry that an unfinished recovery concerns. The decision to abandon a recovery is
/// offered once, in the entry of its own task, which is added if it is missing.
///
/// `wanted` picks the recoveries to tell of though they concern no entry, as when their table is detached everywhere.
pub fn hold_back(
    report: &ClusterReport<'_>,
    entries: &mut Vec<ShardExplanation>,
    wanted: &dyn Fn(&str, &str) -> bool,
) {
    let (view, all) = (&report.view, find(report));
    if all.is_empty() {
        return;
    }
    let patients: Vec<_> = entries.iter().map(|entry| Patient::of(&entry.key, &entry.title)).collect();
    for Unfinished { recovery, home, .. } in &all {
        let (mark, patient) = (&recovery.mark, &recovery.patient);
        let is_in_the_way = patients.iter().flatten().any(|other| other.overlaps(patient, view));
        let is_wanted = || match patient {
            Patient::Table { database, name, .. } => {
                wanted(database, name) && shards(view, patient).is_empty()
            }
            Patient::Database(name) => wanted(name, ""),
            Patient::Server(_) => wanted("", ""),
        };
        if entries.iter().all(|entry| entry.key != mark.key) && (is_in_the_way || is_wanted()) {
            let (key, title, home) = (mark.key.clone(), mark.title.clone(), Some((*home).to_owned()));
            let task = Task { key, title, stage: stage(patient), home, steps: Vec::new() };
            let mut entry = ShardExplanation::of_task(task, Vec::new(), Vec::new());
            match patient {
                Patient::Table { database, name, .. } => {
                    (entry.database, entry.table) = (Some(database.clone()), Some(name.clone()));
                }
                Patient::Database(name) => entry.database = Some(name.clone()),
                Patient::Server(_) => {}
            }
            entries.push(entry);
        }
    }
    entries.sort_by_key(|entry| entry.stage);
    for entry in entries {
        let Some(patient) = Patient::of(&entry.key, &entry.title) else { continue };
        let in_the_way: Vec<_> =
            all.iter().filter(|found| patient.overlaps(&found.recovery.patient, view)).collect();
        if !in_the_way.is_empty() {
            replace_steps(report, entry, &in_the_way);
        }
    }
}

fn find<'r, 'a>(report: &'r ClusterReport<'a>) -> Vec<Unfinished<'r, 'a>> {
    let unfinished = |condition: &'r Condition<'a>| {
        let Subject::Recovery { home, recovery } = condition.subject else { return None };
        let server = report.view.servers.iter().find(|server| server.name() == home)?;
        Some(Unfinished { condition, recovery, home: &server.address.shown })
    };
    report.diagnosis.conditions.iter().filter_map(unfinished).collect()
}

fn stage(patient: &Patient) -> Stage {
    match patient {
        Patient::Table { .. } => Stage::Table,
        Patient::Database(_) => Stage::Database,
        Patient::Server(_) => Stage::Server,
    }
}

fn shards<'v, 'a>(view: &'v View<'a>, patient: &Patient) -> Vec<&'v Table<'a>> {
    view.tables.iter().filter(|shard| patient.includes(view, shard)).collect()
}

fn replace_steps(
    report: &ClusterReport<'_>,
    entry: &mut ShardExplanation,
    in_the_way: &[&Unfinished<'_, '_>],
) {
    (entry.healthy, entry.is_catching_up, entry.source_replica) = (false, false, None);
    entry.steps.clear();
    for Unfinished { condition, recovery, home } in in_the_way {
        let statement = condition.statement().into_owned();
        if !entry.diagnosis.contains(&statement) {
            entry.diagnosis.push(statement);
        }
        let finding = report.rulebook.finding(condition).filter(|finding| !entry.findings.contains(finding));
        entry.findings.extend(finding);
        let resume = format!(
            "No step is given, because the recovery of {} is unfinished. It was planned at {}. If a repair is at \
             work, wait for it. Otherwise resume it: run the same `replwatch repair` again, with its \
             journal, or finish the steps by hand if they were begun by hand.",
            recovery.mark.title,
            recovery.since()
        );
        entry.steps.push(Step::new(resume, Action::Manual));
        if recovery.mark.key == entry.key {
            entry.steps.push(abandonment(&report.view, recovery, home));
        }
    }
    entry.findings.sort_by(|a, b| a.order().cmp(&b.order()));
    give_ids(&entry.key, &mut entry.steps);
}

/// Its words name this very mark, so that its id cannot abandon a later recovery.
fn abandonment(view: &View<'_>, recovery: &Recovery, home: &str) -> Step {
    let (title, stamp) = (&recovery.mark.title, recovery.mark.stamp);
    let mut then = Vec::from(mark::release(&recovery.mark, home, "Remove the recovery's mark."));
    then.extend(
        loose_ends(view, &recovery.patient).into_iter().map(|advice| Step::new(advice, Action::Manual)),
    );
    let decision = format!(
        "Abandon the recovery of {title} that was planned at {} (stamp {stamp}) and marked on {home}, and let a \
         new plan go on from where it stopped.",
        recovery.since()
    );
    let mut step = Step::new(decision, Action::Confirm { needs_id: true, then });
    step.risk(format!(
        "Make sure that nobody is still at work on it. Nothing is undone: merges and fetches that it stopped stay \
         stopped, and tables and parts that it detached stay detached. Some rows may be only in its copies, which are \
         all kept: shadow/replwatch_*, the tables of {RESCUE_DATABASE}, and detached/."
    ));
    step
}

fn loose_ends(view: &View<'_>, patient: &Patient) -> Vec<String> {
    let shards = shards(view, patient);
    let replicas =
        || shards.iter().flat_map(|shard| shard.replicas.iter().map(move |replica| (shard, replica)));
    let absent = replicas().filter(|(_, replica)| replica.status == ReplicaStatus::Missing);
    let absent = some_of(absent.map(|(shard, replica)| format!("{} on {}", shard.title(), replica.name)), 20);
    let table = match patient {
        Patient::Table { database, name, .. } => format!("{}.{}", identifier(database), identifier(name)),
        Patient::Database(_) | Patient::Server(_) => "<table>".to_owned(),
    };
    let mut advice = Vec::new();
    if let Patient::Database(name) = patient {
        advice.push(format!(
            "It may have detached the database. Where system.databases lacks it, run: ATTACH DATABASE {}",
            identifier(name)
        ));
    }
    if shards.is_empty() || !absent.is_empty() {
        let which = if absent.is_empty() { "its tables, on every server" } else { &absent };
        advice.push(format!(
            "It may have detached {which}. Where system.detached_tables shows that, run: ATTACH TABLE {table}"
        ));
    }
    advice.push(format!(
        "Ask for a new plan, and follow it. Merges, fetches or the queue may still be stopped after that, and \
         no system table shows it. To be sure, finish by running this on each replica: SYSTEM START MERGES \
         {table}; SYSTEM START FETCHES {table}; SYSTEM START REPLICATION QUEUES {table}"
    ));
    advice
}
