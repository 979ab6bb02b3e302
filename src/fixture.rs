//! A cluster on paper, for unit tests. A test changes the `World`, and `advance` records what the collectors
//! would read of it, so that every snapshot is one that the daemon could hold.

mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::world::{Host, PATH, START_UNIX_MILLIS, World};
use crate::alerts::Engine;
use crate::audits::locks::Scan;
use crate::clock::{Moment, Now};
use crate::collectors::counters::ServerCounters;
use crate::collectors::origins::Comparison;
use crate::collectors::replicas::ServerReplicas;
use crate::collectors::settings::ServerSettings;
use crate::collectors::znodes::{EnsembleZnodes, ReplicaFlags, ReplicaZnodes, TableZnodes};
use crate::collectors::{self, Collector};
use crate::config::DEFAULT_ENSEMBLE;
use crate::config::{self, Config};
use crate::failure::{Cause, Failure};
use crate::history::History;
use crate::rules::{self, Evaluation};
use crate::scheduler::expect_targets;
use crate::snapshot::{ByTable, Readings, Snapshot};
use crate::view::{Sight, Table, View};
use crate::watch::{Mode, Setup, Watch};

/// Nothing connects to these. A suspect lock is stale at its third scan.
const CONFIG: &str = "\
clusters:
  - name: prod
    clickhouse: {urls: ['http://ch1:8123', 'http://ch2:8123']}
    zookeeper: {hosts: ['zk1:2181', 'zk2:2181', 'zk3:2181']}
    zero_copy: {grace: 30s}
";
const NEXT_LOG_INDEX: u64 = 10_000;

#[derive(Clone)]
pub struct Fixture {
    pub world: World,
    pub config: Config,
    pub setup: Setup,
    pub snapshot: Snapshot,
    pub history: History,
    pub now: Now,
}

impl Fixture {
    /// A daemon that has read nothing yet. `more_yaml` continues the configuration, which ends in the cluster.
    pub fn unread(more_yaml: &str) -> Self {
        let config = config::from_yaml(&format!("{CONFIG}{more_yaml}"));
        let setup = Setup::new(&config, &config.clusters[0], Mode::Daemon);
        let watch = Watch::new(setup.clone(), Snapshot::default());
        expect_targets(&watch, &collectors::all());
        let now = Now { moment: Moment::default(), unix_millis: START_UNIX_MILLIS };
        let (world, history) = (World::healthy(), History::default());
        Self { world, config, setup, snapshot: watch.snapshot(), history, now }
    }

    pub fn healthy() -> Self {
        Self::unread("").after(2, |_| {})
    }

