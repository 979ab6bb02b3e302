//! Parts that ClickHouse itself moved to `detached/`, though they are not broken.

use serde::{Deserialize, Serialize};

use super::cause::FaultCause;
use crate::base::parse::part_name::{PartName, originals};

/// Of one replica.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SetAside {
    /// Those whose blocks the replica neither has nor waits for, newest first.
    pub parts: Vec<UncoveredPart>,
    /// There are others, which cannot be compared while the replica is read-only.
    pub is_incomplete: bool,
    /// When a recovery plan last made a side table that it has since attached.
    pub rescued_unix: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UncoveredPart {
    pub directory: String,
    /// Moving a directory need not touch its time, so it was detached then or later.
    pub written_unix: i64,
    /// Its partition still has a block as old, in a part that no later mutation has touched. Dropping the partition
    /// would have taken that block too.
    pub has_survivor: bool,
}

/// A plan has a directory renamed to this and its old name, if other parts have its rows.
pub const SPARE_PREFIX: &str = "spare-";
/// A directory that a plan has picked for attaching loses its prefix, and has one of these as its mutation, which
/// ATTACH PART forgets. That tells it from a part that a person has detached.
const STAGED_MARKS: [(FaultCause, i64); 3] = [
    (FaultCause::Ignored, 777_000_001),
    (FaultCause::Unexpected, 777_000_002),
    (FaultCause::Clone, 777_000_003),
];
/// Matches the name of each directory that `reason_and_part` reads.
pub const SET_ASIDE_PATTERN: &str = "^(ignored|unexpected|clone)_|^[^_]+(_[0-9]+){3}_77700000[123]$";

pub fn staged_name(reason: FaultCause, part: &PartName) -> String {
    let PartName { partition, min_block, max_block, level, .. } = part;
    let (_, mark) = STAGED_MARKS.into_iter().find(|(cause, _)| *cause == reason).unwrap_or(STAGED_MARKS[0]);
    format!("{partition}_{min_block}_{max_block}_{level}_{mark}")
}

pub fn is_staged(part: &PartName) -> bool {
    STAGED_MARKS.iter().any(|(_, mark)| *mark == part.mutation)
}

/// The prefix that a directory in `detached/` has or had, and the part that it was.
pub fn reason_and_part(directory: &str) -> Option<(FaultCause, PartName)> {
    if let Some(part) = PartName::parse(directory, false)
        && let Some((reason, _)) = STAGED_MARKS.into_iter().find(|(_, mark)| *mark == part.mutation)
    {
        return Some((reason, part));
    }
    let (prefix, rest) = directory.split_once('_')?;
    let reason = match prefix {
        "ignored" => FaultCause::Ignored,
        "unexpected" => FaultCause::Unexpected,
        "clone" => FaultCause::Clone,
        _ => return None,
    };
    let part = PartName::parse(originals(rest).next()?, false)?;
    // A patch part has no rows of its own, and goes once it is applied.
    (!part.partition.starts_with("patch-")).then_some((reason, part))
}

/// Whether the part is one insert, as it was written.
pub fn is_fresh_insert(part: &PartName) -> bool {
    part.level == 0 && part.mutation == 0
}

/// Newer servers write an insert at level 1 if the engine folds rows. Such a name may also be that of a merge.
pub fn may_be_fresh_insert(part: &PartName) -> bool {
    part.min_block == part.max_block && part.level <= 1 && part.mutation == 0
}
