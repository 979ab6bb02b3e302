//! Turns the daemon's steps into events, and keeps them and what was learnt in memory and under `state_dir`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::event::{Change, Event};
use super::fact::{Fact, Facts};
use super::log::Log;
use super::replicas::ReplicaStandings;
use super::servers::ServerRuns;
use super::spells::Spells;
use super::state::{RecordHealth, RecordState};
use super::store::Contents;
use super::writer::{Image, Writer};
use crate::alerts::Transition;
use crate::base::clock::Now;
use crate::cluster_report::ClusterReport;
use crate::config::Retention;

/// How long a start or a stop waits for the disk. A file that is read later is merged in then.
const WAIT_FOR_DISK: Duration = Duration::from_secs(3);

#[derive(Default)]
struct ClusterRecord {
    spells: Spells,
    runs: ServerRuns,
    replicas: ReplicaStandings,
}

/// What an earlier daemon had learnt.
#[derive(Default)]
pub struct Recollection {
    pub facts: Facts,
    /// Since it last wrote.
    pub downtime: Duration,
}

pub struct Recorder {
    log: Log,
    clusters: BTreeMap<String, ClusterRecord>,
    writer: Option<Writer>,
    /// As last handed to the writer.
    submitted: (Arc<Vec<i64>>, Arc<Facts>),
    /// As last logged.
    trouble: Option<String>,
}

impl Recorder {
    pub fn new(state_dir: Option<PathBuf>) -> Self {
        let writer = state_dir.map(Writer::start);
        writer.iter().for_each(|writer| writer.wait_until_read(WAIT_FOR_DISK));
        Self {
            log: Log::default(),
            clusters: BTreeMap::new(),
            writer,
            submitted: Default::default(),
            trouble: None,
        }
    }

    pub fn has_state_dir(&self) -> bool {
        self.writer.is_some()
    }

    /// Takes the file in, once it has been read: at the start, or when its trouble is over.
    pub fn recall(&mut self, now: Now) -> Option<Recollection> {
        let Contents { log, facts, last_write } = self.writer.as_ref()?.take_found()?;
        for (cluster, facts) in &facts {
            for fact in facts {
                if let Fact::ServerRun { server, run } = fact {
                    self.clusters.entry(cluster.clone()).or_default().runs.recall(server, run);
                }
            }
        }
        if !log.events.is_empty() {
            // The file's daemon saw the same, for as long as it ran beside this one.
            let is_covered = |event: &Event| {
                event.unix_millis <= last_write.unix_millis
                    && match &event.cluster {
                        Some(cluster) => last_write.clusters.contains(cluster),
                        None => log.events.iter().any(|other| **other == *event),
                    }
            };
            let mut own = self.log.events.to_vec();
            own.retain(|event| !is_covered(event));
            self.continue_from(log, own, now);
        }
        let downtime = now.unix_millis.saturating_sub(last_write.unix_millis).try_into().unwrap_or(0);
        Some(Recollection { facts, downtime: Duration::from_millis(downtime) })
    }

    fn continue_from(&mut self, log: Log, own: Vec<Arc<Event>>, now: Now) {
        self.clusters.values_mut().for_each(|cluster| cluster.spells = Spells::default());
        let latest: HashMap<&str, &Arc<Event>> =
            log.events.iter().filter_map(|event| Some((event.alert()?.id.as_str(), event))).collect();
        // In order, since one alert may have had two ids.
        for event in log.events.iter() {
            if event.alert().is_some_and(|alert| Arc::ptr_eq(latest[alert.id.as_str()], event)) {
                self.spells_of(event).inherit(event, now);
            }
        }
        let follow_on = |event: Arc<Event>| match event.alert() {
            Some(_) => self.spells_of(&event).replay(&event, now),
            None => Some(event),
        };
        let own = own.into_iter().filter_map(follow_on).collect();
        self.log = log;
        self.log.merge(own);
    }

    fn spells_of(&mut self, event: &Event) -> &mut Spells {
        &mut self.clusters.entry(event.cluster.clone().unwrap_or_default()).or_default().spells
    }

    /// For what the daemon itself does.
    pub fn note(&mut self, change: Change, summary: &str, now: Now) {
        self.log.push(Arc::new(Event::new(now, None, change, summary)));
    }

    pub fn follow(&mut self, report: &ClusterReport<'_>, transitions: &[Transition]) {
        let cluster = self.clusters.entry(report.view.cluster().to_owned()).or_default();
        let changes = [cluster.runs.follow(&report.view), cluster.replicas.follow(&report.view)];
        let events =
            changes.into_iter().flatten().map(Arc::new).chain(cluster.spells.follow(report, transitions));
        events.for_each(|event| self.log.push(event));
    }

    /// Ends a step. `facts` has an entry for each cluster that is watched.
    pub fn save(&mut self, mut facts: Facts, retention: Retention, now: Now) -> RecordState {
        for (_, cluster) in self.clusters.extract_if(.., |name, _| !facts.contains_key(name)) {
            cluster.spells.withdraw(now).into_iter().for_each(|event| self.log.push(event));
        }
        self.log.prune(retention, now.unix_millis);
        if let Some(writer) = &self.writer {
            for (name, cluster) in &self.clusters {
                facts.entry(name.clone()).or_default().extend(cluster.runs.facts());
            }
            let latest = (self.log.numbers.clone(), Arc::new(facts));
            let image =
                Image { log: self.log.clone(), facts: latest.1.clone(), unix_millis: now.unix_millis };
            writer.submit(image, latest != self.submitted);
            self.submitted = latest;
        }
        RecordState { events: self.log.events.clone(), health: self.health() }
    }

    fn health(&mut self) -> RecordHealth {
        let trouble = self.writer.as_ref().and_then(Writer::trouble);
        match &trouble {
            _ if trouble == self.trouble => {}
            Some(error) => tracing::error!(error, "saving the record is failing"),
            None => tracing::info!("saving the record recovered"),
        }
        self.trouble.clone_from(&trouble);
        RecordHealth { has_state_dir: self.has_state_dir(), trouble }
    }

    /// Gives the disk a moment for what has not been written yet.
    pub fn stop(mut self, now: Now) {
        self.note(Change::DaemonStopped, "replwatch stopped.", now);
        if let Some(writer) = &self.writer {
            let image = Image { log: self.log, facts: self.submitted.1, unix_millis: now.unix_millis };
            writer.submit(image, true);
            writer.wait_until_written(WAIT_FOR_DISK);
        }
    }
}
