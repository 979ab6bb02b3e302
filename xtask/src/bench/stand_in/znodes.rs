//! `system.zookeeper`, which gives every child of a path, the unwanted ones too.

use serde_json::json;

use super::shape::{CREATED_UNIX, LOCK_ROOT, Shape, key, number_of, part_name, part_number, uuid};
use super::{Rows, literals};

const OF_TABLE: &str = "alter_partition_version async_blocks block_numbers blocks columns leader_election log \
    lost_part_count metadata mutations nonincrement_block_numbers part_moves_shard pinned_part_uuids quorum \
    replicas table_shared_id temp";
const OF_REPLICA: &str = "columns creator_info flags host is_active is_lost log_pointer \
    max_processed_insert_time metadata metadata_version min_unprocessed_insert_time mutation_pointer parts queue";

pub fn answer(shape: Shape, sql: &str) -> Option<Rows> {
    let (columns, filter) = sql.split_once(" WHERE path ")?;
    let with_data = columns.contains(" AS value");
    let lists = literals(filter).map(|path| Some((path.to_owned(), children(shape, path)?)));
    let lists: Vec<(String, Vec<String>)> = lists.collect::<Option<_>>()?;
    Some(Box::new(lists.into_iter().flat_map(move |(path, names)| {
        names.into_iter().map(move |name| {
            if !with_data {
                return json!({"path": path, "name": name});
            }
            json!({
                "path": path, "name": name, "value": value(&path, &name), "version": 0, "czxid": 7,
                "created_unix_millis": CREATED_UNIX * 1000 + 999, "modified_unix_millis": CREATED_UNIX * 1000,
                "ephemeral": u8::from(name == "is_active"), "children": if name == "log" { 42 } else { 0 },
            })
        })
    })))
}

fn children(shape: Shape, path: &str) -> Option<Vec<String>> {
    let words = |text: &str| -> Vec<String> { text.split(' ').map(str::to_owned).collect() };
    let replicas = || -> Vec<String> { (0..shape.replicas).map(|server| shape.replica_of(server)).collect() };
    let names: Vec<&str> = path.split('/').skip(1).collect();
    Some(match names[..] {
        [""] => words("clickhouse zookeeper"),
        ["clickhouse", "tables", _, _] => words(OF_TABLE),
        ["clickhouse", "tables", _, _, "replicas"] => replicas(),
        ["clickhouse", "tables", _, _, "replicas", _] => words(OF_REPLICA),
        _ if !path.starts_with(LOCK_ROOT) => return None,
        [_, _] => words("zero_copy_s3"),
        [_, _, _] => (0..shape.tables).map(uuid).collect(),
        [_, _, _, _] => (0..shape.parts).map(part_name).collect(),
        [_, _, _, table, part] => {
            vec![key(shape.first_object(number_of(table)?, part_number(part)?)).replace('/', "_")]
        }
        [_, _, _, _, _, _] => replicas(),
        _ => return None,
    })
}

fn value(parent: &str, name: &str) -> String {
    match name {
        "table_shared_id" => return number_of(parent).map(uuid).unwrap_or_default(),
        "is_lost" | "metadata_version" => "0",
        "log_pointer" => "42",
        "columns" => "columns format version: 1\n2 columns:\n`a` UInt64\n`b` String\n",
        "metadata" => "metadata format version: 1\ndate column: \nindex granularity: 8192\nprimary key: a\n",
        "host" => "host: clickhouse.internal\nport: 9009\ntcp_port: 9000\nscheme: http\n",
        _ => "",
    }
    .to_owned()
}