    /// Applies `change` before each of so many polls, so that it can make a value rise or fall.
    pub fn after(mut self, polls: u32, change: impl Fn(&mut World)) -> Self {
        for _ in 0..polls {
            change(&mut self.world);
            self.advance();
        }
        self
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.setup, &self.snapshot, self.now)
    }

    pub fn evaluate(&self) -> Evaluation {
        rules::evaluate(&self.view(), &self.history, &self.config.alerts.rules)
    }

    /// Gives the engine this moment's evaluation, as the daemon does.
    pub fn step(&self, engine: &mut Engine) {
        let (view, evaluation) = (self.view(), self.evaluate());
        let (findings, hold) = (evaluation.findings.clone(), self.config.alerts.inhibit_hold);
        engine.step(findings, |earlier| evaluation.confirms_end_of(earlier, &view), self.now, hold);
    }

    /// One interval passes, every collector polls, and the history takes the readings in.
    pub fn advance(&mut self) {
        let interval = self.setup.interval;
        self.now.moment = self.now.moment + interval;
        self.now.unix_millis += interval.as_millis() as i64;
        self.read_servers();
        self.read_cluster();
        self.read_znodes();
        self.history.fold(&View::new(&self.setup, &self.snapshot, self.now));
        self.world.polls += 1;
    }

    fn read_servers(&mut self) {
        let (world, all) = (&self.world, &mut self.snapshot);
        for host in [&world.r1, &world.r2] {
            let poll = Poll { world, now: self.now, target: host.name, failure: host.failure };
            let gap = collectors::server::Server::gap(&host.info);
            poll.record_with_gap("server", &mut all.server, host.info.clone(), gap);
            let replicas = Vec::from_iter(host.has_table.then(|| host.state.clone()));
            poll.record("replicas", &mut all.replicas, ServerReplicas::new(replicas));
            let (errors, store) = (host.errors.clone(), host.store.clone());
            poll.record("counters", &mut all.counters, ServerCounters { errors, store, data_loss_events: 0 });
            poll.record("topology", &mut all.topology, host.shards.clone());
            poll.record("queue", &mut all.queue, of_table(host, Some(host.queue.clone())));
            let sessions = BTreeMap::from([(DEFAULT_ENSEMBLE.to_owned(), host.has_session)]);
            poll.record("sessions", &mut all.sessions, sessions);
            let settings = ServerSettings {
                tables: of_table(host, host.has_table.then(|| host.settings.clone())),
                dropped: of_table(host, host.drop_is_pending.then_some(())),
                remote_disks: BTreeSet::from(["remote".to_owned()]),
                ..ServerSettings::default()
            };
            poll.record("settings", &mut all.settings, settings);
            poll.record("mutations", &mut all.mutations, of_table(host, host.mutation.clone()));
            poll.record("broken_parts", &mut all.broken_parts, of_table(host, host.broken.clone()));
        }
    }

    fn read_cluster(&mut self) {
        let (world, all) = (&self.world, &mut self.snapshot);
        let poll = Poll { world, now: self.now, target: &self.setup.cluster.name, failure: None };
        for ((_, member), answer) in self.setup.members().zip(&world.members) {
            let failure = answer.is_none().then_some(Cause::Unreachable);
            let answer = answer.clone().unwrap_or(crate::parse::four_letter::Answer::NotServing);
            Poll { target: member, failure, ..poll }.record("members", &mut all.members, answer);
        }
        let mut origins = Comparison::default();
        if world.r2_uses_another_ensemble {
            let apart = (world.r2.name.to_owned(), format!("{DEFAULT_ENSEMBLE}@{}", world.r2.name));
            origins.apart.insert(DEFAULT_ENSEMBLE.to_owned(), BTreeMap::from([apart]));
        }
        poll.record("origins", &mut all.origins, origins);
        poll.record("ddl", &mut all.ddl, world.ddl.clone());
        poll.record("databases", &mut all.databases, vec![world.database_replica.clone()]);
        let tables = Vec::from_iter((world.r1.has_table || world.r2.has_table).then(|| world.locks.clone()));
        let scan = Scan { at: self.now.moment, tables, read_everything: true, gap: None };
        Poll { target: DEFAULT_ENSEMBLE, ..poll }.record("locks", &mut all.locks, scan);
    }

    /// Like the collector, this reads the tables that the view has so far.
    fn read_znodes(&mut self) {
        let earlier = self.snapshot.clone();
        let (view, ensembles) = (View::new(&self.setup, &earlier, self.now), earlier.ensembles(&self.setup));
        self.snapshot.znodes.0.retain(|ensemble, _| ensembles.contains(ensemble.as_str()));
        for ensemble in ensembles {
            let mut read = EnsembleZnodes::default();
            for table in view.tables.iter().filter(|table| table.ensemble == ensemble) {
                read.tables.insert(table.path.into(), Arc::new(self.znodes_of(table)));
            }
            let gap = ReplicaFlags::gap(&read);
            let poll = Poll { world: &self.world, now: self.now, target: ensemble, failure: None };
            poll.record_with_gap("znodes", &mut self.snapshot.znodes, read, gap);
        }
    }

    fn znodes_of(&self, table: &Table<'_>) -> TableZnodes {
        let world = &self.world;
        let hosts = [&world.r1, &world.r2].into_iter().filter(|host| {
            *host.state.zookeeper_path == *table.path
                && self.snapshot.ensemble_of(host.name, DEFAULT_ENSEMBLE) == table.ensemble
        });
        let hosted = hosts.map(|host| (&host.znodes, host.entries_behind));
        let mut replicas = Vec::new();
        for (znodes, entries_behind) in hosted.chain(world.unwatched.iter().map(|znodes| (znodes, 0))) {
            let known = table.replicas.iter().find(|replica| replica.name == znodes.name);
            let sight = known.map_or(Sight::Unseen, |replica| replica.sight);
            if znodes.registered || known.is_some() {
                replicas.push(ReplicaZnodes {
                    sight,
                    server: known.and_then(|replica| Some(replica.server?.name().to_owned())),
                    is_active: znodes.registered && znodes.is_active,
                    is_lost: znodes.registered && znodes.is_lost,
                    log_pointer: znodes.registered.then_some(NEXT_LOG_INDEX - entries_behind),
                    misses: if sight == Sight::Writable && !znodes.registered { 2 } else { 0 },
                    ..znodes.clone()
                });
            }
        }
        TableZnodes {
            database: table.database.to_owned(),
            table: table.name.to_owned(),
            read_at: self.now.moment,
            next_log_index: Some(NEXT_LOG_INDEX),
            replicas,
            swept: world.swept.clone(),
            ..TableZnodes::default()
        }
    }
}

#[derive(Clone, Copy)]
struct Poll<'a> {
    world: &'a World,
    now: Now,
    target: &'a str,
    failure: Option<Cause>,
}

impl Poll<'_> {
    fn record<T>(self, collector: &str, readings: &mut Readings<T>, value: T) {
        self.record_with_gap(collector, readings, value, None);
    }

    fn record_with_gap<T>(self, collector: &str, readings: &mut Readings<T>, value: T, gap: Option<Failure>) {
        let (result, gap) = match self.failure.or(self.world.failing.get(collector).copied()) {
            Some(cause) => (Err(Failure::new(cause, "the poll failed")), None),
            None => (Ok(value), gap),
        };
        let reading = readings.0.entry(self.target.to_owned()).or_default();
        reading.record(self.now, Duration::from_millis(5), result, gap);
    }
}

fn of_table<T: Default>(host: &Host, value: Option<T>) -> ByTable<T> {
    let mut all = ByTable::default();
    if let Some(value) = value {
        *all.entry(&host.state.database, &host.state.table) = value;
    }
    all
}

/// Compares `text` with a committed file. `UPDATE_GOLDEN=1` rewrites the file instead.
#[track_caller]
pub fn assert_golden(path_from_crate_root: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path_from_crate_root);
    if std::env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
    }
    let advice = "if that is meant, run the tests with UPDATE_GOLDEN=1";
    let committed = std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("cannot read {path_from_crate_root} ({error}); {advice}"));
    let same = committed.lines().zip(text.lines()).take_while(|(old, new)| old == new).count();
    assert!(
        committed == text,
        "{path_from_crate_root} changes at line {}; {advice}\n committed: {:?}\n       now: {:?}",
        same + 1,
        committed.lines().nth(same),
        text.lines().nth(same),
    );
}
