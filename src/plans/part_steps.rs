//! The steps of plans that move single parts between working replicas.

use std::collections::BTreeSet;

use super::builder::{Plan, of_table, table};
use super::case::Case;
use super::znode_change::ZnodeOp;
use crate::base::text::{literal, literals};
use crate::model::evidence::BlockEvidence;
use crate::model::view::Replica;

/// At up to 100 bytes for each, a query stays well under ClickHouse's limit.
pub const PARTS_PER_QUERY: usize = 1000;

pub fn stop_merges(case: &Case<'_>, plan: &mut Plan) {
    for replica in &case.table.replicas {
        stop_merges_on(plan, replica);
    }
}

pub fn stop_merges_on(plan: &mut Plan, replica: &Replica<'_>) {
    let description = format!("Pause merges on {}. Inserts go on.", replica.name);
    plan.run(replica, description, format!("SYSTEM STOP MERGES {}", table(replica)));
}

pub fn start_merges(case: &Case<'_>, plan: &mut Plan) {
    for replica in &case.table.replicas {
        let description = format!("Let merges run on {}.", replica.name);
        plan.run(replica, description, format!("SYSTEM START MERGES {}", table(replica)));
    }
}

/// Appends entries to the table's log, as its replicas do.
pub struct Log<'a> {
    server_time: &'a str,
    next_index: u64,
}

impl<'a> Log<'a> {
    pub fn of(evidence: &'a BlockEvidence) -> Self {
        Self { server_time: &evidence.server_time, next_index: evidence.records.log_end }
    }

    /// `command` is the entry's kind and its part, each on a line.
    pub fn append(
        &mut self,
        case: &Case<'_>,
        plan: &mut Plan,
        description: String,
        source: &str,
        command: &str,
    ) {
        let value = format!(
            "format version: 4\ncreate_time: {}\nsource replica: {source}\nblock_id: \n{command}\n",
            self.server_time
        );
        let path = format!("{}/log/log-{:010}", case.table.path, self.next_index);
        plan.znode(case, description, ZnodeOp::Create { value, sequential: true }, path);
        self.next_index = self.next_index.saturating_add(1);
    }
}

/// Returns once every replica has read the log, and has done all in these partitions but its merges.
pub fn wait_for_parts(case: &Case<'_>, plan: &mut Plan, partitions: &BTreeSet<&str>) {
    let partitions: Vec<_> = partitions.iter().collect();
    for replica in &case.table.replicas {
        let (name, of_table) = (replica.name, of_table(replica));
        let start = format!("SYSTEM START FETCHES {}", table(replica));
        plan.run(replica, format!("Let {name} fetch parts, in case that was stopped."), start);
        let has_read = format!(
            "SELECT count() FROM system.replicas WHERE {of_table} AND NOT is_readonly AND log_pointer > log_max_index"
        );
        plan.wait(replica, format!("Wait until {name} has read the log."), has_read);
        for partitions in partitions.chunks(PARTS_PER_QUERY) {
            let is_done = format!(
                "SELECT count() = 0 FROM system.replication_queue WHERE {of_table} \
                 AND type IN ('GET_PART', 'ATTACH_PART', 'DROP_RANGE', 'DROP_PART') \
                 AND splitByChar('_', new_part_name)[1] IN ({})",
                literals(partitions)
            );
            plan.wait(replica, format!("Wait until {name} has no part left to fetch or detach."), is_done);
        }
    }
}

/// `FROM ... WHERE ...`, with a row for each of these directories that is in the replica's `detached/`.
pub fn in_detached<T: AsRef<str>>(replica: &Replica<'_>, names: impl IntoIterator<Item = T>) -> String {
    format!("FROM system.detached_parts WHERE {} AND name IN ({})", of_table(replica), literals(names))
}

/// ATTACH PART uses its directory up, so it cannot bring the same rows twice. It fires no materialized view.
pub fn attach(plan: &mut Plan, replica: &Replica<'_>, directory: &str) {
    // Otherwise ClickHouse skips a part whose content equals a recent one's.
    let sql = format!(
        "ALTER TABLE {} ATTACH PART {} SETTINGS insert_deduplicate = 0",
        table(replica),
        literal(directory)
    );
    plan.run(replica, format!("Attach detached/{directory} on {}, for every replica.", replica.name), sql)
        .done_if(format!("SELECT count() = 0 {}", in_detached(replica, [directory])));
}

/// Says which one fact keeps the plan from having steps.
pub fn say_obstacle(plan: &mut Plan, fact: &str) {
    plan.say(format!("No safe step is known, because {fact}."));
}
