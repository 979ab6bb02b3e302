//! Whether the daemon itself can use an object store.
//!
//! A probe that fails is a poll that succeeds and says so: its error counts must not be withdrawn.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Collector, Scope, Stage};
use crate::config::{self, StoreKind};
use crate::failure::{Cause, Failure};
use crate::sources::store::write_probe::{self, Consistency};
use crate::sources::store::{Bucket, Hdfs, NameNodeHealth, Versioning};
use crate::watch::{Poll, Setup};

/// The causes that alerts and metrics name.
pub const CAUSES: [Cause; 5] =
    [Cause::Denied, Cause::NotFound, Cause::Timeout, Cause::Unreachable, Cause::Throttled];
/// How many probes `Probe::recent` keeps.
const RECENT: usize = 20;

/// Whatever else goes wrong, TLS or a reply that is not the store's, the store was not reached.
pub fn public_cause(failure: &Failure) -> Cause {
    if CAUSES.contains(&failure.cause) { failure.cause } else { Cause::Unreachable }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub outcome: Result<Reached, Failure>,
    /// Of the first read alone.
    pub took: Duration,
    /// Since the watch began.
    pub errors: BTreeMap<Cause, u64>,
    /// How long the latest probes took, oldest first. `None` for one that failed.
    pub recent: VecDeque<Option<Duration>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reached {
    S3 { versioning: Versioning, write: Option<Result<Consistency, Failure>> },
    Hdfs { namenode: String, health: Result<NameNodeHealth, Failure> },
}

impl Probe {
    /// Why the store could not be read.
    pub fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref().err()
    }

    pub fn versioning(&self) -> Option<&Versioning> {
        if let Ok(Reached::S3 { versioning, .. }) = &self.outcome { Some(versioning) } else { None }
    }

    pub fn write(&self) -> Option<&Result<Consistency, Failure>> {
        if let Ok(Reached::S3 { write, .. }) = &self.outcome { write.as_ref() } else { None }
    }

    pub fn hdfs_health(&self) -> Option<&NameNodeHealth> {
        if let Ok(Reached::Hdfs { health, .. }) = &self.outcome { health.as_ref().ok() } else { None }
    }
}

pub fn store_named<'a>(setup: &'a Setup, name: &str) -> Option<&'a StoreKind> {
    setup.cluster.object_stores.iter().find(|store| store.name == name).map(|store| &store.kind)
}

#[derive(Default)]
pub struct StoreProbe {
    bucket: Option<Bucket>,
    hdfs: Option<Hdfs>,
    versioning: Option<(Instant, Versioning)>,
    errors: BTreeMap<Cause, u64>,
    recent: VecDeque<Option<Duration>>,
}

impl Collector for StoreProbe {
    type Output = Probe;
    const SCOPE: Scope = Scope::Store;
    const STAGE: Stage = Stage::Reach;

    /// Room for every request of the write probe, which must get to its delete.
    fn deadline(setup: &Setup) -> Duration {
        setup.timeout * 16
    }

    fn gap(probe: &Probe) -> Option<Failure> {
        match &probe.outcome {
            Err(failure) | Ok(Reached::Hdfs { health: Err(failure), .. }) => Some(failure.clone()),
            Ok(_) => None,
        }
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Probe, Failure> {
        let (took, outcome) = match store_named(poll.setup, poll.target) {
            Some(StoreKind::S3(config)) => self.probe_s3(config, poll.setup).await?,
            Some(StoreKind::Hdfs(config)) => self.probe_hdfs(config, poll.setup).await?,
            None => return Err(Failure::new(Cause::Other, "the store is no longer configured")),
        };
        let failure = match &outcome {
            Err(failure) | Ok(Reached::S3 { write: Some(Err(failure)), .. }) => Some(failure),
            Ok(_) => None,
        };
        if let Some(failure) = failure {
            *self.errors.entry(public_cause(failure)).or_default() += 1;
        }
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(failure.is_none().then_some(took));
        Ok(Probe { outcome, took, errors: self.errors.clone(), recent: self.recent.clone() })
    }
}

type Timed = (Duration, Result<Reached, Failure>);

impl StoreProbe {
    async fn probe_s3(&mut self, config: &config::S3, setup: &Setup) -> Result<Timed, Failure> {
        let bucket = match self.bucket.clone() {
            Some(bucket) => bucket,
            None => Bucket::new(config, setup.timeout).await?,
        };
        self.bucket = Some(bucket.clone());
        let started = Instant::now();
        let reached = bucket.reach(&config.prefix).await;
        let took = started.elapsed();
        if let Err(failure) = reached {
            return Ok((took, Err(failure)));
        }
        let versioning = self.read_versioning(&bucket, setup.slow_interval()).await;
        let write = match &config.write_probe_prefix {
            Some(prefix) => Some(write_probe::run(&bucket, prefix).await),
            None => None,
        };
        Ok((took, Ok(Reached::S3 { versioning, write })))
    }

    async fn read_versioning(&mut self, bucket: &Bucket, keeps_for: Duration) -> Versioning {
        if let Some((_, known)) = self.versioning.as_ref().filter(|(at, _)| at.elapsed() < keeps_for) {
            return known.clone();
        }
        match bucket.versioning().await {
            Ok(versioning) => self.versioning.insert((Instant::now(), versioning)).1.clone(),
            Err(failure) => Versioning::NotChecked(failure.message),
        }
    }

    async fn probe_hdfs(&mut self, config: &config::Hdfs, setup: &Setup) -> Result<Timed, Failure> {
        let hdfs = self.hdfs.take().map_or_else(|| Hdfs::new(config, setup.timeout), Ok)?;
        let hdfs = &*self.hdfs.insert(hdfs);
        let started = Instant::now();
        let active = hdfs.active_namenode().await;
        let took = started.elapsed();
        let outcome = match active {
            Ok(namenode) => {
                Ok(Reached::Hdfs { namenode: namenode.label(), health: hdfs.health(&namenode).await })
            }
            Err(failure) => Err(failure),
        };
        Ok((took, outcome))
    }
}
