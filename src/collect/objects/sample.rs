//! Looks up a bounded sample of the objects behind active parts: the newest parts, the next few in rotation,
//! and those found damaged before, so that an alert ends only when its part is repaired or gone.
//! Each sample also takes the `search` of damaged tables a step further.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::catalog::{Catalog, Part};
use super::confirm::{Damage, Suspects};
use super::disk_match::DiskMatch;
use super::search::{self, Search};
use super::{Audit, can_begin, s3_named};
use crate::base::clock::Moment;
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::collect::collector::{Collector, PACED};
use crate::collect::watch::{Connection, Poll};
use crate::model::collector::CollectorId;
use crate::model::objects::{Expected, MissingPart, Sample, TableName};
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

/// On each server.
const NEWEST_PARTS: usize = 2;
/// Shared among the servers, though each gets two.
const ROTATING_PARTS: usize = 24;
const OBJECTS_PER_PART: usize = 16;
/// Damaged parts of one server that are looked up again in one run. The others wait their turn.
const RECHECKED_PARTS: usize = 32;
/// Keys from the bucket that are sought among a server's files, as evidence of which disk is the bucket's.
const WITNESSES: i32 = 50;

#[derive(Default)]
pub struct ObjectSample {
    servers: HashMap<String, Progress>,
    searches_cut_short: u64,
}

/// Kept until the server restarts, when its disks may point elsewhere.
struct Progress {
    started_unix: i64,
    cursor: u64,
    proven: BTreeSet<String>,
    /// The parts that the search has gone through.
    examined: HashSet<u64>,
}

impl Collector for ObjectSample {
    type Output = Sample;
    const ID: CollectorId = CollectorId::ObjectSample;
    const SAMPLED_TWICE: bool = false;

    fn period(setup: &Setup, store: &str) -> Option<Duration> {
        s3_named(setup, store).map(|_| setup.cluster.zero_copy.interval)
    }

    /// A search begins as soon as an alert is adopted, and goes on without waiting for the period.
    fn trigger(snapshot: &Snapshot, store: &str) -> u64 {
        let leads = search::leads(snapshot, store);
        let servers_up = if leads.is_empty() { 0 } else { snapshot.server.each_current().count() };
        let cut_short =
            snapshot.object_sample.remembered(store).map_or(0, |sample| sample.searches_cut_short);
        hash((leads, servers_up, cut_short))
    }

    fn is_costly(snapshot: &Snapshot, store: &str) -> bool {
        can_begin(snapshot, store)
    }

    fn deadline(_: &Setup) -> Duration {
        PACED
    }

