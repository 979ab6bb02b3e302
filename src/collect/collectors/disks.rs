//! The free space of a server's disks, and the storage policies that use them.

use std::time::Duration;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::row::number;
use crate::collect::collector::Collector;
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::setup::Setup;
use crate::model::writes::{Space, Storage};

/// A disk that cannot tell its size reports the largest number.
const BOUNDLESS_BYTES: u64 = 1 << 62;

#[derive(Deserialize)]
struct Disk {
    name: String,
    #[serde(deserialize_with = "number")]
    free_space: u64,
    #[serde(deserialize_with = "number")]
    total_space: u64,
}

#[derive(Deserialize)]
struct Volume {
    policy_name: String,
    disks: Vec<String>,
}

#[derive(Default)]
pub struct Disks;

impl Collector for Disks {
    type Output = Storage;
    const ID: CollectorId = CollectorId::Disks;
    const SAMPLED_TWICE: bool = false;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.interval * 4)
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Storage, Failure> {
        let server = poll.server()?;
        let (schema, mut storage) = (&server.info.schema, Storage::default());
        if !schema.has_table("disks") {
            return Ok(storage);
        }
        let sql = format!(
            "SELECT name, free_space, total_space FROM system.disks WHERE NOT {} AND NOT {}",
            schema.column_or("disks", "is_remote", "0"),
            schema.column_or("disks", "is_read_only", "0"),
        );
        for Disk { name, free_space, total_space } in server.client.rows::<Disk>(&sql).await? {
            if total_space < BOUNDLESS_BYTES {
                storage.disks.insert(name, Space { free_bytes: free_space, total_bytes: total_space });
            }
        }
        let sql =
            "SELECT policy_name, disks FROM system.storage_policies ORDER BY policy_name, volume_priority";
        for volume in server.client.rows::<Volume>(sql).await? {
            storage.policies.entry(volume.policy_name).or_default().push(volume.disks);
        }
        Ok(storage)
    }
}
