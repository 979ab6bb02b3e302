//! Tables that failed to load. One of them fails every system table that lists tables, except the loader's own.

use std::time::Duration;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::base::parse::error_text::gist;
use crate::base::text::one_line;
use crate::collect::collector::{Collector, server_run};
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::loading::LoadFailure;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

const FAILED_JOBS: &str = "SELECT job, substring(ifNull(exception, ''), 1, 1000) AS error \
     FROM system.asynchronous_loader WHERE status = 'FAILED' ORDER BY job";

#[derive(Deserialize)]
struct Job {
    job: String,
    error: String,
}

#[derive(Deserialize)]
struct Database {
    name: String,
}

#[derive(Default)]
pub struct Loading;

impl Collector for Loading {
    type Output = Vec<LoadFailure>;
    const ID: CollectorId = CollectorId::Loading;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.slow_interval())
    }

    /// A table can fail long after the start, and `system.replicas` fails with it.
    fn trigger(snapshot: &Snapshot, target: &str) -> u64 {
        hash((
            server_run(snapshot, target),
            snapshot.replicas.failure(target).and_then(|failure| failure.code),
        ))
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        // A server without the loader does not start at all if a table fails.
        if !server.info.schema.has_table("asynchronous_loader") {
            return Ok(Vec::new());
        }
        let jobs: Vec<Job> = server.client.rows(FAILED_JOBS).await?;
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let databases: Vec<Database> = server.client.rows("SELECT name FROM system.databases").await?;
        Ok(jobs.iter().filter_map(|job| load_failure(job, &databases)).collect())
    }
}

/// A job names its table without quotes, and a database's name may have dots too.
fn load_failure(job: &Job, databases: &[Database]) -> Option<LoadFailure> {
    let name = job.job.strip_prefix("load table ").or_else(|| job.job.strip_prefix("startup table "))?;
    let splits = databases.iter().filter_map(|database| {
        Some((database.name.as_str(), name.strip_prefix(database.name.as_str())?.strip_prefix('.')?))
    });
    let (database, table) = splits.max_by_key(|(database, _)| database.len()).or(name.split_once('.'))?;
    let error = job.error.split_once("' failed: ").map_or(job.error.as_str(), |(_, inner)| inner);
    // The table's definition follows, and may have secrets.
    let error = error.split_once(": Cannot attach table").map_or(error, |(reason, _)| reason);
    Some(LoadFailure {
        database: database.to_owned(),
        table: table.to_owned(),
        error: one_line(&gist(error), 200),
    })
}

#[test]
fn a_job_gives_its_table_and_the_error_without_the_definition() {
    let error = "Code: 695. DB::Exception: Load job 'load table a.b.c.d' failed: Code: 231. DB::Exception: \
                 Suspiciously many: Cannot attach table `a.b`.`c.d` from query ATTACH TABLE";
    let job = |name: &str| Job { job: name.to_owned(), error: error.to_owned() };
    let databases = [Database { name: "a.b".to_owned() }];
    let failure = load_failure(&job("load table a.b.c.d"), &databases).unwrap();
    assert_eq!(
        [failure.database, failure.table, failure.error],
        ["a.b", "c.d", "Code: 231. Suspiciously many"]
    );
    assert!(load_failure(&job("startup ddl worker"), &databases).is_none());
}