    fn gap(sample: &Sample) -> Option<Failure> {
        sample.gap.clone()
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Sample, Failure> {
        let audit = Audit::begin(poll).await?;
        let (earlier, follows_scan) = earlier_findings(&poll.watch.snapshot(), poll.target);
        let witnesses = audit.bucket.first(&audit.config.prefix, WITNESSES).await?;
        let witnesses: Vec<String> = witnesses.into_iter().map(|object| object.key).collect();
        let (mut sample, mut read) =
            (Sample { follows_scan, prefix_is_empty: witnesses.is_empty(), ..Sample::default() }, Vec::new());
        sample.searched = search::tables_to_search(&poll.watch.snapshot(), poll.target, &earlier);
        let mut before = std::mem::take(&mut self.servers);
        for server in &audit.servers {
            let started_unix = server.info.started_unix;
            let fresh = || Progress {
                started_unix,
                cursor: fastrand::u64(..),
                proven: BTreeSet::new(),
                examined: HashSet::new(),
            };
            let progress =
                before.remove(&server.name).filter(|earlier_run| earlier_run.started_unix == started_unix);
            let progress = self.servers.entry(server.name.clone()).or_insert(progress.unwrap_or_else(fresh));
            let own: Vec<_> =
                earlier.iter().filter(|finding| finding.server == server.name).cloned().collect();
            match sample_server(&audit, server, &witnesses, own, progress, &mut sample).await {
                Ok(()) => read.push(server.name.clone()),
                Err(failure) => sample.gap = Some(failure.context(&format!("objects of {}", server.name))),
            }
        }
        if let Some(failure) = sample.gap.as_ref().filter(|_| read.is_empty()) {
            return Err(failure.clone());
        }
        // A finding on a server that was not read stands until it is.
        let snapshot = poll.watch.snapshot();
        let is_watched = |name: &str| snapshot.servers().any(|server| server.name() == name);
        sample.missing.extend(
            earlier
                .into_iter()
                .filter(|finding| !read.contains(&finding.server) && is_watched(&finding.server)),
        );
        // Where no disk is matched, a wiped bucket looks like another disk's, and clears nothing.
        let matches_no_disk = sample.coverage.checked == 0 && sample.coverage.unmatched > 0;
        if matches_no_disk {
            self.servers.values_mut().for_each(|progress| progress.examined.clear());
        } else {
            self.searches_cut_short += sample.searches_cut_short.min(1);
        }
        sample.searches_cut_short = self.searches_cut_short;
        if matches_no_disk || snapshot.servers().any(|server| read.iter().all(|name| name != server.name())) {
            sample.being_searched.append(&mut sample.searched);
        }
        sample.searched = &sample.searched - &sample.being_searched;
        sample.gap = sample.gap.take().or(sample.coverage.gap(audit.is_only_bucket()));
        Ok(sample)
    }
}

/// The last sample's findings, and those of a data scan that has ended since.
fn earlier_findings(snapshot: &Snapshot, store: &str) -> (Vec<MissingPart>, Option<Moment>) {
    let (sample, scan) = (snapshot.object_sample.remembered(store), snapshot.data_scan.remembered(store));
    let new_scan = scan.filter(|scan| sample.is_none_or(|sample| sample.follows_scan != Some(scan.at)));
    let scanned = new_scan.into_iter().flat_map(|scan| &scan.missing);
    let all = scanned.chain(sample.into_iter().flat_map(|sample| &sample.missing));
    let mut seen = HashSet::new();
    (
        all.filter(|finding| seen.insert((finding.server.clone(), finding.id))).cloned().collect(),
        scan.map(|scan| scan.at),
    )
}

/// Changes `sample` only if it succeeds. Until every server is read, `sample.searched` has all the tables to search.
async fn sample_server(
    audit: &Audit<'_>,
    server: &Connection,
    witnesses: &[String],
    earlier: Vec<MissingPart>,
    progress: &mut Progress,
    sample: &mut Sample,
) -> Result<(), Failure> {
    let catalog = Catalog::read(server).await?;
    let mut detached = BTreeSet::<TableName>::new();
    if !sample.searched.is_empty() {
        detached = &catalog.detached_tables().await? & &sample.searched;
        // A table that is not loaded yet lists no parts either.
        let snapshot = audit.poll.watch.snapshot();
        if let Some(settings) = snapshot.settings.remembered(&server.name) {
            let is_unloaded = |name: &&TableName| settings.unloaded.get(&name.0, &name.1).is_some();
            detached.extend(sample.searched.iter().filter(is_unloaded).cloned());
        }
    }
    let (out_of_sight, earlier): (Vec<_>, Vec<_>) = earlier
        .into_iter()
        .partition(|finding| detached.contains(&(finding.database.clone(), finding.table.clone())));
    let mut search = Search::new(&sample.searched, &progress.examined);
    let (mut parts, mut due) =
        choose_parts(audit, &catalog, earlier, &mut progress.cursor, &mut search).await?;
    let picked: HashSet<u64> = parts.iter().map(Part::id).collect();
    parts.extend(search.chosen.iter().cloned());
    let mut missing = due.split_off(due.len().min(RECHECKED_PARTS));
    missing.extend(out_of_sight);

    let mut disk_match = DiskMatch::new(audit, &catalog, witnesses.is_empty());
    disk_match.proven.clone_from(&progress.proven);
    let ids: HashSet<u64> = parts.iter().map(Part::id).collect();
    let mut files: HashMap<u64, (String, Vec<Expected>)> = HashMap::new();
    let references = catalog.references_of(&parts, witnesses, |reference| {
        let object = reference.expected();
        if witnesses.contains(&object.key) {
            disk_match.prove(&reference.disk);
        }
        let Some(id) = reference.part(|id| ids.contains(&id)) else { return };
        disk_match.note_use(&reference.disk, audit.should_hold(&object));
        if audit.should_hold(&object) {
            files.entry(id).or_insert_with(|| (reference.disk, Vec::new())).1.push(object);
        }
    });
    references.await?;

    let (mut suspects, mut looked_up) = (Suspects::new(), 0);
    for (id, (disk, mut objects)) in files {
        if let Some(known) = due.iter().find(|known| known.id == id) {
            disk_match.prove(&disk);
            looked_up += 1;
            if is_unchanged(audit, known, &objects).await? {
                missing.push(known.clone());
                continue;
            }
            // Something was repaired. The part is cleared only if all of it was.
        } else if !search.takes_whole(id, objects.len()) {
            if !picked.contains(&id) {
                continue;
            }
            fastrand::shuffle(&mut objects);
            objects.truncate(OBJECTS_PER_PART);
        }
        looked_up += objects.len() as u64;
        let sizes = audit.sizes(&objects).await?;
        for (object, size) in objects.into_iter().zip(sizes) {
            if size.is_some() {
                disk_match.prove(&disk);
            }
            if size != Some(object.size) {
                suspects.entry(id).or_insert_with(|| Damage::on(&disk)).add(object, size);
            }
        }
    }
    suspects.retain(|_, damage| disk_match.proven.contains(&damage.disk));
    let mut unconfirmed: HashSet<u64> = suspects.keys().copied().collect();
    missing.extend(audit.confirm(&catalog, suspects).await?);
    for finding in &missing {
        unconfirmed.remove(&finding.id);
    }
    let searched = search.finish(&unconfirmed);

    sample.being_searched.extend(searched.unfinished.into_iter().chain(detached));
    sample.searches_cut_short += u64::from(searched.was_cut_short);
    progress.examined = searched.examined;
    sample.sampled_objects += looked_up;
    sample.coverage.add(&catalog, &disk_match);
    sample.missing.extend(missing);
    progress.proven = disk_match.proven;
    Ok(())
}

async fn is_unchanged(audit: &Audit<'_>, known: &MissingPart, objects: &[Expected]) -> Result<bool, Failure> {
    let example = &known.example;
    Ok(objects.contains(example) && audit.bucket.size_of(&example.key).await? != Some(example.size))
}

/// The parts to look at, and the earlier findings whose parts are still active.
async fn choose_parts(
    audit: &Audit<'_>,
    catalog: &Catalog<'_>,
    mut earlier: Vec<MissingPart>,
    cursor: &mut u64,
    search: &mut Search<'_>,
) -> Result<(Vec<Part>, Vec<MissingPart>), Failure> {
    let mut damaged: HashMap<u64, Option<Part>> = earlier.iter().map(|finding| (finding.id, None)).collect();
    let mut picker = Picker::new(*cursor, (ROTATING_PARTS / audit.servers.len()).max(2));
    let tables = &audit.poll.setup.cluster.tables;
    let listing = catalog.active_parts(|part| {
        if tables.allows(&part.database, &part.table)
            && audit.poll.watch.is_in_focus(&part.database, &part.table)
        {
            match damaged.get_mut(&part.id()) {
                Some(slot) => *slot = Some(part),
                None => {
                    picker.offer(&part);
                    search.offer(&part);
                }
            }
        }
    });
    listing.await?;
    earlier.retain(|finding| damaged.get(&finding.id).is_some_and(Option::is_some));
    let mut parts = picker.finish(cursor);
    parts.extend(
        earlier.iter().take(RECHECKED_PARTS).filter_map(|finding| damaged.remove(&finding.id).flatten()),
    );
    Ok((parts, earlier))
}

/// Picks from a stream of parts without holding it. The rotation runs through their ids, which are hashes.
struct Picker {
    cursor: u64,
    rotating_count: usize,
    newest: Vec<(u64, Part)>,
    rotating: Vec<(u64, Part)>,
}

impl Picker {
    fn new(cursor: u64, rotating_count: usize) -> Self {
        Self { cursor, rotating_count, newest: Vec::new(), rotating: Vec::new() }
    }

