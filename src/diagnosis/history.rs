//! The little that checks need from earlier snapshots: how values move, and since when things are as they are.
//!
//! Only what is out of the ordinary is tracked, and each trend keeps a fixed number of points.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::comparison_waits::ComparisonWaits;
use super::free_space::FreeSpace;
use super::trend::Trend;
use super::znode_census::{ZnodeCensus, has_no_znodes};
use crate::base::clock::Moment;
use crate::base::hash::hash;
use crate::base::parse::four_letter::{Answer, Timing};
use crate::model::replica::{EntryGroup, ReplicaStatus};
use crate::model::snapshot::Snapshot;
use crate::model::view::{Replica, Server, Table, TableKey, View};

/// What is tracked. Replicas are named by their table's key and their own name.
#[derive(Clone, Copy, Hash)]
pub enum Key<'a> {
    QueueEntries(TableKey<'a>, &'a str),
    Delay(TableKey<'a>, &'a str),
    OldestEntry(TableKey<'a>, &'a str),
    OldEntries(TableKey<'a>, &'a str),
    OldInserts(TableKey<'a>, &'a str),
    /// Of an inactive replica.
    EntriesBehind(TableKey<'a>, &'a str),
    /// Also the part that is being made.
    WorkBytes(TableKey<'a>, &'a str, &'a str),
    MutationPartsLeft(TableKey<'a>, &'a str),
    BrokenParts(TableKey<'a>, &'a str),
    /// As a share of the nearest limit.
    Parts(TableKey<'a>, &'a str),
    /// Server and error name.
    Errors(&'a str, &'a str),
    /// Server and operation.
    StoreRequests(&'a str, &'a str),
    StoreFailures(&'a str, &'a str),
    StoreThrottled(&'a str, &'a str),
    StoreLookups(&'a str, &'a str),
    /// A server or a member, and what it times.
    TimeSpent(&'a str, Timed),
    TimesDone(&'a str, Timed),
    /// Server, database and table, and the queue's destination.
    WaitingSends((&'a str, &'a str, &'a str), &'a str),
    /// Path and `czxid`.
    ExclusiveLock(&'a str, i64),
}

#[derive(Clone, Copy, Hash)]
pub enum Timed {
    /// Of a server, for its ensembles.
    Waits,
    Requests,
    Fsyncs,
}

/// What takes too long to learn for a restart to forget it. Its JSON is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lasting {
    SuspectLock { ensemble: String, path: String, czxid: i64, since: Moment },
    Wiped { ensemble: String },
    FreeSpace { server: String, policy: String, space: Box<FreeSpace> },
}

#[derive(Clone, Default)]
pub struct History {
    trends: HashMap<u64, Trend>,
    /// When each suspect lock, by path and `czxid`, was first judged so.
    suspects: HashMap<u64, Moment>,
    /// An earlier daemon's suspects, by ensemble, until that has been scanned.
    recalled_suspects: BTreeMap<String, BTreeMap<(String, i64), Moment>>,
    /// The server start during which each replica was last seen writable.
    writable_in_run: HashMap<u64, i64>,
    /// By server. A table that it did not list then had no broken part.
    broken_parts_read_at: HashMap<String, Moment>,
    /// How long each replica has been seen read-only since it last took writes, less the time it was away.
    read_only_for: HashMap<u64, Duration>,
    /// For each replica with an old structure: where the log ended when that was first seen.
    log_end_at_mismatch: HashMap<u64, u64>,
    /// The ensembles that were seen wiped, and whose tables are not restored yet.
    wiped: Vec<String>,
    /// When each collector and target that has not reported yet was first expected.
    waiting_since: HashMap<u64, Moment>,
    /// By server and storage policy.
    free_space: BTreeMap<(String, String), FreeSpace>,
    pub comparison_waits: ComparisonWaits,
    now: Moment,
    interval: Duration,
}

impl History {
    pub fn trend(&self, key: Key<'_>) -> Option<&Trend> {
        self.trends.get(&hash(key))
    }

    pub fn free_space(&self, server: &str, policy: &str) -> Option<&FreeSpace> {
        self.free_space.get(&(server.to_owned(), policy.to_owned()))
    }

    /// `snapshot` is the one that was last folded.
    pub fn lasting(&self, snapshot: &Snapshot) -> Vec<Lasting> {
        let mut all = Vec::from_iter(self.wiped.iter().map(|name| Lasting::Wiped { ensemble: name.clone() }));
        let mut suspect = |ensemble: &String, path: &String, czxid, since| {
            all.push(Lasting::SuspectLock { ensemble: ensemble.clone(), path: path.clone(), czxid, since });
        };
        for (ensemble, locks) in &self.recalled_suspects {
            locks.iter().for_each(|((path, czxid), &since)| suspect(ensemble, path, *czxid, since));
        }
        for (ensemble, reading) in &snapshot.locks.0 {
            let tables = reading.remembered().into_iter().flat_map(|scan| &scan.tables);
            for lock in tables.flat_map(|table| table.suspects()) {
                if let Some(since) = self.suspect_since(&lock.path, lock.czxid) {
                    suspect(ensemble, &lock.path, lock.czxid, since);
                }
            }
        }
        all.extend(self.free_space.iter().map(|((server, policy), space)| Lasting::FreeSpace {
            server: server.clone(),
            policy: policy.clone(),
            space: Box::new(space.clone()),
        }));
        all
    }

    /// None of it is a condition until a new reading bears it out.
    pub fn recall(&mut self, lasting: Lasting, now: Moment) {
        match lasting {
            Lasting::SuspectLock { ensemble, path, czxid, since } => {
                self.recalled_suspects.entry(ensemble).or_default().insert((path, czxid), since.min(now));
            }
            Lasting::Wiped { ensemble } if !self.was_wiped(&ensemble) => self.wiped.push(ensemble),
            Lasting::FreeSpace { server, policy, space } if space.is_older_than(now) => {
                self.free_space.insert((server, policy), *space);
            }
            Lasting::Wiped { .. } | Lasting::FreeSpace { .. } => {}
        }
    }

    pub fn suspect_since(&self, lock_path: &str, czxid: i64) -> Option<Moment> {
        self.suspects.get(&hash((lock_path, czxid))).copied()
    }

    /// Whether the replica has been writable since its server started, and so is no longer loading.
    pub fn has_started(&self, table: &Table<'_>, replica: &Replica<'_>) -> bool {
        let run = replica.server.and_then(Server::info).map(|info| info.started_unix);
        run.is_some() && self.writable_in_run.get(&hash((table.key(), replica.name))).copied() == run
    }

    pub fn read_only_for(&self, table: &Table<'_>, replica: &Replica<'_>) -> Duration {
        self.read_only_for.get(&hash((table.key(), replica.name))).copied().unwrap_or_default()
    }

    pub fn log_end_at_mismatch(&self, table: &Table<'_>, replica: &Replica<'_>) -> Option<u64> {
        self.log_end_at_mismatch.get(&hash((table.key(), replica.name))).copied()
    }

    pub fn was_wiped(&self, ensemble: &str) -> bool {
        self.wiped.iter().any(|wiped| wiped == ensemble)
    }

    /// How long its first poll has been awaited.
    pub fn waiting_for(&self, collector: &str, target: &str) -> Duration {
        self.waiting_since
            .get(&hash((collector, target)))
            .map_or(Duration::ZERO, |&since| self.now.since(since))
    }

    /// Folding the same readings again changes nothing.
    pub fn fold(&mut self, view: &View<'_>) {
        self.fold_waits(view, view.now.moment.since(self.now).min(view.setup.interval));
        (self.now, self.interval) = (view.now.moment, view.setup.interval);
        let mut writable_in_run = HashMap::with_capacity(self.writable_in_run.len());
        for table in &view.tables {
            for replica in &table.replicas {
                let key = hash((table.key(), replica.name));
                let info = replica
                    .server
                    .and_then(Server::info)
                    .filter(|_| replica.status == ReplicaStatus::Writable);
                let run = info.map(|info| info.started_unix).or(self.writable_in_run.get(&key).copied());
                writable_in_run.extend(run.map(|run| (key, run)));
                self.fold_replica(view, table, replica);
                self.fold_headroom(table, replica);
            }
        }
        self.writable_in_run = writable_in_run;
        view.servers.iter().for_each(|&server| self.fold_counters(view, server));
        self.fold_broken_parts(view);
        self.fold_timings(view);
        self.fold_sends(view);
        self.fold_locks(view);
        self.fold_free_space(view);
        self.fold_wipes(view);
        self.comparison_waits.fold(view);
        // A trend outlasts a failed poll or two, and no more.
        let (now, patience) = (self.now, self.interval * 4);
        self.trends.retain(|_, trend| now.since(trend.seen_at) <= patience);
    }

    /// What may be normal for a while, and is a fault if it never ends.
    fn fold_waits(&mut self, view: &View<'_>, elapsed: Duration) {
        let (mut read_only_for, mut log_end_at_mismatch) = (HashMap::new(), HashMap::new());
        for (table, replica) in view.replicas() {
            let key = || hash((table.key(), replica.name));
            if replica.status != ReplicaStatus::Writable {
                let so_far = self.read_only_for(table, replica);
                // A server that is mostly down is reported as that.
                let is_up = replica.status == ReplicaStatus::ReadOnly;
                read_only_for
                    .insert(key(), if is_up { so_far + elapsed } else { so_far.saturating_sub(elapsed) });
            }
            if table.metadata_is_behind(replica) == Some(true) {
                let log_end = self
                    .log_end_at_mismatch(table, replica)
                    .or(table.znodes.and_then(|read| read.next_log_index));
                log_end_at_mismatch.extend(log_end.map(|log_end| (key(), log_end)));
            }
        }
        (self.read_only_for, self.log_end_at_mismatch) = (read_only_for, log_end_at_mismatch);
        let waiting = view.snapshot.health().filter(|entry| entry.health.is_waiting());
        let keys = waiting.map(|entry| hash((entry.collector.name(), entry.target)));
        self.waiting_since =
            keys.map(|key| (key, self.waiting_since.get(&key).copied().unwrap_or(view.now.moment))).collect();
    }

    fn track(&mut self, key: Key<'_>, at: Option<Moment>, value: f64) {
        let Some(at) = at else { return };
        let trend = self.trends.entry(hash(key)).or_insert_with(|| Trend::new(at, value, self.interval));
        trend.seen_at = self.now;
        trend.add(at, value);
    }

    /// A counter that falls was reset by a restart, and starts a new trend.
    fn track_counter(&mut self, key: Key<'_>, at: Option<Moment>, count: u64) {
        if self.trend(key).is_some_and(|trend| (count as f64) < trend.latest().1) {
            self.trends.remove(&hash(key));
        }
        self.track(key, at, count as f64);
    }

    fn fold_replica(&mut self, view: &View<'_>, table: &Table<'_>, replica: &Replica<'_>) {
        let (Some(state), Some(server)) = (replica.state, replica.server.map(Server::name)) else { return };
        let (snapshot, shard, name) = (view.snapshot, table.key(), replica.name);
        if state.queue_size > 0 || state.absolute_delay > 0 {
            let at = snapshot.replicas.read_at(server);
            self.track(Key::QueueEntries(shard, name), at, state.queue_size.into());
            self.track(Key::OldestEntry(shard, name), at, state.oldest_entry_seconds.into());
            self.track(Key::Delay(shard, name), at, state.absolute_delay as f64);
            if let Some(queue) = replica.queue() {
                let at = snapshot.queue.read_at(server);
                let old = |keep: fn(&EntryGroup) -> bool| {
                    replica
                        .entry_groups()
                        .iter()
                        .filter(|group| keep(group))
                        .map(|group| group.old_entries as f64)
                        .sum()
                };
                self.track(Key::OldEntries(shard, name), at, old(|_| true));
                self.track(Key::OldInserts(shard, name), at, old(EntryGroup::is_of_inserts));
                for work in queue.into_iter().flat_map(|queue| &queue.running) {
                    self.track(Key::WorkBytes(shard, name, &work.part), at, work.bytes as f64);
                }
            }
        }
        if let Some(crowding) = replica.crowding() {
            self.track(Key::Parts(shard, name), snapshot.part_counts.read_at(server), crowding.share());
        }
        if let Some(Some(mutation)) = replica.read(|snapshot| &snapshot.mutations) {
            let at = snapshot.mutations.read_at(server);
            self.track(Key::MutationPartsLeft(shard, name), at, mutation.parts_left as f64);
        }
    }

    /// A dead server leaves every table a little behind, which is not worth a trend for each.
    fn fold_headroom(&mut self, table: &Table<'_>, replica: &Replica<'_>) {
        let headroom = table.headroom(replica).filter(|headroom| (0.1..1.0).contains(&headroom.used()));
        if let Some(headroom) = headroom {
            let at = table.znodes.map(|znodes| znodes.read_at);
            self.track(Key::EntriesBehind(table.key(), replica.name), at, headroom.behind as f64);
        }
    }

    fn fold_wipes(&mut self, view: &View<'_>) {
        // A daemon that has just started sees no table yet.
        self.wiped.retain(|ensemble| {
            view.tables.is_empty() || ZnodeCensus::of(view, ensemble).is_wiped(true) != Some(false)
        });
        let bare = view.tables.iter().filter(|table| has_no_znodes(table) == Some(true));
        let ensembles: std::collections::BTreeSet<&str> = bare.map(|table| table.ensemble).collect();
        for ensemble in ensembles {
            if !self.was_wiped(ensemble) && ZnodeCensus::of(view, ensemble).is_wiped(false) == Some(true) {
                self.wiped.push(ensemble.to_owned());
            }
        }
    }

    /// Parts often break at a start, so this trend outlasts its server's absence.
    fn fold_broken_parts(&mut self, view: &View<'_>) {
        let readings = &view.snapshot.broken_parts;
        for (table, replica) in view.replicas() {
            let Some(server) = replica.server.map(Server::name) else { continue };
            let (database, name) = replica.local_name;
            let Some(broken) = readings.remembered(server).and_then(|by_table| by_table.get(database, name))
            else {
                continue;
            };
            let key = Key::BrokenParts(table.key(), replica.name);
            if self.trend(key).is_none() && replica.state.is_some() {
                self.track(key, self.broken_parts_read_at.get(server).copied(), 0.0);
            }
            self.track(key, readings.read_at(server), broken.parts as f64);
        }
        self.broken_parts_read_at.retain(|server, _| readings.get(server).is_some());
        let listed =
            readings.each_current().filter(|(server, ..)| view.snapshot.replicas.current(server).is_some());
        self.broken_parts_read_at.extend(listed.map(|(server, at, _)| (server.to_owned(), at)));
    }

    fn fold_free_space(&mut self, view: &View<'_>) {
        for (server, at, storage) in view.snapshot.disks.each_current() {
            for policy in storage.policies.keys() {
                if let Some(space) = storage.space_of(policy) {
                    let key = (server.to_owned(), policy.clone());
                    self.free_space.entry(key).or_default().add(at, space.free_bytes);
                }
            }
        }
        self.free_space.retain(|_, space| !space.is_forgotten(view.now.moment));
    }

    fn fold_counters(&mut self, view: &View<'_>, server: Server<'_>) {
        let Some(counters) = server.read(|snapshot| &snapshot.counters) else { return };
        let (name, at) = (server.name(), view.snapshot.counters.read_at(server.name()));
        for (error, found) in &counters.errors {
            self.track_counter(Key::Errors(name, error), at, found.count);
        }
        for operation in ["read", "write"] {
            let requests = counters.store.get(operation).copied().unwrap_or_default();
            self.track_counter(Key::StoreRequests(name, operation), at, requests.total);
            self.track_counter(Key::StoreFailures(name, operation), at, requests.failed);
            self.track_counter(Key::StoreThrottled(name, operation), at, requests.throttled);
            self.track_counter(Key::StoreLookups(name, operation), at, requests.lookups);
        }
    }

    fn fold_timings(&mut self, view: &View<'_>) {
        let mut track = |who: &str, what: Timed, at: Moment, timing: Timing| {
            if timing.count > 0 {
                self.track_counter(Key::TimeSpent(who, what), Some(at), timing.millis);
                self.track_counter(Key::TimesDone(who, what), Some(at), timing.count);
            }
        };
        for (server, at, counters) in view.snapshot.counters.each_current() {
            track(server, Timed::Waits, at, counters.keeper);
        }
        for (member, at, answer) in view.snapshot.members.each_current() {
            if let Answer::Serving(stats) = answer {
                track(member, Timed::Requests, at, stats.vitals.requests);
                track(member, Timed::Fsyncs, at, stats.vitals.fsyncs);
            }
        }
    }

    fn fold_sends(&mut self, view: &View<'_>) {
        for (server, at, sends) in view.snapshot.sends.each_current() {
            for (database, table, queues) in sends.each() {
                for queue in queues.iter().filter(|queue| queue.files > 0) {
                    let key = Key::WaitingSends((server, database, table), &queue.destination);
                    self.track(key, Some(at), queue.files as f64);
                }
            }
        }
    }

    /// A lock that a scan judges otherwise starts its grace again. A failed scan judges nothing.
    fn fold_locks(&mut self, view: &View<'_>) {
        let mut suspects = HashMap::new();
        for (ensemble, reading) in &view.snapshot.locks.0 {
            let Some(scan) = reading.remembered() else { continue };
            let recalled = self.recalled_suspects.remove(ensemble).unwrap_or_default();
            for table in &scan.tables {
                for lock in table.suspects() {
                    let recalled = recalled.get(&(lock.path.clone(), lock.czxid)).copied();
                    let since = recalled.or(self.suspect_since(&lock.path, lock.czxid)).unwrap_or(scan.at);
                    suspects.insert(hash((lock.path.as_str(), lock.czxid)), since);
                }
                for lock in &table.exclusive {
                    let work = lock.work_bytes.unwrap_or(0) as f64;
                    self.track(Key::ExclusiveLock(&lock.path, lock.czxid), Some(scan.at), work);
                }
            }
        }
        self.suspects = suspects;
    }
}
