//! Rows that ClickHouse has detached. Only a person can tell whether they are wanted, so this is advice.

use super::builder::Plan;
use super::case::Case;
use crate::diagnosis::condition::Kind;
use crate::model::evidence::Local;

pub fn plan(case: &Case<'_>, plan: &mut Plan) {
    // An unfinished recovery has the same rows in a side table, and they must come back only once.
    let is_being_rescued = case.table.replicas.iter().any(|replica| {
        matches!(case.local(replica), Some(Local::Table { side_tables, .. }) if !side_tables.is_empty())
    });
    if is_being_rescued || !case.has_fault(Kind::RowsDetached) {
        return;
    }
    plan.advise("Copy detached/ of the replica that is named above. It may be the only copy of those rows.");
    plan.advise(
        "If the rows are wanted, then on that one replica, for each of those parts: take the prefix off its \
         directory's name, and run ALTER TABLE <table> ATTACH PART '<name>'. Then repeat any mutation that it missed.",
    )
    .risk(
        "A part is named <partition>_<first block>_<last block>_<level>. Attaching two whose blocks overlap, or one \
         that was merged from a part that is still active, doubles rows.",
    );
}
