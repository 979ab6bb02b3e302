//! Runs collectors: a task for each collector and target, with its timer, jitter and back-off.
//! A task finishes one poll before it starts the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::job::{About, Job, expect_targets};
use super::registry::all_jobs;
use super::timetable::{Attempt, Timetable};
use super::watch::Watch;
use crate::base::failure::Cause;
use crate::model::collector::{Scope, Stage};
use crate::model::snapshot::Snapshot;

/// Keeps one task running for each collector and target. Dropping the future ends them all.
pub async fn supervise(watch: Arc<Watch>) {
    let jobs = all_jobs();
    let mut changes = watch.snapshot.subscribe();
    let mut tasks = JoinSet::new();
    let mut running: BTreeMap<(usize, String), AbortHandle> = BTreeMap::new();
    loop {
        changes.mark_unchanged();
        let targets = expect_targets(&watch, &jobs);
        running.retain(|(job, target), task| {
            let wanted = targets[*job].contains(target);
            if !wanted {
                task.abort();
            }
            wanted && !task.is_finished()
        });
        for (index, targets) in targets.into_iter().enumerate() {
            for target in targets {
                let start = |key: &(usize, String)| {
                    tasks.spawn(run(watch.clone(), jobs[index].fresh(), key.1.clone()))
                };
                running.entry((index, target)).or_insert_with_key(start);
            }
        }
        while tasks.try_join_next().is_some() {}
        watch.forget_servers_other_than(watch.snapshot().addresses());
        // Many polls end close together; one pass serves them all.
        tokio::time::sleep((watch.setup.interval / 10).min(Duration::from_millis(200))).await;
        let _ = changes.changed().await;
    }
}

async fn run(watch: Arc<Watch>, mut job: Box<dyn Job>, target: String) {
    let (about, interval) = (job.about(), watch.setup.interval);
    let Some(period) = (about.period)(&watch.setup, &target) else { return };
    while awaits_earlier_stage(&watch.snapshot.borrow(), &about, &target) {
        tokio::time::sleep(interval.min(Duration::from_millis(100))).await;
    }
    let tick = period.min(interval);
    // The second poll comes early by a random part of a tick, which spreads targets for good.
    let mut next_tick = Instant::now() - tick.mul_f64(fastrand::f64() / 2.0);
    let (mut timetable, mut trigger) = (Timetable::new(next_tick, tick, period), None);
    loop {
        let (now_trigger, is_costly) = {
            let snapshot = watch.snapshot.borrow();
            (Some((about.trigger)(&snapshot, &target)), (about.is_costly)(&snapshot, &target))
        };
        if timetable.is_due(next_tick, now_trigger != trigger, is_costly) {
            trigger = now_trigger;
            let started = Instant::now();
            let failure = job.poll(&watch, &target).await.err();
            let shortfall = failure.or_else(|| gap_in_audit(&watch.snapshot.borrow(), &about, &target));
            let (ended, took) = (Instant::now(), started.elapsed());
            timetable.record(Attempt { tick_at: next_tick, ended, took, was_costly: is_costly, shortfall });
        }
        // A poll that overran is followed by a rest, not by another at once.
        next_tick = (next_tick + tick).max(Instant::now() + tick / 10);
        tokio::time::sleep_until(next_tick).await;
    }
}

/// An audit's period is long enough for a gap to page, so a gap is tried again like a failure.
fn gap_in_audit(snapshot: &Snapshot, about: &About, target: &str) -> Option<Cause> {
    if about.id.stage() != Stage::Audit {
        return None;
    }
    let own = snapshot.health().find(|entry| entry.collector == about.id && entry.target == target)?;
    own.health.gap.as_ref().map(|gap| gap.cause)
}

/// A first poll waits for what it builds on. A server's own collectors wait for no other server.
fn awaits_earlier_stage(snapshot: &Snapshot, about: &About, target: &str) -> bool {
    let per_server = matches!(about.id.scope(), Scope::Address | Scope::Server);
    snapshot.health().any(|entry| {
        entry.collector.stage() < about.id.stage()
            && entry.health.is_waiting()
            && (!per_server || entry.target == target)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::failure::Failure;
    use crate::collect::collector::Collector;
    use crate::collect::job::Runner;
    use crate::collect::watch::Poll;
    use crate::model::collector::CollectorId;
    use crate::model::server::Clusters;
    use crate::model::setup::{Mode, Setup};

    #[derive(Default)]
    struct Faulty<const PANICS: bool>;

    impl<const PANICS: bool> Collector for Faulty<PANICS> {
        type Output = Clusters;
        const ID: CollectorId = CollectorId::Topology;

        async fn collect(&mut self, _: Poll<'_>) -> Result<Clusters, Failure> {
            assert!(!PANICS, "a bug");
            std::future::pending().await
        }
    }

    async fn recorded_cause<const PANICS: bool>() -> Cause {
        let config = crate::config::from_urls(&[]).unwrap();
        let watch = Watch::new(Setup::new(&config, &config.clusters[0], Mode::Daemon), Snapshot::default());
        let mut job = Runner::<Faulty<PANICS>>::boxed(|snapshot| &mut snapshot.topology);
        watch.snapshot.send_if_modified(|snapshot| job.expect(snapshot, &["x".to_owned()]));
        job.poll(&watch, "x").await.unwrap_err();
        watch.snapshot().topology.failure("x").unwrap().cause
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_a_hang_is_a_failed_poll_and_no_more() {
        assert_eq!(recorded_cause::<true>().await, Cause::Panic);
        assert_eq!(recorded_cause::<false>().await, Cause::Timeout);
    }

    #[test]
    fn a_gap_in_an_audit_is_a_shortfall() {
        let (mut snapshot, jobs) = (Snapshot::default(), all_jobs());
        let gap = Some(Failure::new(Cause::Throttled, "out of memory"));
        snapshot.locks.0.entry("x".to_owned()).or_default().health.gap.clone_from(&gap);
        snapshot.server.0.entry("x".to_owned()).or_default().health.gap = gap;
        let with_gap = jobs.iter().map(|job| job.about());
        let with_gap = with_gap.filter(|about| gap_in_audit(&snapshot, about, "x").is_some());
        assert_eq!(with_gap.map(|about| about.id).collect::<Vec<_>>(), [CollectorId::Locks]);
    }
}
