//! An ensemble that answers, and has lost its data.

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault};
use super::znode_census::{ZnodeCensus, has_no_znodes};
use crate::model::cause::FaultCause;

pub fn wiped(context: &Context<'_>, ensemble: &str) -> Outcome {
    let census = ZnodeCensus::of(context.view, ensemble);
    if !census.is_wiped(context.history.was_wiped(ensemble)).or_not_read()? {
        return RIGHT;
    }
    let mut tables = context.view.tables.iter().filter(|table| table.ensemble == ensemble);
    let first = tables.find(|table| has_no_znodes(table) == Some(true)).or_not_read()?;
    let (gone, all) = (census.gone, census.gone + census.intact + census.unread);
    fault(
        FaultCause::Wiped,
        format!(
            "Ensemble {ensemble} was wiped, or the servers point at the wrong one: it has no znodes for {gone} of \
             its {all} tables, so they are read-only. Their rows are still on disk, and each has a plan, such as \
             `{}`.",
            first.explain_command()
        ),
    )
}
