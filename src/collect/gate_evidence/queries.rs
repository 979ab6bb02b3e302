//! The SQL that compares replicas, and its rows. `tables` is a condition from `among`.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::base::parse::log_entry::part_name;
use crate::base::row::{flag, number};
use crate::base::text::literals;
use crate::collect::part_columns;
use crate::gates::evidence::{QueueEntry, Task};
use crate::model::server::Schema;

/// With more names than this, the server is asked about all, to keep the query short.
const NAMED: usize = 500;

/// Selects at least these tables, in the form that lets a system table skip the others.
pub fn among<'a>(tables: impl Iterator<Item = &'a (String, String)>) -> String {
    let (databases, names): (BTreeSet<&String>, BTreeSet<&String>) =
        tables.map(|name| (&name.0, &name.1)).unzip();
    format!("{} AND {}", one_of("database", &databases), one_of("table", &names))
}

fn one_of(column: &str, values: &BTreeSet<&String>) -> String {
    if values.len() > NAMED { "1".to_owned() } else { format!("{column} IN ({})", literals(values)) }
}

fn content(schema: &Schema, compares_content: bool) -> &'static str {
    if compares_content { part_columns::content(schema) } else { "toUInt64(0)" }
}

#[derive(Deserialize)]
pub struct TableDigest {
    #[serde(deserialize_with = "number")]
    pub digest: u64,
    #[serde(deserialize_with = "number")]
    pub active_rows: u64,
    #[serde(deserialize_with = "number")]
    pub parts_an_hour: u64,
}

/// Each new part is an entry in the log, and stays listed for some minutes after it was merged. Of three spans
/// the busiest counts, so that neither a burst nor a lull hides the pace.
pub fn table_digests(schema: &Schema, tables: &str, compares_content: bool) -> String {
    let pace = |seconds: u32| format!("countIf(modification_time > now() - {seconds}) * {}", 3600 / seconds);
    format!(
        "SELECT database, table, sumIf(cityHash64(name, rows, {}), active) AS digest, \
         sumIf(rows, active) AS active_rows, greatest({}, greatest({}, {})) AS parts_an_hour \
         FROM system.parts WHERE {tables} GROUP BY database, table",
        content(schema, compares_content),
        pace(10),
        pace(60),
        pace(400),
    )
}

#[derive(Deserialize)]
pub struct PartitionDigest {
    pub partition_id: String,
    #[serde(deserialize_with = "number")]
    pub digest: u64,
}

pub fn partition_digests(schema: &Schema, tables: &str, compares_content: bool) -> String {
    format!(
        "SELECT database, table, partition_id, sum(cityHash64(name, rows, {})) AS digest \
         FROM system.parts WHERE active AND {tables} GROUP BY database, table, partition_id",
        content(schema, compares_content)
    )
}

#[derive(Deserialize)]
pub struct PartRow {
    pub name: String,
    pub partition_id: String,
    #[serde(deserialize_with = "number")]
    pub rows: u64,
    #[serde(deserialize_with = "number")]
    pub content: u64,
    #[serde(deserialize_with = "flag")]
    pub keeps_rows: bool,
}

pub fn parts(
    schema: &Schema,
    tables: &str,
    partitions: &BTreeSet<&String>,
    compares_content: bool,
) -> String {
    let keeps_rows = format!("{} AND name NOT LIKE 'patch-%'", part_columns::keeps_rows(schema));
    format!(
        "SELECT database, table, name, partition_id, rows, {} AS content, ({keeps_rows}) AS keeps_rows \
         FROM system.parts WHERE active AND {tables} AND {}",
        content(schema, compares_content),
        one_of("partition_id", partitions)
    )
}

#[derive(Deserialize)]
pub struct EntryRow {
    node_name: String,
    entry_type: String,
    new_part_name: String,
    parts_to_merge: Vec<String>,
    #[serde(deserialize_with = "flag")]
    is_stopped: bool,
}

pub fn queue(tables: &str) -> String {
    format!(
        "SELECT database, table, node_name, type AS entry_type, new_part_name, parts_to_merge, \
         postpone_reason LIKE '%fetches are cancelled%' AS is_stopped \
         FROM system.replication_queue WHERE {tables} AND type != 'MUTATE_PART'"
    )
}

impl From<EntryRow> for QueueEntry {
    fn from(row: EntryRow) -> Self {
        let sources: Option<Vec<_>> = row.parts_to_merge.iter().map(|name| part_name(name)).collect();
        let task = match (row.entry_type.as_str(), part_name(&row.new_part_name), sources) {
            ("GET_PART" | "ATTACH_PART", Some(part), _) => Task::Fetch(part),
            ("DROP_RANGE" | "DROP_PART", Some(range), _) => Task::Drop(range),
            ("MERGE_PARTS", Some(result), Some(sources)) => Task::Merge { result, sources },
            _ => Task::Other,
        };
        Self { znode: row.node_name, task, is_stopped: row.is_stopped }
    }
}
