//! The small real cluster whose replies the stand-in multiplies. Each request reaches it once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use xtask::{Cluster, MONITOR_PASSWORD, MONITOR_USER, Minio, Version, ZERO_COPY};

/// A healthy table on a local disk.
pub const LOCAL: &str = "local";
/// A healthy zero-copy table with one part.
pub const SHARED: &str = "shared";
/// A table with a fetch that keeps failing.
pub const QUEUED: &str = "queued";

pub struct Original {
    pub cluster: Cluster,
    /// The path of the first server's lock on the part of `SHARED`.
    pub lock: String,
    /// One `Contents` element of a listing of the bucket.
    pub listed_object: String,
    replies: Mutex<HashMap<String, Arc<[Value]>>>,
}

impl Original {
    pub fn start() -> Arc<Self> {
        let cluster = Cluster::builder(&[Version::V25_8; 2]).minio().start();
        for (table, settings) in [(LOCAL, ""), (SHARED, ZERO_COPY), (QUEUED, "")] {
            cluster.create_table(table, settings);
        }
        cluster.insert(0, SHARED, 1);
        cluster.sql(0, &format!("SYSTEM STOP FETCHES d.{QUEUED}"));
        cluster.insert(1, QUEUED, 1);
        cluster.stop_replica(1, QUEUED);
        cluster.sql(0, &format!("SYSTEM START FETCHES d.{QUEUED}"));
        cluster.wait_until(0, "SELECT count() FROM system.replication_queue WHERE last_exception != ''");

        let locks = cluster.zk().descendants(&cluster.lock_dir(SHARED));
        let lock = locks.into_iter().find(|path| path.ends_with("/r1")).expect("the part has no lock");
        let listed_object = cluster.minio().list(Minio::PREFIX).pop().expect("the bucket is empty").xml;
        Arc::new(Self { cluster, lock, listed_object, replies: Mutex::default() })
    }

    /// What the first server answers the monitoring user.
    pub fn rows(&self, sql: &str) -> Arc<[Value]> {
        let mut replies = self.replies.lock().expect("a query failed");
        let ask = || {
            let reply = self.cluster.servers[0].try_sql_as(MONITOR_USER, MONITOR_PASSWORD, sql);
            let reply = reply.unwrap_or_else(|error| panic!("the real server refused `{sql}`: {error}"));
            reply.lines().map(|line| serde_json::from_str(line).expect("a row is JSON")).collect()
        };
        replies.entry(sql.to_owned()).or_insert_with(ask).clone()
    }

    /// The first row with this value in this column.
    pub fn row(&self, sql: &str, column: &str, value: &str) -> Option<Value> {
        self.rows(sql).iter().find(|row| row[column] == value).cloned()
    }
}

/// A real row with other values in some columns. Columns that were not selected stay out.
pub fn like(row: &Value, changes: Value) -> Value {
    let mut row = row.clone();
    for (column, value) in changes.as_object().into_iter().flatten() {
        if let Some(field) = row.get_mut(column) {
            field.clone_from(value);
        }
    }
    row
}
