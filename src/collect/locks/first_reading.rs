//! Walks one subtree a few thousand parts at a time, and keeps only what its parts do not explain.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::future::join_all;

use super::holdings::{Hold, Parts, is_at_stake};
use super::inventory::{Directory, Inventory, Subtree};
use super::object::Object;
use super::surplus;
use crate::base::failure::{Cause, Failure};
use crate::base::limits;
use crate::base::parse::lock_path::EXCLUSIVE_LOCK;
use crate::collect::watch::{Poll, Watch};
use crate::model::locks::{Lock, LockVerdict, TableLocks};
use crate::model::setup::Mode;
use crate::sources::keeper::Znodes;

const PARTS_AT_A_TIME: usize = 5000;
/// Of the locks that are only counted in an alert or a metric, this many are kept for each table.
const EXAMPLES: usize = 1000;

/// An active part on a remote disk, on which neither its replica nor some peer had a lock.
#[derive(Clone, Default)]
pub struct Candidate {
    /// Its index in `Subtree::replicas`.
    pub replica: usize,
    pub part: String,
    /// Other tables have parts of the same name, so only this tells which objects are its own.
    pub directory: Option<String>,
    /// Stands for all the copies of the part in its shard, and changes if any is written again.
    pub stamp: u64,
}

pub struct FirstReading<'a> {
    pub subtree: &'a Subtree,
    /// One for each owner, or one for the subtree if it has none.
    pub reports: Vec<TableLocks>,
    /// Each owner's registered replicas.
    pub registered: Vec<Vec<String>>,
    /// Locks whose holder does not have the part, with the index of their report.
    pub partless: Vec<(usize, Lock)>,
    /// For the locks in `partless` whose holder does have a part of that name: its object ids, by the lock's path.
    pub ids_of_part: HashMap<String, Vec<String>>,
    /// Objects that a replica may use without protection, with its index in `Subtree::replicas`.
    pub unprotected: Vec<(usize, Object)>,
    pub lockless: Vec<Candidate>,
    /// Paths and parts.
    pub exclusive: Vec<(String, String)>,
    pub failure: Option<Failure>,
    /// Parts with several object ids are in doubt even if they look healthy, which costs a walk of the disks.
    is_thorough: bool,
    lists_all: bool,
    /// It may be another cluster's, so it can never alert, and its locks are only counted.
    may_be_foreign: bool,
}

/// Doubtful locks past `room` are left unjudged, which is a gap in the scan.
pub async fn read<'a>(
    poll: Poll<'_>,
    znodes: &Znodes,
    inventory: &Inventory,
    subtree: &'a Subtree,
    room: usize,
) -> Result<FirstReading<'a>, Failure> {
    let replica_paths: Vec<String> =
        subtree.owners.iter().map(|owner| format!("{}/replicas", owner.path)).collect();
    let mut reading = FirstReading::new(inventory, subtree, znodes.list(&replica_paths).await?, poll.watch);
    // Parts that are read before the locks can only clear a lock, or put it up for the second reading.
    let reads: Vec<_> = subtree
        .replicas()
        .map(|(_, replica)| Parts::read(&inventory.hosts[replica.host], replica, None))
        .collect();
    let mut parts: Vec<Option<Parts>> =
        join_all(reads).await.into_iter().map(|result| reading.keep(result)).collect();
    reading.note_unread(&parts);
    for directory in &subtree.directories {
        let names = znodes.children(&directory.path).await?;
        for (index, chunk) in names.chunks(PARTS_AT_A_TIME).enumerate() {
            let (title, done) = (reading.reports[0].title(), index * PARTS_AT_A_TIME);
            poll.watch.progress.set_message(format!("locks: {title}, {done} of {} parts", names.len()));
            let objects = reading.objects_of(znodes, directory, chunk).await?;
            let paths: Vec<String> = objects.iter().map(|object| object.path.clone()).collect();
            let locked: Vec<_> = objects.into_iter().zip(znodes.list(&paths).await?).collect();
            for of_part in locked.chunk_by(|a, b| a.0.part == b.0.part) {
                reading.sort_locks(of_part, &parts);
                if !directory.is_mirror {
                    reading.find_unprotected(of_part, &parts);
                    note_locks(subtree, of_part, &mut parts);
                }
            }
            if reading.partless.len() > room || reading.unprotected.len() > limits::DOUBTFUL_LOCKS {
                reading.partless.truncate(room);
                let kept: HashSet<&String> = reading.partless.iter().map(|(_, lock)| &lock.path).collect();
                reading.ids_of_part.retain(|path, _| kept.contains(path));
                reading.unprotected.truncate(limits::DOUBTFUL_LOCKS);
                reading.failure = Some(Failure::limit("locks that no part explains", limits::DOUBTFUL_LOCKS));
            }
        }
    }
    note_lockless(&mut reading, &parts);
    Ok(reading)
}

