//! Parts whose every lock is gone. No znode leads to them, so they are found from the servers' side: two replicas
//! of one shard whose directories of a part refer to one object. A part with objects of its own needs no lock.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::first_reading::{Candidate, FirstReading};
use super::holdings::{Parts, References, active_directories};
use super::inventory::{HostedReplica, Inventory, disk_type_directories};
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::base::parse::lock_path::{DISK_TYPE_PREFIX, object_id, object_tail};
use crate::model::locks::SharedPart;
use crate::sources::keeper::Znodes;

/// Of one subtree's parts that are shared without a lock, this many are read again and reported.
const EXAMPLES: usize = 1000;

/// One object that several replicas use, and that nobody has locked.
pub struct Unlocked {
    replicas: Vec<usize>,
    part: String,
    /// The object's znode. Empty if its name cannot be told.
    path: String,
    absent_znodes: Vec<String>,
}

/// The stamps of parts whose every copy has objects of its own, as those from before zero-copy do. They stay so
/// until a copy is written again, so one walk of the disks settles them.
pub struct Unshared<'a> {
    pub earlier: &'a HashSet<u64>,
    /// What the next scan starts from. A part that is gone drops out.
    pub now: HashSet<u64>,
}

impl Unshared<'_> {
    /// Takes all the copies of one part, each with a stamp of its own. Returns those that a walk must look up.
    fn sift(&mut self, copies: &[Candidate]) -> Vec<Candidate> {
        let located = || copies.iter().filter(|copy| copy.directory.is_some());
        let stamp = hash(located().map(|copy| copy.stamp).collect::<BTreeSet<u64>>());
        if located().count() < 2 {
            return Vec::new();
        }
        if self.earlier.contains(&stamp) {
            self.now.insert(stamp);
            return Vec::new();
        }
        located().map(|copy| Candidate { stamp, ..copy.clone() }).collect()
    }

    /// Takes each copy's stamp, and its object's key if the walk showed it.
    fn learn(&mut self, copies: &[(u64, Option<&str>)]) {
        let mut parts: HashMap<u64, (usize, HashSet<&str>)> = HashMap::new();
        for &(stamp, key) in copies {
            let (count, keys) = parts.entry(stamp).or_default();
            *count += 1;
            keys.extend(key);
        }
        let distinct = parts.into_iter().filter(|(_, (count, keys))| *count == keys.len());
        self.now.extend(distinct.map(|(stamp, _)| stamp));
    }
}

/// Keeps the candidates that are still active on two replicas, and not known to be unshared.
pub async fn find_directories(
    inventory: &Inventory,
    reading: &mut FirstReading<'_>,
    unshared: &mut Unshared<'_>,
) {
    let replicas: Vec<(usize, &HostedReplica)> = reading.subtree.replicas().collect();
    for (index, &(owner, replica)) in replicas.iter().enumerate() {
        if reading.lockless.iter().all(|candidate| candidate.replica != index) {
            continue;
        }
        let result = active_directories(&inventory.hosts[replica.host], replica).await;
        let Some(mut directories) = reading.keep(result) else {
            reading.note_unread_replica(owner, &replica.name);
            continue;
        };
        for candidate in reading.lockless.iter_mut().filter(|candidate| candidate.replica == index) {
            let located = directories.remove(&candidate.part);
            candidate.stamp = hash((&inventory.hosts[replica.host].connection.name, &located));
            candidate.directory = located.map(|(directory, _)| directory);
        }
    }
    let candidates = std::mem::take(&mut reading.lockless);
    for copies in
        candidates.chunk_by(|a, b| a.part == b.part && replicas[a.replica].0 == replicas[b.replica].0)
    {
        reading.lockless.extend(unshared.sift(copies));
    }
}

/// Keeps the candidates that share an object, and reads their locks again.
pub async fn read_again(
    znodes: &Znodes,
    reading: &mut FirstReading<'_>,
    references: &[Option<References>],
    unshared: &mut Unshared<'_>,
) -> Result<Vec<Unlocked>, Failure> {
    let subtree = reading.subtree;
    let replicas: Vec<(usize, &HostedReplica)> = subtree.replicas().collect();
    let mut users: BTreeMap<(usize, String, String), Vec<usize>> = BTreeMap::new();
    let mut copies = Vec::new();
    for Candidate { replica: index, part, directory, stamp } in std::mem::take(&mut reading.lockless) {
        let (owner, replica) = replicas[index];
        let of_host = references[replica.host].as_ref();
        if of_host.is_none() {
            reading.note_unread_replica(owner, &replica.name);
        }
        let key = of_host.zip(directory).and_then(|(of_host, directory)| of_host.key_of(&directory));
        copies.push((stamp, key));
        if let Some(key) = key {
            users.entry((owner, part, object_id(key))).or_default().push(index);
        }
    }
    unshared.learn(&copies);
    users.retain(|_, sharing| sharing.len() > 1);
    if users.is_empty() {
        return Ok(Vec::new());
    }

    // The table's first lock may be newer than the inventory, and its subtree with it.
    let settings = || replicas.iter().map(|(_, replica)| &replica.settings);
    let roots = settings().flat_map(|remote| [remote.lock_root.clone(), remote.written_root.clone()]);
    let roots = Vec::from_iter(roots.flatten().collect::<BTreeSet<String>>());
    let by_disk_type: Vec<String> = disk_type_directories(znodes, &roots).await?.concat();
    let mut directories: BTreeSet<String> =
        by_disk_type.iter().map(|directory| format!("{directory}/{}", subtree.shared_id)).collect();
    let known = subtree.directories.iter().filter(|directory| !directory.is_mirror);
    directories.extend(known.map(|directory| directory.path.clone()));

    let mut unlocked = Vec::new();
    for ((_, part, id), sharing) in users.into_iter().take(EXAMPLES) {
        if is_locked(znodes, &directories, &part, &id).await? {
            continue;
        }
        let (mut path, mut absent_znodes) = (String::new(), Vec::new());
        let root = replicas[sharing[0]].1.settings.lock_root.as_deref();
        if let Some(on_s3) = root.and_then(|root| only_s3_directory(root, &by_disk_type)) {
            let table = format!("{on_s3}/{}", subtree.shared_id);
            path = format!("{table}/{part}/{id}");
            let lineage = [table.clone(), format!("{table}/{part}"), path.clone()];
            let found = znodes.get(&lineage).await?;
            let absent = lineage.into_iter().zip(found).filter(|(_, znode)| znode.is_none());
            absent_znodes.extend(absent.map(|(absent_path, _)| absent_path));
        }
        reading.lockless.push(Candidate { replica: sharing[0], part: part.clone(), ..Candidate::default() });
        unlocked.push(Unlocked { replicas: sharing, part, path, absent_znodes });
    }
    Ok(unlocked)
}

