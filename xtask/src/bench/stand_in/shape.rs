//! The stand-in's cluster. Each name is made from a number and gives it back, so that nothing is stored.

pub const DATABASE: &str = "analytics";
pub const PARTITION: &str = "202401";
/// Entries in a queue that is not empty.
pub const QUEUE_DEPTH: usize = 150;
/// Objects in the bucket, after all the others, that no part refers to.
pub const ORPHANS: usize = 100;
pub const PREFIX: &str = "data/";
pub const DISK_PATH: &str = "/var/lib/clickhouse/disks/s3/";
pub const LOCK_ROOT: &str = "/clickhouse/zero_copy";
/// The time of every part and object: long ago.
pub const CREATED_UNIX: u64 = 1_700_000_000;
/// Each is one object. A compact part has at least this many.
pub const FILES_PER_PART: usize = 10;
pub const OBJECT_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Shape {
    pub shards: usize,
    pub replicas: usize,
    /// On each server.
    pub tables: usize,
    /// How many of them have a queue, whose entries fail.
    pub queued_tables: usize,
    /// Of each table, on S3 and locked by every replica. Only for a single shard.
    pub parts: usize,
    /// Of each table, as a comparison of its replicas sees them. With none, its digest is that of one part.
    pub local_parts: usize,
    /// Whether the daemon is told of the bucket, and scans it.
    pub has_bucket: bool,
    pub defect: Defect,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Defect {
    None,
    /// Every replica is read-only.
    ReadOnly,
    /// The parts are gone, and their locks are not.
    PartsGone,
    /// The first server has merged two parts of each table. The rows are the same, and no digest is.
    MergedOnOneReplica,
}

impl Shape {
    pub fn servers(self) -> usize {
        self.shards * self.replicas
    }

    pub fn shard_of(self, server: usize) -> usize {
        server / self.replicas + 1
    }

    pub fn replica_of(self, server: usize) -> String {
        format!("replica-{}", server % self.replicas + 1)
    }

    /// Those that parts refer to.
    pub fn objects(self) -> usize {
        self.tables * self.parts * FILES_PER_PART
    }

    /// The object of the part's first file. Those of the others follow.
    pub fn first_object(self, table: usize, part: usize) -> usize {
        (table * self.parts + part) * FILES_PER_PART
    }

    pub fn directory_of(self, object: usize) -> String {
        let part = object / FILES_PER_PART;
        part_directory(part / self.parts, part % self.parts)
    }
}

pub fn table_name(table: usize) -> String {
    format!("events_{table}")
}

pub fn table_path(shard: usize, table: usize) -> String {
    format!("/clickhouse/tables/{shard}/{}", table_name(table))
}

pub fn uuid(number: usize) -> String {
    format!("5f0c2a1e-7b3d-4e8a-9c41-{number:012}")
}

pub fn part_name(part: usize) -> String {
    format!("{PARTITION}_{part}_{part}_0")
}

pub fn part_directory(table: usize, part: usize) -> String {
    format!("{DISK_PATH}store/5f0/{}/{}/", uuid(table), part_name(part))
}

/// Keys sort as their numbers do.
pub fn key(object: usize) -> String {
    format!("{PREFIX}abc/{object:029}")
}

/// The number that a table's name, a UUID or a key was made from.
pub fn number_of(name: &str) -> Option<usize> {
    name.rsplit(['_', '-', '/']).next()?.parse().ok()
}

pub fn part_number(name: &str) -> Option<usize> {
    name.split('_').nth(1)?.parse().ok()
}
