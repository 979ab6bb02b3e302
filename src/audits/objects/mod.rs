//! Whether the objects behind active parts are in the bucket: a sample often, and all of them on request.
//!
//! A false "missing" is a false page, so an object counts only if the bucket twice answered without it, its
//! part was active and referred to it both before and after, and its disk is known to write to this bucket.

mod catalog;
mod confirm;
mod evidence;
mod ledger;
mod sample;
mod scan;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::catalog::Expected;
pub use self::sample::ObjectSample;
pub use self::scan::{DataScan, Orphans};
use crate::collectors::store_probe::store_named;
use crate::config::{S3, StoreKind};
use crate::failure::{Cause, Failure};
use crate::snapshot::Snapshot;
use crate::sources::store::{Bucket, Versioning};
use crate::watch::{Connection, Poll, Setup};

/// An active part on one server, some of whose objects are gone or have the wrong size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MissingPart {
    pub store: String,
    pub server: String,
    pub database: String,
    pub table: String,
    pub part: String,
    /// A lower bound if the sample found them.
    pub objects: u64,
    /// Those of `objects` that exist, with another size.
    pub wrong_size: u64,
    /// Whether the bucket has an older version of each. `None` if that was not checked.
    pub restorable: Option<bool>,
    /// One of the objects.
    pub example: Expected,
    /// The hash of the part's directory.
    id: u64,
}

/// Every part that is known to miss objects, once for each server that has it.
pub fn missing(snapshot: &Snapshot) -> Vec<&MissingPart> {
    let mut parts = BTreeMap::new();
    let sampled = snapshot.object_sample.each_current().flat_map(|(_, _, sample)| &sample.missing);
    // Once a sample has taken a scan's findings over, it has the later word on them.
    let scans = snapshot.data_scan.each_current().filter(|(store, _, scan)| {
        snapshot.object_sample.remembered(store).is_none_or(|sample| sample.follows_scan != Some(scan.at))
    });
    for it in sampled.chain(scans.flat_map(|(_, _, scan)| &scan.missing)) {
        parts.insert((&it.store, &it.database, &it.table, &it.part, &it.server), it);
    }
    parts.into_values().collect()
}

fn s3_named<'a>(setup: &'a Setup, store: &str) -> Option<&'a S3> {
    if let Some(StoreKind::S3(config)) = store_named(setup, store) { Some(config) } else { None }
}

/// What one run of either audit works with.
struct Audit<'a> {
    poll: Poll<'a>,
    config: &'a S3,
    bucket: Bucket,
    versioning: Option<Versioning>,
    /// Those that are up. Never empty.
    servers: Vec<Connection>,
}

impl<'a> Audit<'a> {
    /// Asks nothing of a store that has just failed its probe.
    async fn begin(poll: Poll<'a>) -> Result<Self, Failure> {
        let config = s3_named(poll.setup, poll.target);
        let config = config.ok_or_else(|| Failure::new(Cause::Other, "the store is not an S3 bucket"))?;
        let probe = poll.watch.snapshot().store_probe.current(poll.target).cloned();
        if let Some(failure) = probe.as_ref().and_then(|probe| probe.failure()) {
            return Err(failure.clone().context("objects are not checked"));
        }
        let servers = poll.servers().map_err(|failure| failure.context("objects are not checked"))?;
        let versioning = probe.and_then(|probe| probe.versioning().cloned());
        Ok(Self { poll, config, bucket: Bucket::new(config, poll.setup.timeout).await?, versioning, servers })
    }

    fn is_only_bucket(&self) -> bool {
        let stores = &self.poll.setup.cluster.object_stores;
        stores.iter().filter(|store| matches!(store.kind, StoreKind::S3(_))).count() == 1
    }

    /// A zero-length file need have no object, and another prefix is another store's business.
    fn should_hold(&self, object: &Expected) -> bool {
        object.size > 0 && !object.key.is_empty() && object.key.starts_with(&self.config.prefix)
    }
}
