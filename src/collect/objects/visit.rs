//! One server's part in one sample.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Audit;
use super::catalog::{Catalog, Part};
use super::confirm::{Damage, Suspects};
use super::disk_match::DiskMatch;
use super::lookup::Found;
use super::picker::Picker;
use super::search::Search;
use super::turns::{Share, Spent};
use crate::base::failure::Failure;
use crate::collect::watch::Connection;
use crate::model::objects::{Expected, MissingPart, Sample, TableName};
use crate::sources::store::Access;

/// Damaged parts of one server that are looked up again in one run. The others wait their turn.
const RECHECKED_PARTS: usize = 32;

/// Kept until the server restarts, when its disks may point elsewhere.
pub struct Progress {
    pub started_unix: i64,
    pub has_had_a_turn: bool,
    /// The parts that the search has gone through.
    pub examined: HashSet<u64>,
    cursor: u64,
    disks: DiskMatch,
}

impl Progress {
    pub fn new(started_unix: i64) -> Self {
        let (examined, disks) = Default::default();
        Self { started_unix, has_had_a_turn: false, examined, cursor: fastrand::u64(..), disks }
    }
}

pub struct Visit<'a> {
    pub audit: &'a Audit<'a>,
    pub server: &'a Connection,
    /// Keys from the bucket that are sought among the server's files, as evidence of which disk is the bucket's.
    pub witnesses: &'a [String],
    pub share: Share,
    pub spent: Spent,
}

/// By part: its disk, and the objects that the bucket should hold.
type Files = HashMap<u64, (String, Vec<Expected>)>;

