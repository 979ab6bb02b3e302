//! Runs collectors: a task for each collector and target, with its timer, jitter and back-off.
//! A task finishes one poll before it starts the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::job::{About, Job, expect_targets};
use super::registry::all_jobs;
use super::watch::Watch;
use crate::base::failure::Cause;
use crate::model::collector::Scope;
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
    let (mut due, mut trigger, mut failures) = (Instant::now(), None, 0);
    // The second poll comes early by a random part of a tick, which spreads targets for good.
    let mut next_tick = Instant::now() - tick.mul_f64(fastrand::f64() / 2.0);
    loop {
        let now_trigger = Some((about.trigger)(&watch.snapshot.borrow(), &target));
        if now_trigger != trigger || next_tick >= due {
            trigger = now_trigger;
            let outcome = job.poll(&watch, &target).await;
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            due = next_tick
                + outcome.map_or_else(|cause| retry_after(cause, failures, tick, period), |()| period);
        }
        // A poll that overran is followed by a rest, not by another at once.
        next_tick = (next_tick + tick).max(Instant::now() + tick / 10);
        tokio::time::sleep_until(next_tick).await;
    }
}

/// A target that struggles is asked less often. One that refuses connections is spared nothing by that.
fn retry_after(cause: Cause, failures: u32, tick: Duration, period: Duration) -> Duration {
    let struggling = matches!(cause, Cause::Timeout | Cause::Throttled | Cause::Limit | Cause::Panic);
    let longest = if struggling { period.max(tick * 4) } else { period };
    tick.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(longest)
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
    fn only_a_struggling_target_is_asked_less_often() {
        let second = Duration::from_secs(1);
        let waits =
            |cause, period| [1, 2, 3, 40].map(|n| retry_after(cause, n, second, second * period).as_secs());
        assert_eq!(waits(Cause::Timeout, 1), [1, 2, 4, 4]);
        assert_eq!(waits(Cause::Unreachable, 1), [1, 1, 1, 1]);
        assert_eq!(waits(Cause::Unreachable, 60), [1, 2, 4, 60]);
    }
}
