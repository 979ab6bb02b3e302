//! An ensemble that answers, and has lost its data.

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault};
use super::znode_census::{ZnodeCensus, has_no_znodes};
use crate::base::text::count;
use crate::model::cause::FaultCause;
use crate::model::view::count_tables;

pub fn wiped(context: &Context<'_>, ensemble: &str) -> Outcome {
    let census = ZnodeCensus::of(context.view, ensemble);
    if !census.is_wiped(context.history.was_wiped(ensemble)).or_not_read()? {
        return RIGHT;
    }
    let shards = || context.view.tables.iter().filter(|table| table.ensemble == ensemble);
    let gone = count_tables(shards().filter(|table| has_no_znodes(table) == Some(true)));
    let all = count(count_tables(shards()), "table");
    fault(
        FaultCause::Wiped,
        format!(
            "Ensemble {ensemble} was wiped, or the servers point at the wrong one: it has no znodes for {gone} of \
             its {all}, so they are read-only. Their rows are still on disk, and `replwatch explain` gives \
             one plan for all of them."
        ),
    )
}
