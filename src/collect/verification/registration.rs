//! What the ensemble says of a shard's replicas: how far each has read the log, and which parts it has.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::shard::Shard;
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::sources::keeper::{Znode, Znodes};

/// A replica pulls new entries within milliseconds, so one that has not is given a moment.
const PULL_WAITS: [Duration; 2] = [Duration::from_millis(30), Duration::from_millis(120)];

#[derive(Clone, Default)]
pub struct Registration {
    /// It is inactive or lost, so its queue says nothing.
    pub is_away: bool,
    pub is_behind_log: bool,
    /// Hashes of the names of its part znodes.
    pub parts: Option<Arc<HashSet<u64>>>,
}

/// One for each member.
pub async fn read(
    znodes: &Znodes,
    shard: &Shard,
    with_log: bool,
    with_parts: bool,
) -> Result<Vec<Registration>, Failure> {
    let mut all = vec![Registration::default(); shard.members.len()];
    if with_log {
        let end = log_end(znodes, shard).await?;
        read_pointers(znodes, shard, end, &mut all).await?;
        for wait in PULL_WAITS {
            if all.iter().any(|replica| replica.is_behind_log && !replica.is_away) {
                tokio::time::sleep(wait).await;
                read_pointers(znodes, shard, end, &mut all).await?;
            }
        }
    }
    if with_parts {
        let lists = znodes.list(&paths(shard, &["parts"])).await?;
        for (replica, names) in all.iter_mut().zip(lists) {
            replica.parts = Some(Arc::new(names.iter().map(|name| hash(name.as_str())).collect()));
        }
    }
    Ok(all)
}

/// The next index. The highest log pointer would miss an entry that no replica has pulled yet.
async fn log_end(znodes: &Znodes, shard: &Shard) -> Result<u64, Failure> {
    let entries = znodes.children(&format!("{}/log", shard.path)).await?;
    let last = entries.iter().filter_map(|name| name.strip_prefix("log-")?.parse::<u64>().ok()).max();
    Ok(last.map_or(0, |index| index.saturating_add(1)))
}

async fn read_pointers(
    znodes: &Znodes,
    shard: &Shard,
    log_end: u64,
    all: &mut [Registration],
) -> Result<(), Failure> {
    let leaves = ["is_active", "is_lost", "log_pointer"];
    let found = znodes.get(&paths(shard, &leaves)).await?;
    for (replica, nodes) in all.iter_mut().zip(found.chunks(leaves.len())) {
        let [active, lost, pointer] = nodes else { continue };
        replica.is_away = active.is_none() || lost.as_ref().is_some_and(|flag| flag.value == "1");
        replica.is_behind_log = pointer.as_ref().and_then(Znode::counter).is_none_or(|next| next < log_end);
    }
    Ok(())
}

fn paths(shard: &Shard, leaves: &[&str]) -> Vec<String> {
    let mut paths = Vec::new();
    for member in &shard.members {
        paths.extend(leaves.iter().map(|leaf| format!("{}/replicas/{}/{leaf}", shard.path, member.name)));
    }
    paths
}
