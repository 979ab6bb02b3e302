//! Clearing `is_lost`.

use crate::model::view::Replica;
use crate::plans::builder::Plan;
use crate::plans::case::Case;
use crate::plans::step::Step;
use crate::plans::znode_change::ZnodeOp;

pub const NO_RESTART: &str =
    "Restart nothing meanwhile: a restart just after a clone can leave a replica empty and read-only.";

/// If the replica has stopped since, the log may have outrun it. The flag's version would not show that, as it is set
/// already.
pub fn clear_flag_of_running(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    if case.registration(replica).is_some() {
        plan.require_writable(replica);
        clear_flag(case, plan, replica);
    }
}

/// `None` without a fresh reading of the flag's version.
pub fn clear_flag<'p>(case: &Case<'_>, plan: &'p mut Plan, replica: &Replica<'_>) -> Option<&'p mut Step> {
    let op = ZnodeOp::Set { value: "0".to_owned(), version: case.registration(replica)?.is_lost_version };
    let description = format!(
        "Clear is_lost of {}. If the version is refused, things have changed: ask again.",
        replica.name
    );
    Some(plan.znode(case, description, op, format!("{}/is_lost", case.replica_path(replica))))
}
