//! The SQL of a comparison. `tables` is a condition from `among`.

use std::collections::BTreeSet;

use crate::base::text::literals;
use crate::collect::part_columns::{content, keeps_rows};
use crate::model::server::Schema;

/// With more names than this, the server is asked about all its tables, to keep the query short.
const NAMED_TABLES: usize = 500;

/// A server checks a part of unknown status after five minutes, and once more if it was still too young.
const RECENT_SECONDS: u32 = 720;

/// Patch parts hold no data rows.
const DATA_PARTS: &str = "active AND engine LIKE 'Replicated%' AND name NOT LIKE 'patch-%'";

/// Selects at least these tables, in the form that lets a system table skip the others.
pub fn among<'a>(tables: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let (databases, names): (BTreeSet<&str>, BTreeSet<&str>) = tables.unzip();
    if databases.len().max(names.len()) > NAMED_TABLES {
        return "1".to_owned();
    }
    format!("database IN ({}) AND table IN ({})", literals(databases), literals(names))
}

fn digests(schema: &Schema, keys: &str, tables: &str) -> String {
    let content = content(schema);
    format!(
        "SELECT {keys}, count() AS part_count, sum(cityHash64(name, rows, {content})) AS digest \
         FROM system.parts WHERE {DATA_PARTS} AND {tables} GROUP BY {keys}"
    )
}

pub fn table_digests(schema: &Schema, tables: &str) -> String {
    digests(schema, "database, table", tables)
}

pub fn partition_digests(schema: &Schema, tables: &str) -> String {
    digests(schema, "database, table, partition_id", tables)
}

/// `partitions` is a list of literals.
pub fn parts(schema: &Schema, tables: &str, partitions: &str) -> String {
    let (content, keeps_rows) = (content(schema), keeps_rows(schema));
    format!(
        "SELECT database, table, name, rows, {content} AS content, ({keeps_rows}) AS keeps_rows, \
         (modification_time > now() - {RECENT_SECONDS}) AS is_recent \
         FROM system.parts WHERE {DATA_PARTS} AND {tables} AND partition_id IN ({partitions})"
    )
}

pub fn queue(_: &Schema, tables: &str) -> String {
    format!(
        "SELECT database, table, type AS entry_type, new_part_name, parts_to_merge \
         FROM system.replication_queue WHERE {tables}"
    )
}

/// None of these columns costs ZooKeeper a read.
pub fn writable(_: &Schema, tables: &str) -> String {
    format!(
        "SELECT database, table, zookeeper_path AS writable_path FROM system.replicas \
         WHERE {tables} AND is_readonly = 0 AND is_session_expired = 0"
    )
}
