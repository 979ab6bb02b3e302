//! Runs collectors: a task for each collector and target, with its timer, jitter and back-off.
//! A task finishes one poll before it starts the next.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::job::{About, Job, Targets, expect_and_digest};
use super::registry::all_jobs;
use super::timetable::{Attempt, Timetable};
use super::watch::Watch;
use crate::base::failure::Cause;
use crate::base::hash::hash;
use crate::model::collector::{Scope, Stage};
use crate::model::snapshot::{HealthEntry, Snapshot};

/// Keeps one task running for each collector and target. Dropping the future ends them all.
pub async fn supervise(watch: Arc<Watch>) {
    let jobs = all_jobs();
    let mut changes = watch.snapshot.subscribe();
    let mut tasks = JoinSet::new();
    let mut running: HashMap<(usize, String), AbortHandle> = HashMap::new();
    let (mut served, mut last_discovery) = (None, None);
    loop {
        changes.mark_unchanged();
        let any_has_ended = std::iter::from_fn(|| tasks.try_join_next()).count() > 0;
        if any_has_ended || served != Some(hash(Targets::of(&watch.setup, &watch.snapshot.borrow()))) {
            let (targets, digest) = expect_and_digest(&watch, &jobs);
            let of_job =
                |(job, targets): (usize, Vec<String>)| targets.into_iter().map(move |target| (job, target));
            let wanted: Vec<_> = targets.into_iter().enumerate().flat_map(of_job).collect();
            let kept: HashSet<_> = wanted.iter().collect();
            running
                .extract_if(|key, task| task.is_finished() || !kept.contains(key))
                .for_each(|(_, task)| task.abort());
            for key in wanted {
                let start = |(job, target): &(usize, String)| {
                    tasks.spawn(run(watch.clone(), jobs[*job].fresh(), target.clone()))
                };
                running.entry(key).or_insert_with_key(start);
            }
            served = Some(digest);
        }
        // Discovery may leave a client for a seed, and an address may change under its name.
        let discovered_at = watch.snapshot.borrow().discovery.only().and_then(|reading| reading.health.at);
        if std::mem::replace(&mut last_discovery, discovered_at) != discovered_at {
            watch.forget_unwatched_servers();
        }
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
            let (started, catches_up) =
                (Instant::now(), about.catches_up && timetable.is_between_polls(next_tick));
            let poll = if catches_up { job.catch_up(&watch, &target) } else { job.poll(&watch, &target) };
            let shortfall =
                poll.await.err().or_else(|| gap_in_audit(&watch.snapshot.borrow(), &about, &target));
            // Otherwise a rolling restart would put off the regular poll for as long as it lasts.
            if !catches_up || shortfall.is_some() {
                let (ended, took) = (Instant::now(), started.elapsed());
                timetable.record(Attempt {
                    tick_at: next_tick,
                    ended,
                    took,
                    was_costly: is_costly,
                    shortfall,
                });
            }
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
    let own = snapshot.health_of(target).find(|entry| entry.collector == about.id)?;
    own.health.gap.as_ref().map(|gap| gap.cause)
}

/// A first poll waits for what it builds on. A server's own collectors wait for no other server.
fn awaits_earlier_stage(snapshot: &Snapshot, about: &About, target: &str) -> bool {
    let is_awaited =
        |entry: HealthEntry<'_>| entry.collector.stage() < about.id.stage() && entry.health.is_waiting();
    match about.id.scope() {
        Scope::Address | Scope::Server => snapshot.health_of(target).any(is_awaited),
        _ => snapshot.health().any(is_awaited),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::failure::Failure;
    use crate::collect::collector::Collector;
    use crate::collect::job::Runner;
    use crate::collect::watch::Poll;
    use crate::model::collector::CollectorId;
    use crate::model::setup::{Mode, Setup};
    use crate::model::topology::{Clusters, ShardRow};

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

    /// Triggered at every tick. It reports a shard for each regular poll so far.
    #[derive(Default)]
    struct Restless {
        regular_polls: u32,
    }

    impl Restless {
        fn count(&self) -> Clusters {
            let row = |number| ShardRow { cluster: "c".to_owned(), number, hosts: Vec::new(), is_own: true };
            Vec::from_iter((0..self.regular_polls).map(row)).into()
        }
    }

    impl Collector for Restless {
        type Output = Clusters;
        const ID: CollectorId = CollectorId::Topology;
        const CATCHES_UP: bool = true;

        fn period(setup: &Setup, _: &str) -> Option<Duration> {
            Some(setup.slow_interval())
        }

        fn trigger(_: &Snapshot, _: &str) -> u64 {
            hash(Instant::now())
        }

        async fn collect(&mut self, _: Poll<'_>) -> Result<Clusters, Failure> {
            self.regular_polls += 1;
            Ok(self.count())
        }

        async fn catch_up(&mut self, _: Poll<'_>) -> Result<Clusters, Failure> {
            Ok(self.count())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn endless_restarts_neither_put_off_the_regular_poll_nor_repeat_it() {
        let config = crate::config::from_urls(&[]).unwrap();
        let setup = Setup::new(&config, &config.clusters[0], Mode::Daemon);
        let watch = Arc::new(Watch::new(setup, Snapshot::default()));
        let job = Runner::<Restless>::boxed(|snapshot| &mut snapshot.topology);
        watch.snapshot.send_if_modified(|snapshot| job.expect(snapshot, &["x".to_owned()]));
        let polls = run(watch.clone(), job, "x".to_owned());
        tokio::time::timeout(watch.setup.slow_interval() * 5 / 2, polls).await.unwrap_err();
        assert_eq!(watch.snapshot().topology.current("x").unwrap().own_shards().count(), 3);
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