fn note_lockless(reading: &mut FirstReading<'_>, parts: &[Option<Parts>]) {
    let subtree = reading.subtree;
    let mut users: BTreeMap<(usize, &str), Vec<usize>> = BTreeMap::new();
    for (index, ((owner, _), held)) in subtree.replicas().zip(parts).enumerate() {
        let Some(held) = held.as_ref().filter(|_| subtree.owners[owner].may_share()) else { continue };
        for part in held.without_lock() {
            users.entry((owner, part)).or_default().push(index);
        }
    }
    users.retain(|_, replicas| replicas.len() > 1);
    if users.len() > limits::DOUBTFUL_LOCKS {
        reading.failure = Some(Failure::limit("parts without a lock", limits::DOUBTFUL_LOCKS));
    }
    for ((_, part), replicas) in users.into_iter().take(limits::DOUBTFUL_LOCKS) {
        for replica in replicas {
            reading.lockless.push(Candidate { replica, part: part.to_owned(), ..Candidate::default() });
        }
    }
}

fn note_locks(subtree: &Subtree, of_part: &[(Object, Vec<String>)], parts: &mut [Option<Parts>]) {
    for ((_, replica), held) in subtree.replicas().zip(parts) {
        let locked = of_part.iter().find(|(_, holders)| holders.contains(&replica.name));
        if let (Some(held), Some((object, _))) = (held, locked) {
            held.note_lock(&object.part);
        }
    }
}

impl<'a> FirstReading<'a> {
    fn new(inventory: &Inventory, subtree: &'a Subtree, registered: Vec<Vec<String>>, watch: &Watch) -> Self {
        let mut reports: Vec<TableLocks> =
            subtree.owners.iter().map(|owner| owner.blank_report(inventory)).collect();
        if reports.is_empty() {
            let path =
                subtree.directories.first().map(|directory| directory.path.clone()).unwrap_or_default();
            let (table, sees_frozen_parts) = (subtree.shared_id.clone(), inventory.sees_frozen_parts());
            reports.push(TableLocks { table, path, sees_frozen_parts, ..TableLocks::default() });
        }
        let (partless, unprotected, exclusive) = Default::default();
        let (setup, lists_all) = (&watch.setup, watch.lists_every_lock);
        let may_be_foreign =
            subtree.owners.is_empty() && !setup.cluster.zero_copy.exclusive_root && !lists_all;
        Self {
            subtree,
            reports,
            registered,
            partless,
            ids_of_part: HashMap::new(),
            unprotected,
            lockless: Vec::new(),
            exclusive,
            failure: None,
            is_thorough: lists_all || watch.has_focus() || matches!(setup.mode, Mode::Command { deep: true }),
            lists_all,
            may_be_foreign,
        }
    }

