//! ON CLUSTER tasks that some host has not finished.

use std::time::Duration;

use crate::base::failure::{Cause, Failure};
use crate::base::hash::hash;
use crate::base::parse::error_text::code;
use crate::collect::collector::{Collector, PACED};
use crate::collect::watch::Poll;
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::collector::CollectorId;
use crate::model::ddl::Tasks;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

/// The server reads each task, and lists its `active` and `finished` children.
const READS_PER_TASK: u64 = 3;

#[derive(Default)]
pub struct Ddl;

impl Collector for Ddl {
    type Output = Tasks;
    const ID: CollectorId = CollectorId::Ddl;
    const SAMPLED_TWICE: bool = false;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.slow_interval() * 2)
    }

    fn deadline(_: &Setup) -> Duration {
        PACED
    }

    fn trigger(snapshot: &Snapshot, _: &str) -> u64 {
        hash(snapshot.servers().filter(|server| server.session(DEFAULT_ENSEMBLE) == Some(true)).count())
    }

    /// The queue is shared, so one server is asked.
    async fn collect(&mut self, poll: Poll<'_>) -> Result<Tasks, Failure> {
        let snapshot = poll.watch.snapshot();
        let mut servers = poll.servers()?;
        servers.retain(|server| server.info.schema.has("distributed_ddl_queue", "host"));
        let session =
            |name: &str| snapshot.sessions.current(name).and_then(|all| all.get(DEFAULT_ENSEMBLE).copied());
        let Some(server) = servers.iter().find(|server| session(&server.name) == Some(true)) else {
            return without_a_session(&snapshot, servers.iter().map(|server| server.name.as_str()));
        };
        let sql = "SELECT minIf(entry, waits) AS oldest, uniqExactIf(entry, waits) AS unfinished, \
            maxIf(greatest(now() - query_create_time, 0), waits) AS age_seconds, \
            arraySort(groupUniqArrayIf(20)(address, waits)) AS waiting_hosts, \
            uniqExact(entry) AS total, count() AS host_rows FROM (SELECT entry, query_create_time, \
            ifNull(toString(status) IN ('Inactive', 'Active'), 0) AS waits, \
            concat(ifNull(host, ''), ':', toString(ifNull(port, 0))) AS address FROM system.distributed_ddl_queue)";
        let meter = poll.meter(DEFAULT_ENSEMBLE);
        meter.take(1).await;
        let tasks: Tasks = match server.client.row(sql).await {
            // Without a `distributed_ddl` section there is no queue.
            Err(failure) if failure.code == Some(code::NO_ELEMENTS_IN_CONFIG) => Tasks::default(),
            Err(failure) if failure.message.contains("No node") => Tasks::default(),
            tasks => tasks?,
        };
        // Somebody waits for `explain`, which reads the queue just once.
        if !poll.watch.is_asked_about_tables() {
            meter
                .owe(tasks.total.saturating_mul(READS_PER_TASK).saturating_add(tasks.host_rows).min(100_000));
        }
        Ok(tasks)
    }
}

/// There is no queue only if each server is known to have no ensemble. A failed poll does not show that.
fn without_a_session<'a>(
    snapshot: &Snapshot,
    mut servers: impl Iterator<Item = &'a str>,
) -> Result<Tasks, Failure> {
    let has_no_ensemble =
        |name: &str| snapshot.sessions.current(name).is_some_and(|all| !all.contains_key(DEFAULT_ENSEMBLE));
    match servers.all(has_no_ensemble) {
        true => Ok(Tasks::default()),
        false => Err(Failure::new(Cause::NoSession, "no server is known to have a session")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, World};

    #[test]
    fn a_failed_sessions_poll_is_not_an_empty_queue() {
        let is_empty = |fixture: Fixture| {
            without_a_session(&fixture.snapshot, ["ch1:8123", "ch2:8123"].into_iter()).is_ok()
        };
        assert!(!is_empty(Fixture::healthy().after(1, |world| world.fail("sessions", Cause::Timeout))));
        assert!(!is_empty(Fixture::healthy().after(1, World::lose_quorum)));

        let mut no_ensemble = Fixture::healthy();
        for reading in no_ensemble.snapshot.sessions.0.values_mut() {
            reading.record(no_ensemble.now, Duration::ZERO, Ok(Default::default()), None);
        }
        assert!(is_empty(no_ensemble));
    }
}