/// An object that anybody has locked is judged through that lock.
async fn is_locked(
    znodes: &Znodes,
    directories: &BTreeSet<String>,
    part: &str,
    id: &str,
) -> Result<bool, Failure> {
    let parts: Vec<String> = directories.iter().map(|directory| format!("{directory}/{part}")).collect();
    let mut objects = Vec::new();
    for (path, ids) in parts.iter().zip(znodes.list(&parts).await?) {
        let same = ids.iter().filter(|other| object_tail(other) == object_tail(id));
        objects.extend(same.map(|other| format!("{path}/{other}")));
    }
    Ok(znodes.list(&objects).await?.iter().any(|holders| !holders.is_empty()))
}

/// Only on S3 does an object's key give its znode's name, and only if the root has no other disk type.
fn only_s3_directory(root: &str, by_disk_type: &[String]) -> Option<String> {
    let prefix = format!("{root}/{DISK_TYPE_PREFIX}");
    let types: Vec<&str> =
        by_disk_type.iter().filter_map(|path| path.strip_prefix(prefix.as_str())).collect();
    (types == ["s3"]).then(|| format!("{prefix}s3"))
}

/// The part was active on each replica before the first reading of the locks, and is still so after the second.
pub fn judge(reading: &mut FirstReading<'_>, unlocked: Vec<Unlocked>, parts: &[Option<Parts>]) {
    let replicas: Vec<(usize, &HostedReplica)> = reading.subtree.replicas().collect();
    for Unlocked { replicas: mut sharing, part, path, absent_znodes } in unlocked {
        let owner = replicas[sharing[0]].0;
        sharing.retain(|&index| {
            parts[index].as_ref().and_then(|held| held.get(&part)).is_some_and(|held| held.needs_lock)
        });
        if sharing.len() < 2 {
            continue;
        }
        let report = &mut reading.reports[owner];
        report.absent_znodes.extend(absent_znodes);
        let may_be_linked = !report.unread_replicas.is_empty()
            || parts.iter().any(|held| held.as_ref().is_none_or(|held| held.has_other_version(&part)));
        if may_be_linked {
            report.maybe_hard_linked.insert(part.clone());
        }
        for index in sharing {
            let replica = replicas[index].1;
            let found =
                SharedPart { replica: replica.name.clone(), part: part.clone(), object_path: path.clone() };
            if parts[index].as_ref().is_none_or(|held| held.writable_for_seconds.is_none()) {
                continue;
            }
            if replica.settings.zero_copy {
                report.missing.push(found);
            } else {
                report.disabled.push(found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many copies a scan looks up in a walk that shows `keys`, and what it hands to the next scan.
    fn scan(earlier: &HashSet<u64>, stamps: [u64; 2], keys: [Option<&str>; 2]) -> (usize, HashSet<u64>) {
        let copy = |stamp| Candidate { stamp, directory: Some("/p/".to_owned()), ..Candidate::default() };
        let mut unshared = Unshared { earlier, now: HashSet::new() };
        let sought = unshared.sift(&stamps.map(copy));
        let found: Vec<_> = sought.iter().map(|copy| copy.stamp).zip(keys).collect();
        unshared.learn(&found);
        (sought.len(), unshared.now)
    }

    #[test]
    fn a_part_with_objects_of_its_own_costs_one_walk() {
        let own = [Some("a"), Some("b")];
        let (sought, first) = scan(&HashSet::new(), [1, 2], own);
        assert_eq!(sought, 2);
        assert_eq!(scan(&first, [1, 2], own), (0, first.clone()));
        assert_eq!(scan(&first, [1, 3], own).0, 2, "a copy that was fetched again may be shared");
        for keys in [[Some("a"), Some("a")], [Some("a"), None]] {
            assert_eq!(scan(&HashSet::new(), [1, 2], keys), (2, HashSet::new()));
        }
    }

    #[test]
    fn a_lock_is_named_only_under_a_root_that_has_nothing_but_s3() {
        let under = |paths: &[&str]| {
            let paths: Vec<String> = paths.iter().map(ToString::to_string).collect();
            only_s3_directory("/z", &paths)
        };
        assert_eq!(under(&["/z/zero_copy_s3", "/y/zero_copy_hdfs"]).as_deref(), Some("/z/zero_copy_s3"));
        assert_eq!(under(&["/z/zero_copy_s3", "/z/zero_copy_hdfs"]), None);
        assert_eq!(under(&[]), None);
    }
}
