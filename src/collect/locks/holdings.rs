//! What servers have: parts in every state, work in flight, and the objects that their directories refer to.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::inventory::{Host, HostedReplica};
use crate::base::failure::{Cause, Failure};
use crate::base::hash::hash;
use crate::base::parse::lock_path::{object_id, object_tail};
use crate::base::parse::part_name;
use crate::base::row::{flag, number};
use crate::base::text::{literal, literals};

/// How a replica has a part. Where there are several ways, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Hold {
    Active,
    Merging,
    Moving,
    Fetching,
    Committing,
    Outdated,
    Deleting,
    Detached,
    Queued,
}

impl Hold {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Active => "the part is active",
            Self::Merging => "a merge or mutation is writing the part",
            Self::Moving => "the part is being moved",
            Self::Fetching => "the part is being fetched",
            Self::Committing => "the part is being committed",
            Self::Outdated => "the part is outdated, and not deleted yet",
            Self::Deleting => "the part is being deleted",
            Self::Detached => "the part is detached",
            Self::Queued => "the part is in the holder's queue",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub hold: Hold,
    /// Active, with rows, on a remote disk: it needs a lock if its objects are shared.
    pub needs_lock: bool,
    pub bytes: Option<u64>,
    pub work_bytes: Option<u64>,
    pub is_moving: bool,
    has_lock: bool,
}

/// One replica's parts, by the hash of their names, which keeps a huge table small.
#[derive(Debug, Default)]
pub struct Parts {
    parts: HashMap<u64, Part>,
    /// The names of those that need a lock. Only a reading of all parts keeps them.
    needing_lock: Vec<String>,
    /// The names of each part's mutations and sources, all hashed. Only a reading of some parts keeps them.
    versions: HashMap<u64, HashSet<u64>>,
    /// Its server's uptime, if the replica is there and writable.
    pub writable_for_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct Row {
    part: String,
    /// Null for the row that says that the replica is writable.
    hold: Option<Hold>,
    #[serde(deserialize_with = "flag")]
    needs_lock: bool,
    #[serde(deserialize_with = "number")]
    bytes: u64,
}

impl Parts {
    pub fn get(&self, part: &str) -> Option<Part> {
        self.parts.get(&hash(part)).copied()
    }

    pub fn note_lock(&mut self, part: &str) {
        if let Some(part) = self.parts.get_mut(&hash(part)) {
            part.has_lock = true;
        }
    }

    /// The names of those that need a lock, less those on which one was noted.
    pub fn without_lock(&self) -> impl Iterator<Item = &str> {
        let names = self.needing_lock.iter().map(String::as_str);
        names.filter(|name| self.get(name).is_some_and(|part| !part.has_lock))
    }

    /// Whether it has, or is about to have, a mutation of the part, or what the part was mutated from.
    pub fn has_other_version(&self, part: &str) -> bool {
        let versions = self.versions.get(&hash(part_name::without_mutation(part)));
        versions.is_some_and(|names| names.iter().any(|&name| name != hash(part)))
    }

    /// With `only`, just those parts, but wherever they are. Without, all that `system.parts` has.
    pub async fn read(
        host: &Host,
        replica: &HostedReplica,
        only: Option<&HashSet<String>>,
    ) -> Result<Self, Failure> {
        let mut found = Self::default();
        let sources: HashSet<&str> =
            only.into_iter().flatten().map(|name| part_name::without_mutation(name)).collect();
        let visit = |row: Row| {
            match row.hold {
                None => found.writable_for_seconds = Some(row.bytes),
                Some(hold) => {
                    if row.needs_lock && only.is_none() {
                        found.needing_lock.push(row.part.clone());
                    }
                    let names = part_name::originals(&row.part).take(if hold == Hold::Detached {
                        usize::MAX
                    } else {
                        1
                    });
                    for name in names {
                        if only.is_none_or(|wanted| wanted.contains(name)) {
                            found.add(name, hold, &row);
                        }
                        if only.is_some() && sources.contains(part_name::without_mutation(name)) {
                            let source = hash(part_name::without_mutation(name));
                            found.versions.entry(source).or_default().insert(hash(name));
                        }
                    }
                }
            }
            Ok(())
        };
        host.connection.client.scan(&query(host, replica, only.is_some()), visit).await?;
        Ok(found)
    }