    fn offer(&mut self, part: &Part) {
        keep_lowest(&mut self.newest, NEWEST_PARTS, u64::MAX - part.modified, part);
        keep_lowest(&mut self.rotating, self.rotating_count, part.id().wrapping_sub(self.cursor), part);
    }

    fn finish(self, cursor: &mut u64) -> Vec<Part> {
        if let Some((_, last)) = self.rotating.last() {
            *cursor = last.id().wrapping_add(1);
        }
        self.newest.into_iter().chain(self.rotating).map(|(_, part)| part).collect()
    }
}

fn keep_lowest(kept: &mut Vec<(u64, Part)>, count: usize, rank: u64, part: &Part) {
    let place = kept.partition_point(|(other, _)| *other <= rank);
    if place < count {
        kept.insert(place, (rank, part.clone()));
        kept.truncate(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_round_has_the_newest_parts_and_the_rounds_cover_all() {
        let part = |modified: u64| Part {
            database: "d".to_owned(),
            table: "t".to_owned(),
            name: format!("all_{modified}_{modified}_0"),
            directory: format!("/s3/{modified}/"),
            modified,
        };
        let (mut cursor, mut seen) = (u64::MAX / 2, BTreeSet::new());
        for _ in 0..10 {
            let mut picker = Picker::new(cursor, 10);
            (0..100).for_each(|modified| picker.offer(&part(modified)));
            let picked: Vec<u64> = picker.finish(&mut cursor).iter().map(|part| part.modified).collect();
            assert_eq!((picked.len(), &picked[..NEWEST_PARTS]), (12, &[99, 98][..]));
            seen.extend(picked);
        }
        assert_eq!(seen.len(), 100);
    }
}
