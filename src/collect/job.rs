//! A collector, whatever its output type: its targets, and one poll with its deadline, panic isolation and health.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use super::collector::Collector;
use super::watch::Watch;
use crate::base::clock::Now;
use crate::base::failure::{Cause, Failure, within};
use crate::model::collector::{CollectorId, Scope};
use crate::model::reading::Readings;
use crate::model::setup::{Mode, Setup};
use crate::model::snapshot::Snapshot;

/// A collector with its place in the snapshot, whatever its output type.
pub trait Job: Send {
    fn about(&self) -> About;
    fn fresh(&self) -> Box<dyn Job>;
    /// Gives each target a reading, and drops those of other targets. True if that changed anything.
    fn expect(&self, snapshot: &mut Snapshot, targets: &[String]) -> bool;
    /// Polls once and records the result.
    fn poll<'a>(&'a mut self, watch: &'a Watch, target: &'a str) -> BoxFuture<'a, Result<(), Cause>>;
}

#[derive(Clone, Copy)]
pub struct About {
    pub id: CollectorId,
    pub sampled_twice: bool,
    pub period: fn(&Setup, &str) -> Option<Duration>,
    pub trigger: fn(&Snapshot, &str) -> u64,
    pub is_costly: fn(&Snapshot, &str) -> bool,
}

impl About {
    pub fn targets(&self, setup: &Setup, snapshot: &Snapshot) -> Vec<String> {
        let mut targets = match self.id.scope() {
            Scope::Cluster => vec![setup.cluster.name.clone()],
            Scope::Address => snapshot.addresses().iter().map(|address| address.name.clone()).collect(),
            Scope::Server => snapshot.servers().map(|server| server.name().to_owned()).collect(),
            Scope::Ensemble => snapshot.ensembles(setup).into_iter().map(str::to_owned).collect(),
            Scope::Member => setup.members().map(|(_, member)| member.to_owned()).collect(),
            Scope::Store => setup.cluster.object_stores.iter().map(|store| store.name.clone()).collect(),
        };
        targets.retain(|target| (self.period)(setup, target).is_some());
        targets
    }
}

pub struct Runner<C: Collector> {
    collector: C,
    readings: fn(&mut Snapshot) -> &mut Readings<C::Output>,
}

impl<C: Collector> Runner<C> {
    pub fn boxed(readings: fn(&mut Snapshot) -> &mut Readings<C::Output>) -> Box<dyn Job> {
        Box::new(Self { collector: C::default(), readings })
    }
}

impl<C: Collector> Job for Runner<C> {
    fn about(&self) -> About {
        About {
            id: C::ID,
            sampled_twice: C::SAMPLED_TWICE,
            period: C::period,
            trigger: C::trigger,
            is_costly: C::is_costly,
        }
    }

    fn fresh(&self) -> Box<dyn Job> {
        Self::boxed(self.readings)
    }

    fn expect(&self, snapshot: &mut Snapshot, targets: &[String]) -> bool {
        let readings = &mut (self.readings)(snapshot).0;
        let before = readings.len();
        readings.retain(|target, _| targets.contains(target));
        let kept = readings.len();
        for target in targets {
            readings.entry(target.clone()).or_default();
        }
        before != kept || kept != readings.len()
    }

    fn poll<'a>(&'a mut self, watch: &'a Watch, target: &'a str) -> BoxFuture<'a, Result<(), Cause>> {
        Box::pin(async move {
            let started = Instant::now();
            let work =
                within(C::deadline(&watch.setup), self.collector.collect(watch.poll(C::ID.name(), target)));
            let result = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
                self.collector = C::default();
                Err(Failure::new(Cause::Panic, "the collector panicked; this is a bug in replwatch"))
            });
            let outcome = result.as_ref().map(drop).map_err(Failure::clone);
            let gap = result.as_ref().ok().and_then(C::gap);
            let mut was_failing = false;
            watch.snapshot.send_modify(|snapshot| {
                if let Some(reading) = (self.readings)(snapshot).0.get_mut(target) {
                    was_failing = reading.health.failure.is_some();
                    reading.record(Now::read(), started.elapsed(), result, gap);
                }
            });
            log_change(&watch.setup, C::ID.name(), target, was_failing, &outcome);
            outcome.map_err(|failure| failure.cause)
        })
    }
}

/// A failure is logged when it starts and when it ends. Commands print theirs as results instead.
fn log_change(
    setup: &Setup,
    collector: &str,
    target: &str,
    was_failing: bool,
    outcome: &Result<(), Failure>,
) {
    let cluster = setup.cluster.name.as_str();
    match outcome {
        _ if setup.mode != Mode::Daemon => {}
        Err(error) if !was_failing => {
            tracing::warn!(cluster, collector, target, cause = %error.cause, %error, "poll is failing");
        }
        Ok(()) if was_failing => tracing::info!(cluster, collector, target, "poll recovered"),
        _ => {}
    }
}

/// Brings the snapshot's targets up to date, and returns each job's.
pub fn expect_targets(watch: &Watch, jobs: &[Box<dyn Job>]) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    watch.snapshot.send_if_modified(|snapshot| {
        let mut changed = false;
        for job in jobs {
            let targets = job.about().targets(&watch.setup, snapshot);
            changed |= job.expect(snapshot, &targets);
            all.push(targets);
        }
        changed
    });
    all
}