    fn add(&mut self, name: &str, hold: Hold, row: &Row) {
        let part = self.parts.entry(hash(name)).or_insert(Part {
            hold,
            needs_lock: false,
            bytes: None,
            work_bytes: None,
            is_moving: false,
            has_lock: false,
        });
        part.hold = part.hold.min(hold);
        part.needs_lock |= row.needs_lock;
        part.is_moving |= hold == Hold::Moving;
        match hold {
            Hold::Merging | Hold::Moving | Hold::Fetching => part.work_bytes = Some(row.bytes),
            Hold::Active | Hold::Outdated => part.bytes = Some(row.bytes),
            _ => {}
        }
    }
}

/// Whether a replica's copy of a part matters to sharing. With zero-copy off, so does an outdated copy of a part that
/// a lagging peer has active: it will be deleted without a look at the locks.
pub fn is_at_stake(part: &str, replica: &HostedReplica, own: Option<&Parts>, all: &[Option<Parts>]) -> bool {
    let Some(copy) = own.and_then(|parts| parts.get(part)) else { return false };
    let peer_needs_it =
        || all.iter().flatten().any(|parts| parts.get(part).is_some_and(|held| held.needs_lock));
    copy.needs_lock || (!replica.settings.zero_copy && copy.hold == Hold::Outdated && peer_needs_it())
}

fn query(host: &Host, replica: &HostedReplica, everywhere: bool) -> String {
    let of_table =
        format!("WHERE database = {} AND table = {}", literal(&replica.database), literal(&replica.table));
    // Parts that are being deleted show only if `_state` is selected.
    let mut sql = format!(
        "SELECT name AS part, toNullable(multiIf(active, 'Active', _state = 'Outdated', 'Outdated', \
         _state LIKE 'Delet%', 'Deleting', 'Committing')) AS hold, \
         active AND rows > 0 AND disk_name IN ({}) AS needs_lock, bytes_on_disk AS bytes FROM system.parts {of_table} \
         UNION ALL SELECT '', NULL, 0, toUInt64(uptime()) FROM system.replicas {of_table} AND NOT is_readonly",
        literals(host.settings.remote_disks.iter().map(String::as_str).chain([""])),
    );
    let elsewhere = [
        ("merges", "result_part_name", "Merging", "bytes_read_uncompressed + bytes_written_uncompressed"),
        // A move shows no progress but its running time.
        ("moves", "part_name", "Moving", "elapsed"),
        ("replicated_fetches", "result_part_name", "Fetching", "bytes_read_compressed"),
        ("detached_parts", "name", "Detached", "0"),
        ("replication_queue", "new_part_name", "Queued", "0"),
    ];
    for (table, name, hold, bytes) in elsewhere {
        if everywhere && host.connection.info.schema.has_table(table) {
            sql += &format!(
                " UNION ALL SELECT {name}, '{hold}', 0, toUInt64({bytes}) FROM system.{table} {of_table}"
            );
        }
    }
    sql
}

/// The directory of each of a replica's active parts, which ends with a slash, and when it was written. By name.
pub async fn active_directories(
    host: &Host,
    replica: &HostedReplica,
) -> Result<HashMap<String, (String, u64)>, Failure> {
    #[derive(Deserialize)]
    struct Located {
        name: String,
        path: String,
        #[serde(deserialize_with = "number")]
        modified: u64,
    }
    let (database, table) = (literal(&replica.database), literal(&replica.table));
    let sql = format!(
        "SELECT name, path, toUnixTimestamp(modification_time) AS modified FROM system.parts \
         WHERE database = {database} AND table = {table} AND active"
    );
    let mut directories = HashMap::new();
    let visit = |part: Located| {
        directories.insert(part.name, (part.path, part.modified));
        Ok(())
    };
    host.connection.client.scan(&sql, visit).await?;
    Ok(directories)
}

/// What a walk of the servers' disks looks for.
#[derive(Default)]
pub struct Sought {
    /// Of object ids.
    pub tails: HashSet<String>,
    /// Of parts, as `active_directories` gives them.
    pub directories: HashSet<String>,
}

/// What one server's directories refer to, as far as it was sought.
#[derive(Debug, Default)]
pub struct References {
    by_tail: HashMap<String, Vec<String>>,
    keys: HashMap<String, String>,
}

impl References {
    pub fn directories(&self, object_id: &str) -> &[String] {
        self.by_tail.get(object_tail(object_id)).map_or(&[], Vec::as_slice)
    }

    /// The key of a part's `checksums.txt`, which stands for all its objects.
    pub fn key_of(&self, directory: &str) -> Option<&str> {
        self.keys.get(directory).map(String::as_str).filter(|key| !key.is_empty())
    }

    /// The server walks every remote disk for this whatever the filter, so a scan asks once.
    pub async fn read(host: &Host, sought: &Sought) -> Result<Self, Failure> {
        if !host.connection.info.schema.has_table("remote_data_paths") {
            return Err(Failure::new(Cause::NotFound, "this server has no system.remote_data_paths"));
        }
        let mut result = Self::walk(host, sought).await;
        // The walk can trip over a directory that is renamed under it.
        if result.as_ref().is_err_and(|failure| failure.cause == Cause::Other) {
            result = Self::walk(host, sought).await;
        }
        result.map_err(|failure| failure.context("system.remote_data_paths"))
    }

    async fn walk(host: &Host, sought: &Sought) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Row {
            local_path: String,
            remote_path: String,
            path: String,
        }
        let mut found = Self::default();
        let visit = |row: Row| {
            if let Some(tail) = sought.tails.get(object_tail(&object_id(&row.remote_path))) {
                let directory = row.local_path.trim_end_matches("/checksums.txt").to_owned();
                found.by_tail.entry(tail.clone()).or_default().push(directory);
            }
            let directory = row.path + row.local_path.trim_end_matches("checksums.txt");
            if sought.directories.contains(&directory) {
                found.keys.insert(directory, row.remote_path);
            }
            Ok(())
        };
        let sql = "SELECT local_path, remote_path, path FROM system.remote_data_paths \
                   WHERE endsWith(local_path, '/checksums.txt')";
        host.connection.client.scan(sql, visit).await?;
        Ok(found)
    }
}
