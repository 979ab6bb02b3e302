//! Compares every server's references with the whole bucket.
//!
//! The servers are read before and after the listing. An object that both readings refer to existed all along,
//! so the listing must have it; one that neither refers to was not merely written or deleted meanwhile.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::catalog::{Catalog, Reference};
use super::confirm::{Damage, Suspects};
use super::disk_match::DiskMatch;
use super::object_index::{Listed, ObjectIndex};
use super::{Audit, can_begin, s3_named};
use crate::base::clock::Moment;
use crate::base::failure::Failure;
use crate::base::text;
use crate::collect::collector::{Collector, PACED};
use crate::collect::watch::{Connection, Poll};
use crate::model::collector::CollectorId;
use crate::model::objects::{BucketScan, Orphans};
use crate::model::replica::ReplicaStatus;
use crate::model::setup::{Mode, Setup};
use crate::model::snapshot::Snapshot;
use crate::model::view::View;
use crate::sources::store::Object;

/// Damaged parts on one disk that are followed up.
const MAX_DAMAGED_PARTS: usize = 5000;

#[derive(Default)]
pub struct DataScan;

impl Collector for DataScan {
    type Output = BucketScan;
    const ID: CollectorId = CollectorId::DataScan;
    const SAMPLED_TWICE: bool = false;

    fn period(setup: &Setup, store: &str) -> Option<Duration> {
        let config = s3_named(setup, store)?;
        match setup.mode {
            Mode::Daemon => config.data_scan_interval,
            Mode::Command { deep } => deep.then_some(setup.interval),
        }
    }

    fn is_costly(snapshot: &Snapshot, store: &str) -> bool {
        can_begin(snapshot, store)
    }

    fn deadline(_: &Setup) -> Duration {
        PACED
    }

    fn gap(scan: &BucketScan) -> Option<Failure> {
        scan.gap.clone()
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<BucketScan, Failure> {
        let audit = Audit::begin(poll).await?;
        let (mut index, mut scan, mut catalogs) = (ObjectIndex::default(), BucketScan::default(), Vec::new());
        let gap_on =
            |server: &Connection, failure: Failure| failure.context(&format!("objects of {}", server.name));
        for server in &audit.servers {
            match first_reading(&audit, server, &mut index).await {
                Ok(catalog) => catalogs.push(catalog),
                Err(failure) => scan.gap = Some(gap_on(server, failure)),
            }
            index.sort();
        }
        if let Some(failure) = scan.gap.as_ref().filter(|_| catalogs.is_empty()) {
            return Err(failure.clone());
        }
        let listed = list_bucket(&audit, &mut index).await?;
        index.sort();
        let mut read = Vec::new();
        for catalog in &catalogs {
            match second_reading(&audit, catalog, listed == 0, &mut index, &mut scan).await {
                Ok(()) => read.push(catalog.server.name.clone()),
                Err(failure) => scan.gap = Some(gap_on(catalog.server, failure)),
            }
        }

        let snapshot = poll.watch.snapshot();
        let view = poll.watch.view(&snapshot);
        scan.gap = scan.gap.take().or(scan.coverage.gap(audit.is_only_bucket()));
        let lists_all = catalogs.iter().all(|catalog| catalog.unlisted_disks() == 0);
        if scan.gap.is_none() && lists_all && every_owner_is_among(&read, &view) {
            let (objects, bytes) = index.orphans();
            let sees_frozen_parts = view.servers.iter().all(|server| {
                server
                    .settings()
                    .is_some_and(|settings| settings.sees_frozen_parts || settings.remote_disks.is_empty())
            });
            scan.orphans =
                Some(Orphans { objects, bytes, older_than: audit.config.orphan_age, sees_frozen_parts });
        }
        scan.at = Moment::now();
        Ok(scan)
    }
}

fn every_owner_is_among(read: &[String], view: &View<'_>) -> bool {
    let mut replicas = view.tables.iter().flat_map(|table| &table.replicas);
    view.servers.iter().all(|server| read.iter().any(|name| name == server.name()))
        && view.lists_every_table()
        && view.unread_shards().is_empty()
        && replicas.all(|replica| replica.status != ReplicaStatus::Unknown)
}

fn show_progress(audit: &Audit<'_>, doing: &str, objects: u64) {
    if objects.is_multiple_of(1000) {
        let message = format!("{}: {doing}, {}", audit.poll.target, text::count(objects, "object"));
        audit.poll.watch.progress.set_message(text::printable(&message));
    }
}

async fn first_reading<'a>(
    audit: &Audit<'_>,
    server: &'a Connection,
    index: &mut ObjectIndex,
) -> Result<Catalog<'a>, Failure> {
    let catalog = Catalog::read(server).await?;
    let (doing, mut count) = (format!("reading {}", server.name), 0);
    let visit = |reference: Reference| {
        show_progress(audit, &doing, count);
        count += 1;
        if reference.key().starts_with(&audit.config.prefix) { index.refer(reference.key()) } else { Ok(()) }
    };
    catalog.references(visit).await?;
    Ok(catalog)
}