impl Visit<'_> {
    /// Changes `sample` only if it succeeds. Until every server is read, `sample.searched` has all the tables to search.
    pub async fn run(
        &mut self,
        earlier: Vec<MissingPart>,
        progress: &mut Progress,
        sample: &mut Sample,
    ) -> Result<(), Failure> {
        let (audit, catalog) = (self.audit, Catalog::read(self.server).await?);
        let detached = self.out_of_sight(&catalog, &sample.searched).await?;
        let (mut missing, mut due): (Vec<_>, Vec<_>) = earlier
            .into_iter()
            .partition(|finding| detached.contains(&(finding.database.clone(), finding.table.clone())));
        let rechecks = RECHECKED_PARTS.min(self.share.follow_up / 2);
        let search_objects = self.share.follow_up - rechecks.min(due.len());
        let rechecks = rechecks.max(self.share.follow_up.min(1));
        let mut search = Search::new(&sample.searched, &progress.examined, search_objects);
        let mut disk_match =
            DiskMatch::new(audit, &catalog, self.witnesses.is_empty()).after(&progress.disks);
        let (cursor, in_use) = (&mut progress.cursor, &mut disk_match.in_use);
        let mut parts = self.choose_parts(&catalog, &mut due, rechecks, cursor, in_use, &mut search).await?;
        let picked: HashSet<u64> = parts.iter().map(Part::id).collect();
        parts.extend(search.chosen.iter().cloned());
        missing.extend(due.split_off(due.len().min(rechecks)));

        let (mut suspects, mut undecided) = (Suspects::new(), 0);
        for (id, (disk, mut objects)) in self.read_files(&catalog, &parts, &mut disk_match).await? {
            if let Some(known) = due.iter().find(|known| known.id == id) {
                disk_match.prove(&disk);
                self.spent.follow_up += 1;
                // If something was repaired, the part is cleared only once all of it has been looked up.
                if is_unchanged(audit, known, &objects).await? || !search.affords(objects.len()) {
                    missing.push(known.clone());
                    continue;
                }
                self.spent.follow_up += objects.len();
            } else if search.takes_whole(id, objects.len()) {
                self.spent.follow_up += objects.len();
            } else if picked.contains(&id) {
                fastrand::shuffle(&mut objects);
                objects.truncate(self.share.objects_per_part);
                self.spent.routine += objects.len();
            } else {
                continue;
            }
            let all_found = audit.look_up_all(&objects).await?;
            for (object, found) in objects.into_iter().zip(all_found) {
                if found != Found::Absent {
                    disk_match.prove(&disk);
                }
                undecided += u64::from(found == Found::Whole(Access::Undecided));
                if found.is_damaged() {
                    suspects.entry(id).or_insert_with(|| Damage::on(&disk)).add(object, found);
                }
            }
        }
        suspects.retain(|_, damage| disk_match.proven.contains(&damage.disk));
        missing.extend(audit.confirm(&catalog, &suspects).await?);
        let mut unconfirmed: HashSet<u64> = suspects.into_keys().collect();
        for finding in &missing {
            unconfirmed.remove(&finding.id);
        }
        let searched = search.finish(&unconfirmed);

        sample.being_searched.extend(searched.unfinished.into_iter().chain(detached));
        sample.searches_cut_short += u64::from(searched.was_cut_short);
        sample.sampled_objects += (self.spent.routine + self.spent.follow_up) as u64;
        sample.undecided_objects += undecided;
        sample.coverage.add(&catalog, &disk_match);
        let disks_at =
            |paths| catalog.disks_at(paths).into_iter().map(|disk| (self.server.name.clone(), disk));
        let unmatched = &disk_match.in_use - &disk_match.proven;
        sample.matched_disks.extend(disks_at(&disk_match.proven));
        sample.unmatched_disks.extend(disks_at(&unmatched));
        sample.missing.extend(missing);
        progress.examined = searched.examined;
        progress.disks = disk_match;
        progress.has_had_a_turn |= self.share.objects_per_part > 0;
        Ok(())
    }

    /// Those of `tables` whose parts are in no listing, and are not gone.
    async fn out_of_sight(
        &self,
        catalog: &Catalog<'_>,
        tables: &BTreeSet<TableName>,
    ) -> Result<BTreeSet<TableName>, Failure> {
        if tables.is_empty() {
            return Ok(BTreeSet::new());
        }
        let mut detached = &catalog.detached_tables().await? & tables;
        let snapshot = self.audit.poll.watch.snapshot.borrow();
        if let Some(settings) = snapshot.settings.remembered(&self.server.name) {
            let is_unloaded = |name: &&TableName| settings.unloaded.get(&name.0, &name.1).is_some();
            detached.extend(tables.iter().filter(is_unloaded).cloned());
        }
        Ok(detached)
    }

    /// The parts to look at. Of the `earlier` findings and the disks `in_use`, those stay that have an active part.
    async fn choose_parts(
        &self,
        catalog: &Catalog<'_>,
        earlier: &mut Vec<MissingPart>,
        rechecks: usize,
        cursor: &mut u64,
        in_use: &mut BTreeSet<String>,
        search: &mut Search<'_>,
    ) -> Result<Vec<Part>, Failure> {
        let mut damaged: HashMap<u64, Option<Part>> =
            earlier.iter().map(|finding| (finding.id, None)).collect();
        let (mut picker, poll) = (Picker::new(*cursor, self.share), self.audit.poll);
        let mut with_parts = BTreeSet::new();
        let listing = catalog.active_parts(|part| {
            if poll.setup.cluster.tables.allows(&part.database, &part.table)
                && poll.watch.is_in_focus(&part.database, &part.table)
            {
                let disk = catalog.disk_of(&part);
                with_parts.extend(disk);
                match damaged.get_mut(&part.id()) {
                    Some(slot) => *slot = Some(part),
                    None => {
                        picker.offer(&part, disk.filter(|disk| !in_use.contains(*disk)));
                        search.offer(&part);
                    }
                }
            }
        });
        listing.await?;
        in_use.retain(|disk| with_parts.contains(disk.as_str()));
        earlier.retain(|finding| damaged.get(&finding.id).is_some_and(Option::is_some));
        let mut parts = picker.finish(cursor);
        parts.extend(
            earlier.iter().take(rechecks).filter_map(|finding| damaged.remove(&finding.id).flatten()),
        );
        Ok(parts)
    }

    async fn read_files(
        &self,
        catalog: &Catalog<'_>,
        parts: &[Part],
        disk_match: &mut DiskMatch,
    ) -> Result<Files, Failure> {
        let (ids, mut files) = (parts.iter().map(Part::id).collect::<HashSet<u64>>(), Files::new());
        let references = catalog.references_of(parts, self.witnesses, |reference| {
            let object = reference.expected();
            if self.witnesses.contains(&object.key) {
                disk_match.prove(&reference.disk);
            }
            let Some(id) = reference.part(|id| ids.contains(&id)) else { return };
            let should_hold = self.audit.should_hold(&object);
            disk_match.note_use(&reference.disk, should_hold);
            if should_hold {
                files.entry(id).or_insert_with(|| (reference.disk, Vec::new())).1.push(object);
            }
        });
        references.await?;
        Ok(files)
    }
}

/// An object that was archived stays so until the store says that it can be read.
async fn is_unchanged(audit: &Audit<'_>, known: &MissingPart, objects: &[Expected]) -> Result<bool, Failure> {
    if !objects.contains(&known.example) {
        return Ok(false);
    }
    Ok(match audit.look_up(&known.example).await? {
        Found::Absent | Found::WrongSize => known.lost() > 0,
        Found::Whole(Access::Archived | Access::Undecided) => known.lost() == 0,
        Found::Whole(Access::Readable) => false,
    })
}
