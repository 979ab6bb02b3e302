//! The diagnosis as colours and words: the worst condition of each table, replica, server, ensemble and store.

use std::collections::HashMap;

use super::parts::Tone;
use crate::base::failure::Cause;
use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::{Condition, Grade, Kind};
use crate::diagnosis::subject::Subject;
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::collector::Scope;
use crate::model::view::{Table, View};
use crate::rules::finding::Finding;
use crate::rules::of_kind;

pub type Mark = (Tone, &'static str);

pub const FINE: Mark = (Tone::Ok, "ok");

#[derive(PartialEq, Eq, Hash)]
enum Place<'a> {
    /// Ensemble, path and replica. The replica is empty for the table as a whole.
    Table(&'a str, &'a str, &'a str),
    Server(&'a str),
    Ensemble(&'a str),
    Store(&'a str),
}

pub struct Marks<'a>(HashMap<Place<'a>, Mark>);

impl<'a> Marks<'a> {
    pub fn new(report: &ClusterReport<'a>) -> Self {
        let mut worst: HashMap<_, Mark> = HashMap::new();
        for condition in
            report.diagnosis.conditions.iter().filter(|found| found.is_fault() || !found.kind.is_advisory())
        {
            let tone = match condition.grade {
                Grade::Unknown(_) => Tone::Unknown,
                _ => report.rulebook.severity(condition).map_or(Tone::Info, Tone::from),
            };
            for place in places(&report.view, condition.subject) {
                let mark = worst.entry(place).or_insert(FINE);
                // Among equals, the first is the cause.
                if tone > mark.0 {
                    *mark = (tone, word(condition));
                }
            }
        }
        // An alert has no condition behind it once it has cleared, or if the scan that lists its subject has failed.
        for alert in report.alerts.iter().filter(|alert| !alert.holds()) {
            let shown =
                if alert.out_of_sight { (Tone::Unknown, "unknown") } else { (Tone::Info, "just cleared") };
            for place in places_of_finding(&report.view, &alert.finding) {
                let mark = worst.entry(place).or_insert(FINE);
                if mark.0 < shown.0 {
                    *mark = shown;
                }
            }
        }
        Self(worst)
    }

    pub fn table(&self, table: &Table<'a>) -> Option<Mark> {
        self.0.get(&Place::Table(table.ensemble, table.path, "")).copied()
    }

    pub fn replica(&self, table: &Table<'a>, replica: &'a str) -> Mark {
        self.0.get(&Place::Table(table.ensemble, table.path, replica)).copied().unwrap_or(FINE)
    }

    /// Of the shard and its replicas.
    pub fn worst(&self, table: &Table<'a>) -> Tone {
        let replicas = table.replicas.iter().map(|replica| self.replica(table, replica.name));
        replicas.chain(self.table(table)).map(|(tone, _)| tone).max().unwrap_or(Tone::Unknown)
    }

    pub fn server(&self, name: &'a str) -> Option<Mark> {
        self.0.get(&Place::Server(name)).copied()
    }

    pub fn ensemble(&self, name: &'a str) -> Option<Mark> {
        self.0.get(&Place::Ensemble(name)).copied()
    }

    pub fn store(&self, name: &'a str) -> Option<Mark> {
        self.0.get(&Place::Store(name)).copied()
    }
}

fn places<'a>(view: &View<'a>, subject: Subject<'a>) -> Vec<Place<'a>> {
    let shards = |database, table| {
        view.shards_of(database, table).iter().map(|shard| Place::Table(shard.ensemble, shard.path, ""))
    };
    match subject {
        Subject::Table(table) => vec![Place::Table(table.ensemble, table.path, "")],
        Subject::Replica { table, name, .. } => {
            let alike = view.shards_of(table.database, table.name).iter();
            let own = alike.filter(|shard| shard.key() == (table.ensemble, table.path));
            own.map(|shard| place_in(shard, name)).collect()
        }
        Subject::AllShards { database, table } => shards(database, table).collect(),
        Subject::LocalTable { server, database, table } => {
            shards(database, table).chain([Place::Server(server)]).collect()
        }
        Subject::Objects { store, database, table } => {
            shards(database, table).chain([Place::Store(store)]).collect()
        }
        Subject::Server(name) | Subject::Target { name, scope: Scope::Address | Scope::Server, .. } => {
            vec![Place::Server(name)]
        }
        Subject::Ensemble(name) | Subject::Target { name, scope: Scope::Ensemble, .. } => {
            vec![Place::Ensemble(name)]
        }
        Subject::Store(name) | Subject::Target { name, scope: Scope::Store, .. } => vec![Place::Store(name)],
        Subject::Recovery { home, recovery } => match subject.table_name() {
            Some(_) => {
                let own = view.tables.iter().filter(|shard| recovery.patient.includes(view, shard));
                own.map(|shard| place_in(shard, "")).collect()
            }
            None => vec![Place::Server(home)],
        },
        Subject::Cluster | Subject::Target { .. } | Subject::DatabaseReplica { .. } => Vec::new(),
    }
}

fn places_of_finding<'a>(view: &View<'a>, finding: &'a Finding) -> Vec<Place<'a>> {
    let label = |name| finding.labels.get(name);
    let shards =
        finding.table_name().into_iter().flat_map(|(database, table)| view.shards_of(database, table));
    let own = shards.filter(|shard| finding.is_of_shard(shard));
    own.map(|shard| place_in(shard, label("replica").unwrap_or_default()))
        .chain(label("store").map(Place::Store))
        .collect()
}

/// A lock may outlive its replica, and then only the table is left to mark.
fn place_in<'a>(shard: &Table<'a>, replica: &str) -> Place<'a> {
    let known = shard.replicas.iter().map(|known| known.name).find(|name| *name == replica);
    Place::Table(shard.ensemble, shard.path, known.unwrap_or_default())
}

fn word(condition: &Condition<'_>) -> &'static str {
    match (condition.unknown_because(), condition.kind, condition.cause()) {
        (Some(UnknownReason::MayBeLoading), ..) => "may be loading",
        (Some(UnknownReason::NotWatched), ..) => "not watched",
        (Some(_), ..) => "unknown",
        (_, Kind::Lost, Some(FaultCause::New)) => "new",
        (_, Kind::Lost, Some(FaultCause::Cloning)) => "cloning",
        (_, Kind::Lost, Some(FaultCause::BeingDropped)) => "being dropped",
        (_, Kind::Lost, Some(FaultCause::FlagSetWhileRunning)) => "marked lost",
        (_, Kind::Lost, _) => "lost",
        (_, Kind::ReadOnly, _) => "read-only",
        (_, Kind::Inactive, Some(FaultCause::TableMissing)) => "table missing",
        (_, Kind::Inactive, _) => "inactive",
        (_, Kind::Blind, _) => "seen in part",
        (_, Kind::RecoveryUnfinished, _) => "recovery unfinished",
        (_, Kind::KeeperUnavailable, Some(FaultCause::Request(Cause::NoSession))) => "no session",
        (_, Kind::QueueStuck | Kind::MutationStuck, Some(_)) if !condition.is_fault() => "held up",
        _ if !condition.is_fault() => "catching up",
        (_, kind, _) => of_kind(kind).name.trim_start_matches("ClickHouse"),
    }
}
