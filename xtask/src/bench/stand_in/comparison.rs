//! The replies to a comparison of replicas. Each table's parts are in one partition.

use serde_json::{Value, json};

use super::original::{SHARED, like};
use super::shape::{DATABASE, Defect, PARTITION, number_of, part_name, table_name, table_path};
use super::{Node, Rows, literals};

const ROWS_PER_PART: usize = 1000;
/// As long as most real hashes.
const HASH: u64 = 10_000_000_000_000_000_000;

/// Of tables or of partitions.
pub fn digests(node: &Node, sql: &str) -> Option<Rows> {
    let merges = merges(node);
    let (parts, digest) = (node.shape.local_parts.max(1) - merges, HASH + merges as u64);
    let changes = json!({"partition_id": PARTITION, "part_count": parts, "digest": digest});
    Some(Box::new(for_each_table(node, sql, changes)?.map(|(_, row)| row)))
}

pub fn parts(node: &Node, sql: &str) -> Option<Rows> {
    let (merges, parts) = (merges(node), node.shape.local_parts);
    let parts_of = move |(_, real): (usize, Value)| {
        (merges..parts).map(move |part| {
            let (name, rows) = if merges > 0 && part == merges {
                (format!("{PARTITION}_0_{part}_1"), ROWS_PER_PART * (part + 1))
            } else {
                (part_name(part), ROWS_PER_PART)
            };
            like(&real, json!({"name": name, "rows": rows, "content": HASH + part as u64}))
        })
    };
    Some(Box::new(for_each_table(node, sql, json!({}))?.flat_map(parts_of)))
}

pub fn writable(node: &Node, sql: &str) -> Option<Rows> {
    let shard = node.shape.shard_of(node.index);
    let with_path =
        move |(table, real): (usize, Value)| like(&real, json!({"writable_path": table_path(shard, table)}));
    Some(Box::new(for_each_table(node, sql, json!({}))?.map(with_path)))
}

/// How many parts of each table this replica has merged into the next.
fn merges(node: &Node) -> usize {
    usize::from(node.shape.defect == Defect::MergedOnOneReplica && node.index == 0)
}

/// The real row, once for each table that the query names, or else for all.
fn for_each_table(
    node: &Node,
    sql: &str,
    changes: Value,
) -> Option<impl Iterator<Item = (usize, Value)> + Send + use<>> {
    let (columns, filter) = sql.split_once(" WHERE ")?;
    let ending = &filter[filter.find(" GROUP BY ").or_else(|| filter.find(" FORMAT "))?..];
    let real = node.original.row(&format!("{columns} WHERE table = '{SHARED}'{ending}"), "table", SHARED)?;
    let real = like(&real, changes);
    let tables: Vec<usize> = match filter.split_once("table IN (") {
        Some((_, rest)) => literals(rest.split_once(')')?.0).map(number_of).collect::<Option<_>>()?,
        None => (0..node.shape.tables).collect(),
    };
    let row = move |table| (table, like(&real, json!({"database": DATABASE, "table": table_name(table)})));
    Some(tables.into_iter().map(row))
}
