//! The daemon's queries, known by their table and first columns, with rows as ClickHouse 25.8 gives them.

use std::collections::BTreeSet;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::shape::{
    CREATED_UNIX, DISK_PATH, FILES, LOCK_ROOT, OBJECT_BYTES, PREFIX, QUEUE_DEPTH, Shape, key, number_of,
    part_directory, part_name, part_number, table_name, table_path, uuid,
};
use super::{Node, Rows, literals, znodes};

const DATABASE: &str = "analytics";
const UPTIME_AT_START: u64 = 86_400;
const FETCH_ERROR: &str = "Code: 234. DB::Exception: No active replica has part 202401_0_0_0 or covering part \
    (cannot execute queue-0000000042: GET_PART). (NO_REPLICA_HAS_PART) (version 25.8.2.1)";

/// The tables and columns that the daemon's queries depend on having.
const SCHEMA: [(&str, &[&str]); 15] = [
    ("databases", &["engine_full"]),
    ("detached_parts", &["modification_time"]),
    ("disks", &["type", "is_remote", "object_storage_type", "metadata_type", "cache_path"]),
    ("distributed_ddl_queue", &["host"]),
    ("dropped_tables", &["table"]),
    ("errors", &["last_error_time", "last_error_message", "remote"]),
    ("merge_tree_settings", &["name"]),
    ("mutations", &["latest_fail_reason"]),
    ("remote_data_paths", &["size"]),
    ("replicas", &["zookeeper_name", "last_queue_update_exception"]),
    ("replicated_fetches", &["table"]),
    ("replicated_merge_tree_settings", &["name"]),
    ("tables", &["uuid", "storage_policy"]),
    ("zookeeper", &["zookeeperName"]),
    ("zookeeper_connection", &["is_expired"]),
];

pub fn answer(node: &Node, sql: &str) -> Option<Rows> {
    let (shape, server) = (node.shape, node.index);
    let table = sql.split_once(" FROM system.").and_then(|(_, rest)| rest.split([' ', ')']).next());
    let selects = |columns: &str| sql.strip_prefix("SELECT ").is_some_and(|rest| rest.starts_with(columns));
    Some(match table.unwrap_or_default() {
        "" if sql == "CHECK GRANT SHOW TABLES ON *.*" => rows([json!(1)]),
        "" if selects("1 ") => rows([json!({"1": 1})]),
        "" if selects("version()") => rows([pulse(node)]),
        "macros" if selects("macro, substitution") => rows([
            json!({"macro": "shard", "substitution": shape.shard_of(server).to_string()}),
            json!({"macro": "replica", "substitution": shape.replica_of(server)}),
        ]),
        "columns" if selects("table, groupArray") => {
            rows(SCHEMA.map(|(table, names)| json!({"table": table, "names": names})))
        }
        "clusters" if selects("cluster, shard_num") => topology(shape, server),
        "zookeeper_connection" if selects("name, is_expired") => {
            rows([json!({"name": "default", "is_expired": 0})])
        }
        "zookeeper" if selects("path, name") => znodes::answer(shape, sql)?,
        "replicas" if selects("database, table, zookeeper_name") => {
            node.replica_polls.lock().expect("a handler panicked").push(Instant::now());
            rows((0..shape.tables).map(move |table| replica(shape, server, table)))
        }
        "replication_queue" if selects("database, table, type AS kind") => {
            rows((0..shape.queued_tables).map(queue))
        }
        "tables" if selects("database, name AS table") => {
            rows((0..shape.tables).map(move |table| definition(shape, server, table)))
        }
        "merge_tree_settings" | "replicated_merge_tree_settings" if selects("name, value") => rows([
            json!({"name": "max_replicated_logs_to_keep", "value": "1000"}),
            json!({"name": "remote_fs_zero_copy_zookeeper_path", "value": LOCK_ROOT}),
            json!({"name": "disable_freeze_partition_for_zero_copy_replication", "value": "1"}),
        ]),
        "settings" if selects("value") => rows([json!({"value": "1"})]),
        "disks" if selects("name FROM") => rows((shape.parts > 0).then(|| json!({"name": "s3"}))),
        "disks" if selects("name, path") => rows([json!({"name": "s3", "path": DISK_PATH, "listed": 1})]),
        "storage_policies" if selects("policy_name") => rows([json!({"name": "s3"})]),
        "parts" if selects("name AS part") => held_parts(shape),
        "parts" if selects("database, table, name, path") => active_parts(shape),
        "remote_data_paths" if selects("path AS disk") => references(shape, sql)?,
        "distributed_ddl_queue" if selects("minIf(entry") => rows([json!({
            "oldest": "", "unfinished": 0, "age_seconds": 0, "waiting_hosts": [], "total": 0, "host_rows": 0,
        })]),
        // A healthy server has nothing to report to these.
        "events" if selects("event AS name") => rows(None),
        "databases" if selects("name, toString(uuid)") => rows(None),
        "merges" | "mutations" | "detached_parts" | "dropped_tables" if selects("database, table") => {
            rows(None)
        }
        _ => return None,
    })
}

