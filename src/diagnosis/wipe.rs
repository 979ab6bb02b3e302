//! An ensemble that answers, and has lost its data.

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault};
use super::znode_census::ZnodeCensus;
use crate::model::cause::FaultCause;

pub fn wiped(context: &Context<'_>, ensemble: &str) -> Outcome {
    let census = ZnodeCensus::of(context.view, ensemble);
    if !census.is_wiped(context.history.was_wiped(ensemble)).or_not_read()? {
        return RIGHT;
    }
    let (gone, all) = (census.gone, census.gone + census.intact + census.unread);
    fault(
        FaultCause::Wiped,
        format!(
            "Ensemble {ensemble} was wiped, or the servers point at the wrong one: it has no znodes for {gone} of \
             its {all} tables, so they are read-only. Their rows are still on disk, and `replwatch explain` gives \
             one plan for all of them."
        ),
    )
}
