//! Whether the servers of a shard have the same tables, and different shards have different rows.

mod differences;
mod drift;
mod lacks;
mod members;
mod overlap;

pub use self::lacks::{lacks, peers_of};
use self::members::Members;
use super::condition::Kind;
use super::examiner::Examiner;

/// Only what differs becomes a subject, so an earlier fault is over only when every server has been read.
pub fn examine(examiner: &mut Examiner<'_, '_>) {
    let members = Members::of(examiner.view);
    if !members.is_complete {
        examiner.others_are_unknown(Kind::SchemaDrift);
        examiner.others_are_unknown(Kind::ShardsOverlap);
    }
    drift::examine(examiner, &members);
    overlap::examine(examiner, &members);
}