fn rows<I>(rows: I) -> Rows
where
    I: IntoIterator<Item = Value>,
    I::IntoIter: Send + 'static,
{
    Box::new(rows.into_iter())
}

fn pulse(node: &Node) -> Value {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("the clock is before 1970").as_secs();
    json!({
        "version": "25.8.2.1", "host": host(node.index), "uuid": uuid(node.index), "now": now,
        "uptime": UPTIME_AT_START + node.started.elapsed().as_secs(),
    })
}

fn host(server: usize) -> String {
    format!("clickhouse-{server:02}")
}

fn topology(shape: Shape, server: usize) -> Rows {
    rows((1..=shape.shards).map(move |shard| {
        let members = (0..shape.servers()).filter(|&member| shape.shard_of(member) == shard);
        let hosts: Vec<String> = members.map(|member| host(member) + ":9000").collect();
        let is_own = u8::from(shape.shard_of(server) == shard);
        json!({"cluster": "main", "number": shard, "is_own": is_own, "hosts": hosts})
    }))
}

fn replica(shape: Shape, server: usize, table: usize) -> Value {
    let (queue, delay) = if table < shape.queued_tables { (QUEUE_DEPTH, 60) } else { (0, 0) };
    json!({
        "database": DATABASE, "table": table_name(table), "zookeeper_name": "default",
        "zookeeper_path": table_path(shape.shard_of(server), table), "replica_name": shape.replica_of(server),
        "is_leader": 1, "is_readonly": 0, "is_session_expired": 0, "absolute_delay": delay,
        "queue_size": queue, "inserts_in_queue": queue, "merges_in_queue": 0, "part_mutations_in_queue": 0,
        "queue_updated_unix": CREATED_UNIX, "oldest_entry_seconds": delay, "queue_exception": "",
    })
}

fn queue(table: usize) -> Value {
    json!({
        "database": DATABASE, "table": table_name(table), "kind": "GET_PART", "failing": 1,
        "entries": QUEUE_DEPTH, "oldest_seconds": 60, "part": part_name(0), "exception": FETCH_ERROR,
        "postponed_because": "",
    })
}

fn definition(shape: Shape, server: usize, table: usize) -> Value {
    let (policy, storage) = match shape.parts {
        0 => ("default", ""),
        _ => ("s3", "storage_policy = 's3', allow_remote_fs_zero_copy_replication = 1, "),
    };
    let engine = format!(
        "ReplicatedMergeTree('{}', '{{replica}}') PARTITION BY toYYYYMM(day) ORDER BY a \
         SETTINGS {storage}index_granularity = 8192",
        table_path(shape.shard_of(server), table)
    );
    json!({"database": DATABASE, "table": table_name(table), "id": uuid(table), "policy": policy, "engine_full": engine})
}

/// One table's parts, and the row that says that its replica is writable.
fn held_parts(shape: Shape) -> Rows {
    let bytes = OBJECT_BYTES * FILES.len();
    let held = move |part: usize| json!({"part": part_name(part), "hold": "Active", "needs_lock": 1, "bytes": bytes});
    let writable = json!({"part": "", "hold": null, "needs_lock": 0, "bytes": UPTIME_AT_START});
    rows((0..shape.parts).map(held).chain([writable]))
}

fn active_parts(shape: Shape) -> Rows {
    rows((0..shape.tables).flat_map(move |table| {
        (0..shape.parts).map(move |part| {
            json!({
                "database": DATABASE, "table": table_name(table), "name": part_name(part),
                "directory": part_directory(table, part), "modified": CREATED_UNIX,
            })
        })
    }))
}

/// The filter is `1`, or else it names part directories and keys.
fn references(shape: Shape, sql: &str) -> Option<Rows> {
    let reference = move |object: usize| json!({"disk": DISK_PATH, "file": shape.file_of(object), "remote_path": key(object), "size": OBJECT_BYTES});
    let (_, filter) = sql.split_once(" AND (")?;
    if filter.starts_with('1') {
        return Some(rows((0..shape.objects()).map(reference)));
    }
    let mut objects = BTreeSet::new();
    for name in literals(filter) {
        if name.starts_with(PREFIX) {
            objects.insert(number_of(name)?);
        } else {
            let mut names = name.rsplit('/').skip(1);
            let (part, table) = (part_number(names.next()?)?, number_of(names.next()?)?);
            let first = shape.first_object(table, part);
            objects.extend(first..first + FILES.len());
        }
    }
    Some(rows(objects.into_iter().map(reference)))
}
