//! What is left of a table's znodes, and how to remove it.

use crate::base::hash::hash;
use crate::base::parse::{definition, engine};
use crate::base::text::literal;
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::evidence::RESCUE_DATABASE;
use crate::model::view::Replica;
use crate::plans::builder::{Plan, of_table, table};
use crate::plans::case::Case;
use crate::plans::znode_change::ZnodeOp;
use crate::plans::{mark, znode_query};

pub const TEMPORARY_REPLICA: &str = "replwatch_seed";

/// The children that ClickHouse gives a table's path, by how their names start.
const OWN_ZNODES: &str = "alter_partition_version async_blocks block_numbers blocks columns deduplication_hashes \
    leader_election lightweight_updates log lost_part_count metadata mutations nonincrement_block_numbers part_moves_shard \
    pinned_part_uuids quorum table_shared_id temp zero_copy_";

/// The name of one of this plan's tables in the rescue database.
pub fn side_table(case: &Case<'_>, purpose: &str) -> String {
    format!("{purpose}_{:08x}_{}", hash((case.table.ensemble, case.table.path)) >> 32, case.stamp())
}

/// `FROM` and `WHERE` for a znode's children. The error says why a server cannot list them.
pub fn children(case: &Case<'_>, path: &str) -> Result<String, &'static str> {
    znode_query::obstacle(case)
        .map_or_else(|| Ok(znode_query::children(case.view, case.table.ensemble, path)), Err)
}

/// The statement that creates one more replica of the table, as `name` in the rescue database.
pub fn temporary_replica(case: &Case<'_>, like: &Replica<'_>, name: &str) -> Result<String, &'static str> {
    let engine_full = &case.definition(like).ok_or("the table's definition cannot be read")?.engine_full;
    if definition::may_hold_secret("MergeTree", engine_full) {
        return Err("the table's definition has an inline disk or a secret, which no plan may quote");
    }
    if case.table.path.contains('{') {
        return Err("the table's path has a brace, which a temporary replica would take for a macro");
    }
    let path = match case.view.snapshot.zookeeper_name(case.table.ensemble) {
        DEFAULT_ENSEMBLE => case.table.path.to_owned(),
        ensemble => format!("{ensemble}:{}", case.table.path),
    };
    let engine = engine::clauses(engine_full)
        .and_then(|_| definition::with_argument(&format!("ENGINE = {engine_full}"), 0, &literal(&path)))
        .and_then(|engine| definition::with_argument(&engine, 1, &literal(TEMPORARY_REPLICA)))
        .ok_or("the table is defined in the old syntax, from which no temporary replica can be made")?;
    Ok(format!("CREATE TABLE IF NOT EXISTS {RESCUE_DATABASE}.{name} AS {} {engine}", table(like)))
}

pub fn create_rescue_database(plan: &mut Plan, on: &Replica<'_>) {
    plan.run(on, "Create the database for the plan's own tables.", mark::create_database_sql());
}

fn has_empty_list_of_replicas(case: &Case<'_>) -> bool {
    case.evidence.is_some_and(|evidence| evidence.has_leftover_znodes)
}

/// The children of a path that has no list of replicas. ClickHouse itself removes one that is marked as dropped.
fn stump<'a>(case: &Case<'a>) -> Option<&'a [String]> {
    case.evidence?.stump.as_deref().filter(|names| !names.iter().any(|name| name == "dropped"))
}

pub fn can_be_cleared(case: &Case<'_>, source: &Replica<'_>) -> Result<(), &'static str> {
    let is_own = |name: &String| OWN_ZNODES.split_whitespace().any(|own| name.starts_with(own));
    if has_empty_list_of_replicas(case) {
        temporary_replica(case, source, "")?;
    } else if stump(case).is_some_and(|names| !names.iter().all(is_own)) {
        return Err(
            "the table's path holds znodes that are not a table's, which a restore would have to delete",
        );
    }
    Ok(())
}

pub fn remark(case: &Case<'_>, plan: &mut Plan) {
    if has_empty_list_of_replicas(case) || stump(case).is_some() {
        plan.say(
            "The table's own znodes remain, with no replica. They are removed first, or SYSTEM RESTORE REPLICA would \
             leave every part in detached/.",
        );
    }
}

/// After these steps, the next replica to register is the table's first.
pub fn clear(case: &Case<'_>, plan: &mut Plan, source: &Replica<'_>) {
    let name = side_table(case, "sweeper");
    if let Some(create) =
        temporary_replica(case, source, &name).ok().filter(|_| has_empty_list_of_replicas(case))
    {
        create_rescue_database(plan, source);
        plan.run(source, "Register an empty, temporary replica under the old znodes.", create);
        plan.run(
            source,
            "Drop it. If it is the last replica, the table's old znodes go with it.",
            format!("DROP TABLE IF EXISTS {RESCUE_DATABASE}.{name} SYNC"),
        );
    }
    let query = match children(case, case.table.path) {
        Ok(children) => format!("SELECT count() = 0 {children} AND name = 'replicas'"),
        Err(_) => format!(
            "SELECT count() FROM system.replicas WHERE {} AND is_readonly AND total_replicas = 0",
            of_table(source)
        ),
    };
    let description = "Check that nobody has registered a replica meanwhile.";
    if stump(case).is_some() {
        plan.require(source, description, query.clone());
        let mark = "Mark the old znodes as dropped, so that ClickHouse removes them.";
        plan.znode(case, mark, ZnodeOp::CREATE_EMPTY, format!("{}/dropped", case.table.path));
    }
    plan.require(source, description, query);
}

pub fn reload(plan: &mut Plan, replica: &Replica<'_>) {
    let description = format!("Make {} notice that its znodes are gone.", replica.name);
    plan.run(replica, description, format!("SYSTEM RESTART REPLICA {}", table(replica)));
}
