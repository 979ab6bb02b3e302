//! `system.zookeeper`: each directory is a copy of a real one, with the unwanted children too.

use serde_json::{Value, json};

use super::original::{SHARED, like};
use super::shape::{LOCK_ROOT, key, number_of, part_name, part_number, uuid};
use super::{Node, Rows, literals};

pub fn answer(node: &Node, sql: &str) -> Option<Rows> {
    let (columns, filter) = sql.split_once(" WHERE ")?;
    // What comes before the paths guards against a walk of the whole tree.
    let (_, filter) = filter.split_once("path = ").or_else(|| filter.split_once("path IN "))?;
    let table = node.original.cluster.table_path(0, SHARED);
    let mut directories: Vec<Rows> = Vec::new();
    for path in literals(filter) {
        let (real_path, names) = original_of(node, path, &table)?;
        let real = node.original.rows(&format!("{columns} WHERE path = '{real_path}' FORMAT JSONEachRow"));
        let path = path.to_owned();
        directories.push(match names {
            Some(names) => {
                let real = like(real.first()?, json!({"path": path}));
                Box::new(names.into_iter().map(move |name| like(&real, json!({"name": name}))))
            }
            None => Box::new((0..real.len()).map(move |index| moved(&real[index], &path))),
        });
    }
    Some(Box::new(directories.into_iter().flatten()))
}

/// The real directory, and the names of the copy's children if they are not the real ones.
fn original_of(node: &Node, path: &str, table: &str) -> Option<(String, Option<Vec<String>>)> {
    let shape = node.shape;
    let replicas = || Some((0..shape.replicas).map(|server| shape.replica_of(server)).collect());
    let steps: Vec<&str> = path.split('/').skip(1).collect();
    let in_locks = || node.original.lock.split('/').take(steps.len() + 1).collect::<Vec<_>>().join("/");
    Some(match steps[..] {
        [""] => (path.to_owned(), None),
        ["clickhouse", "tables", _, _] => (table.to_owned(), None),
        ["clickhouse", "tables", _, _, "replicas"] => (format!("{table}/replicas"), replicas()),
        ["clickhouse", "tables", _, _, "replicas", _] => (format!("{table}/replicas/r1"), None),
        // Looked up after a failed reading of the znodes, as when the server that was asked hangs.
        ["clickhouse", "tables", _, _, "replicas", _, "parts"] => {
            (format!("{table}/replicas/r1/parts"), Some((0..shape.local_parts).map(part_name).collect()))
        }
        _ if !path.starts_with(LOCK_ROOT) => return None,
        [_, _] => (in_locks(), None),
        [_, _, _] => (in_locks(), Some((0..shape.tables).map(uuid).collect())),
        [_, _, _, _] => (in_locks(), Some((0..shape.parts).map(part_name).collect())),
        [_, _, _, table, part] => {
            let object = key(shape.first_object(number_of(table)?, part_number(part)?));
            (in_locks(), Some(vec![object.replace('/', "_")]))
        }
        [_, _, _, _, _, _] => (in_locks(), replicas()),
        _ => return None,
    })
}

fn moved(real: &Value, path: &str) -> Value {
    match real["name"].as_str() {
        Some("table_shared_id") => like(real, json!({"path": path, "value": number_of(path).map(uuid)})),
        _ => like(real, json!({"path": path})),
    }
}
