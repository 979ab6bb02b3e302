//! ON CLUSTER tasks that some host has not finished.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Collector, PACED, Scope, Snapshot, Stage};
use crate::config::DEFAULT_ENSEMBLE;
use crate::failure::{Cause, Failure};
use crate::hash::hash;
use crate::parse::error_text::code;
use crate::sources::clickhouse::number;
use crate::watch::{Poll, Setup};

/// The server reads each task, and lists its `active` and `finished` children.
const READS_PER_TASK: u64 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tasks {
    /// The oldest unfinished task's name, if there is one. Its query is left out: it may hold a password.
    pub oldest: String,
    #[serde(deserialize_with = "number")]
    pub age_seconds: u64,
    pub waiting_hosts: Vec<String>,
    #[serde(deserialize_with = "number")]
    pub unfinished: u64,
    #[serde(deserialize_with = "number")]
    pub total: u64,
    #[serde(deserialize_with = "number")]
    pub host_rows: u64,
}

#[derive(Default)]
pub struct Ddl;

impl Collector for Ddl {
    type Output = Tasks;
    const SCOPE: Scope = Scope::Cluster;
    const STAGE: Stage = Stage::Znodes;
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
            let cut_off = servers.iter().any(|server| session(&server.name) == Some(false));
            return if cut_off {
                Err(Failure::new(Cause::NoSession, "no server has a session"))
            } else {
                Ok(Tasks::default())
            };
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
        meter.owe(tasks.total.saturating_mul(READS_PER_TASK).saturating_add(tasks.host_rows).min(100_000));
        Ok(tasks)
    }
}
