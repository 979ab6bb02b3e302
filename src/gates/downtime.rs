//! How long the named servers can stay down: until the first table's log has outrun them.

use std::time::Duration;

use super::answer::Downtime;
use super::evidence::{GateEvidence, ShardCopies};
use crate::base::text::{count, printable, span};

pub fn estimate(evidence: &GateEvidence) -> Option<Downtime> {
    let (seconds, log_entries, shard) = evidence
        .shards
        .iter()
        .filter_map(|shard| headroom(shard).map(|(seconds, entries)| (seconds, entries, shard)))
        .min_by_key(|(seconds, entries, _)| (seconds.unwrap_or(u64::MAX), *entries))?;
    let (title, entries) =
        (printable(&evidence.title(&shard.database, &shard.table)), count(log_entries, "log entry"));
    let summary = match seconds {
        Some(seconds) => format!(
            "At the present pace of writes, it can stay down for about {}. \
             Then its replica of {title} is marked lost, after {entries}.",
            span(Duration::from_secs(seconds))
        ),
        None => format!(
            "Nothing is being written, so it can stay down until {title} has taken {entries}. \
             Then its replica is marked lost."
        ),
    };
    Some(Downtime {
        seconds,
        log_entries,
        database: shard.database.clone(),
        table: shard.table.clone(),
        summary,
    })
}

/// The replicas that stay trim the log, each by its own setting.
fn headroom(shard: &ShardCopies) -> Option<(Option<u64>, u64)> {
    let pointers =
        shard.named().map(|own| shard.registration(own).map_or(shard.log_end, |own| own.log_pointer));
    let behind = shard.log_end.saturating_sub(pointers.min()?);
    let entries = shard.sound_peers().filter_map(|peer| peer.log_limit).min()?.saturating_sub(behind);
    let pace = shard.copies.iter().map(|copy| copy.log_entries_per_second).fold(0.0, f64::max);
    Some(((pace > 0.0).then(|| (entries as f64 / pace) as u64), entries))
}