    /// A server that went down is reported as such. Any other failure is a gap in the scan.
    pub fn keep<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result
            .map_err(|failure| {
                self.failure = Some(failure)
                    .filter(|failure| failure.cause != Cause::Unreachable)
                    .or(self.failure.take())
            })
            .ok()
    }

    pub fn note_unread(&mut self, parts: &[Option<Parts>]) {
        for (owner, (report, names)) in self.reports.iter_mut().zip(&self.registered).enumerate() {
            let was_read = |name: &String| {
                self.subtree
                    .replicas()
                    .zip(parts)
                    .any(|((of, replica), parts)| of == owner && replica.name == *name && parts.is_some())
            };
            let newly = names.iter().filter(|name| !was_read(name) && !report.unread_replicas.contains(name));
            report.unread_replicas.extend(newly.cloned().collect::<Vec<_>>());
        }
    }

    pub fn note_unread_replica(&mut self, owner: usize, name: &str) {
        let unread = &mut self.reports[owner].unread_replicas;
        if unread.iter().all(|other| other != name) {
            unread.push(name.to_owned());
        }
    }

    pub fn list(&mut self, report: usize, lock: Lock) {
        let report = &mut self.reports[report];
        report.unexplained += u64::from(lock.verdict == LockVerdict::Unexplained);
        let wanted = match lock.verdict {
            LockVerdict::InUse => self.lists_all,
            LockVerdict::Unexplained => self.lists_all || report.unexplained <= EXAMPLES as u64,
            LockVerdict::Suspect | LockVerdict::Stale => true,
        };
        if wanted && lock.verdict != LockVerdict::Suspect && report.listed.len() >= limits::DOUBTFUL_LOCKS {
            self.failure = Some(Failure::limit("locks to list for one table", limits::DOUBTFUL_LOCKS));
        } else if wanted {
            report.listed.push(lock);
        }
    }

    async fn objects_of(
        &mut self,
        znodes: &Znodes,
        directory: &Directory,
        parts: &[String],
    ) -> Result<Vec<Object>, Failure> {
        let paths: Vec<String> = parts.iter().map(|part| format!("{}/{part}", directory.path)).collect();
        let mut objects = Vec::new();
        for ((part, path), ids) in parts.iter().zip(&paths).zip(znodes.list(&paths).await?) {
            for id in ids {
                let path = format!("{path}/{id}");
                match id.as_str() {
                    EXCLUSIVE_LOCK => self.exclusive.push((path, part.clone())),
                    _ => objects.push(Object { path, part: part.clone(), id }),
                }
            }
        }
        Ok(objects)
    }

    fn sort_locks(&mut self, of_part: &[(Object, Vec<String>)], parts: &[Option<Parts>]) {
        for (object, holder) in
            of_part.iter().flat_map(|(object, holders)| holders.iter().map(move |holder| (object, holder)))
        {
            let namesakes =
                self.subtree.replicas().zip(parts).filter(|((_, replica), _)| replica.name == *holder);
            let holds = namesakes
                .filter_map(|((owner, _), parts)| Some((parts.as_ref()?.get(&object.part)?.hold, owner)));
            let held = holds.min();
            let unread = self.reports.iter().position(|report| report.unread_replicas.contains(holder));
            let registered = self.registered.iter().position(|names| names.contains(holder));
            let report = held.map(|(_, owner)| owner).or(unread).or(registered).unwrap_or(0);
            self.reports[report].total += 1;
            match held {
                Some((Hold::Active, _)) if unread.is_some() => {}
                Some((Hold::Active, _)) => {
                    if let Some(owner) =
                        surplus::doubt(self.subtree, of_part, holder, parts, self.is_thorough)
                    {
                        let lock = object.lock(holder, LockVerdict::Suspect, String::new());
                        let ids = of_part.iter().map(|(other, _)| other.id.clone()).collect();
                        self.ids_of_part.insert(lock.path.clone(), ids);
                        self.partless.push((owner, lock));
                    }
                }
                Some((hold, _)) => {
                    self.list(report, object.lock(holder, LockVerdict::InUse, hold.reason().to_owned()))
                }
                None if self.may_be_foreign => {
                    self.list(
                        report,
                        object.lock(holder, LockVerdict::Unexplained, super::verdict::NO_TABLE.to_owned()),
                    );
                }
                None if unread.is_some() => {
                    self.list(
                        report,
                        object.lock(holder, LockVerdict::Unexplained, super::verdict::unread_holder(holder)),
                    );
                }
                None => {
                    self.partless.push((report, object.lock(holder, LockVerdict::Suspect, String::new())))
                }
            }
        }
    }

    /// By names alone. Only the second reading shows which object a replica really uses.
    fn find_unprotected(&mut self, of_part: &[(Object, Vec<String>)], parts: &[Option<Parts>]) {
        let Some((first, _)) = of_part.first() else { return };
        let users = || {
            let replicas = self.subtree.replicas().zip(parts).enumerate();
            replicas.filter(|(_, ((_, replica), own))| is_at_stake(&first.part, replica, own.as_ref(), parts))
        };
        let may_be_masked = self.is_thorough && surplus::is_split(self.subtree, of_part, parts);
        let mut found = Vec::new();
        for (index, ((_, replica), _)) in users() {
            let name = &replica.name;
            // Shards that share a subtree may have the same part and replica names.
            let namesakes = users().filter(|(_, ((_, other), _))| other.name == *name).count();
            let locks = of_part.iter().filter(|(_, holders)| holders.contains(name)).count();
            // With too many locks, none need be the right one.
            let may_lack_one = locks != namesakes || may_be_masked;
            let switched_off = !replica.settings.zero_copy;
            if switched_off && self.unprotected.len() >= EXAMPLES * parts.len() {
                continue;
            }
            for (object, holders) in of_part {
                let peers_hold = holders.iter().any(|holder| holder != name);
                if peers_hold && (switched_off || (may_lack_one && !holders.contains(name))) {
                    found.push((index, object.clone()));
                }
            }
        }
        self.unprotected.extend(found);
    }
}
