//! The server's own counts of replication errors and of requests to its object store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Collector, Scope, Stage};
use crate::failure::Failure;
use crate::parse::error_text;
use crate::sources::clickhouse::number;
use crate::text::literals;
use crate::watch::Poll;

/// The replication and storage codes, the most telling first.
pub const ERRORS: [&str; 11] = [
    "ALL_REPLICAS_LOST",
    "NOT_A_LEADER",
    "ZERO_COPY_REPLICATION_ERROR",
    "TOO_MANY_UNEXPECTED_DATA_PARTS",
    "TABLE_IS_READ_ONLY",
    "S3_ERROR",
    "HDFS_ERROR",
    "NOT_ENOUGH_SPACE",
    "CHECKSUM_DOESNT_MATCH",
    "NO_ZOOKEEPER",
    "KEEPER_EXCEPTION",
];

/// HDFS reads and writes fail with these general codes; only the message says that it was HDFS.
const GENERAL_ERRORS: [&str; 2] = ["NETWORK_ERROR", "CANNOT_OPEN_FILE"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ErrorCount {
    #[serde(deserialize_with = "number")]
    pub count: u64,
    #[serde(deserialize_with = "number")]
    pub last_seconds_ago: u64,
    pub last_message: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Requests {
    pub total: u64,
    pub failed: u64,
    pub throttled: u64,
    pub micros: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ServerCounters {
    /// Each of `ERRORS`, at 0 if it never occurred. Empty on a server without `system.errors`.
    pub errors: BTreeMap<String, ErrorCount>,
    /// Requests of the server's S3 disks: `read` and `write`. Empty until it has made one.
    pub store: BTreeMap<String, Requests>,
    /// Rises when a part is given up as lost.
    pub data_loss_events: u64,
}

impl ServerCounters {
    /// The codes that HDFS failures show under.
    pub fn hdfs_errors(&self) -> impl Iterator<Item = (&str, &ErrorCount)> {
        let is_hdfs = |name: &str, error: &ErrorCount| {
            name == "HDFS_ERROR" || (GENERAL_ERRORS.contains(&name) && error.last_message.contains("HDFS"))
        };
        self.errors.iter().map(|(name, error)| (name.as_str(), error)).filter(move |(n, e)| is_hdfs(n, e))
    }
}

#[derive(Default)]
pub struct Counters;

impl Collector for Counters {
    type Output = ServerCounters;
    const SCOPE: Scope = Scope::Server;
    const STAGE: Stage = Stage::State;

    async fn collect(&mut self, poll: Poll<'_>) -> Result<ServerCounters, Failure> {
        #[derive(Deserialize)]
        struct Row {
            name: String,
            #[serde(flatten)]
            value: ErrorCount,
        }
        let server = poll.server()?;
        let schema = &server.info.schema;
        let names = || ERRORS.iter().chain(&GENERAL_ERRORS);
        let mut counters = ServerCounters::default();
        let mut sql =
            "SELECT event AS name, value AS count, toInt64(0) AS last_seconds_ago, '' AS last_message \
            FROM system.events WHERE event LIKE 'DiskS3%' OR event = 'ReplicatedDataLoss'"
                .to_owned();
        if schema.has_table("errors") {
            counters.errors = names().map(|name| (name.to_string(), ErrorCount::default())).collect();
            sql += &format!(
                " UNION ALL SELECT name, value, toInt64(greatest(now() - {}, 0)), substring({}, 1, 600) \
                 FROM system.errors WHERE name IN ({}) AND NOT {}",
                schema.column_or("errors", "last_error_time", "toDateTime(0)"),
                schema.column_or("errors", "last_error_message", "''"),
                literals(names()),
                schema.column_or("errors", "remote", "0"),
            );
        }
        let mut events = BTreeMap::new();
        for Row { name, value } in server.client.rows(&sql).await? {
            match counters.errors.get_mut(&name) {
                Some(error) => {
                    *error = ErrorCount { last_message: error_text::gist(&value.last_message), ..value }
                }
                None => drop(events.insert(name, value.count)),
            }
        }
        counters.data_loss_events = events.remove("ReplicatedDataLoss").unwrap_or(0);
        for operation in ["Read", "Write"].into_iter().filter(|_| !events.is_empty()) {
            let event = |name: &str| events.get(&format!("DiskS3{operation}{name}")).copied().unwrap_or(0);
            let throttled = event("RequestsThrottling");
            let failed = event("RequestsErrors").saturating_add(throttled);
            let requests =
                Requests { total: event("RequestsCount"), failed, throttled, micros: event("Microseconds") };
            counters.store.insert(operation.to_lowercase(), requests);
        }
        Ok(counters)
    }
}