/// Returns how many objects the prefix holds.
async fn list_bucket(audit: &Audit<'_>, index: &mut ObjectIndex) -> Result<u64, Failure> {
    let is_old = {
        let snapshot = audit.poll.watch.snapshot();
        let (epoch_age, orphan_age) = (audit.poll.watch.view(&snapshot).age_of(0), audit.config.orphan_age);
        let cutoff = i64::try_from(epoch_age.saturating_sub(orphan_age).as_millis()).unwrap_or(0);
        // A key that ends with a slash is a console's folder marker.
        move |object: &Object| {
            object.modified_unix_millis.is_some_and(|at| at < cutoff) && !object.key.ends_with('/')
        }
    };
    let (mut listing, mut count) = (audit.bucket.list(&audit.config.prefix), 0);
    while let Some(page) = listing.next_page().await? {
        for object in page {
            show_progress(audit, "listing the bucket", count);
            count += 1;
            index.list(&object.key, object.size, is_old(&object))?;
        }
    }
    Ok(count)
}

async fn second_reading(
    audit: &Audit<'_>,
    catalog: &Catalog<'_>,
    prefix_is_empty: bool,
    index: &mut ObjectIndex,
    scan: &mut BucketScan,
) -> Result<(), Failure> {
    let (tables, mut active) = (&audit.poll.setup.cluster.tables, HashSet::<u64>::new());
    catalog
        .active_parts(|part| active.extend(tables.allows(&part.database, &part.table).then(|| part.id())))
        .await?;

    let mut disk_match = DiskMatch::new(audit, catalog, prefix_is_empty);
    let mut suspects = SuspectsByDisk::default();
    let (doing, mut count) = (format!("comparing {}", catalog.server.name), 0);
    let visit = |reference: Reference| {
        show_progress(audit, &doing, count);
        count += 1;
        let (listed, object) = (index.refer_again(reference.key()), reference.expected());
        let size = if let Listed::Size(size) = listed { Some(size) } else { None };
        if size.is_some() {
            disk_match.prove(&reference.disk);
        }
        let Some(part) = reference.part(|id| active.contains(&id)) else { return Ok(()) };
        let should_hold = audit.should_hold(&object);
        if should_hold && listed == Listed::TooNew {
            return Ok(());
        }
        disk_match.note_use(&reference.disk, should_hold);
        if should_hold && size != Some(object.size) {
            let (of_disk, overflowed) = suspects.entry(reference.disk.clone()).or_default();
            if of_disk.len() < MAX_DAMAGED_PARTS || of_disk.contains_key(&part) {
                of_disk.entry(part).or_insert_with(|| Damage::on(&reference.disk)).add(object, size);
            } else {
                *overflowed = true;
            }
        }
        Ok(())
    };
    catalog.references(visit).await?;

    for (disk, (of_disk, overflowed)) in suspects {
        if disk_match.proven.contains(&disk) {
            scan.missing.extend(audit.confirm(catalog, of_disk).await?);
            if overflowed {
                scan.gap = Some(Failure::limit("parts with missing objects on one disk", MAX_DAMAGED_PARTS));
            }
        }
    }
    scan.coverage.add(catalog, &disk_match);
    Ok(())
}

/// With whether any were left out. Kept apart, so that a disk of another bucket crowds out no real finding.
type SuspectsByDisk = BTreeMap<String, (Suspects, bool)>;
