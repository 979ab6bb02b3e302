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

/// The prefix of a directory in `detached/`, and the part that it was.
pub fn reason_and_part(directory: &str) -> Option<(FaultCause, PartName)> {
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
