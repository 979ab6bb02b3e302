//! ClickHouse 26's engine, in the place of a stopped server: with its data, its config and its HTTP port.
//!
//! The lab has no package of the server itself. The engine runs inside Python, and knows only one user.

use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::Server;
use crate::files::{OrPanic, read_file, temp_dir, write_file};
use crate::process::Process;
use crate::tools;

/// Without an interserver port the engine cannot activate a replica. replwatch judges the locks only of one
/// that is writable, and reads only a queue that has entries, so these three columns are imitated.
const ACTIVE_REPLICAS: &str =
    "(SELECT * REPLACE (0 AS is_readonly, 0 AS is_session_expired, 1 AS queue_size) FROM system.replicas)";

/// Killed on drop.
pub struct Engine26 {
    record: PathBuf,
    _process: Process,
    _dir: TempDir,
}

#[derive(Debug)]
pub struct AnsweredQuery {
    pub sql: String,
    pub error: Option<String>,
}

impl Engine26 {
    /// `user_xml` is like `config/clickhouse-user.xml`. Every query runs with its grants and its profile.
    pub fn replace(server: &Server, user_xml: &str) -> Self {
        assert!(!server.is_running(), "stop {} before the engine takes its place", server.replica);
        let dir = temp_dir();
        let (home, record) = (dir.path(), dir.path().join("queries"));
        // 26 refuses a disk with an element that it does not read.
        let config = String::from_utf8_lossy(&read_file(&server.dir().join("config.xml")))
            .replace("<retry_attempts>1</retry_attempts>", "");
        write_file(home.join("users.xml"), as_default_user(user_xml));
        let mut command = tools::clickhouse_26_engine();
        command
            .arg(server.http_port.to_string())
            .arg(server.dir().join("data"))
            // Importing chdb starts an engine too, which would load a `config.xml` from here.
            .arg(write_file(home.join("engine.xml"), config))
            .arg(&record)
            .arg(ACTIVE_REPLICAS)
            .current_dir(home)
            .env("REPLWATCH_CLICKHOUSE_PASSWORD", "");
        let process = Process::spawn("ClickHouse 26's engine", command, home.join("log"));
        process.wait_first_start(|| server.try_sql("SELECT count() FROM system.replicas"));
        Self { record, _process: process, _dir: dir }
    }

    /// Every query so far, as it was sent.
    pub fn queries(&self) -> Vec<AnsweredQuery> {
        let parse = |line: &str| {
            let query: Value = serde_json::from_str(line).or_panic("read the engine's record");
            let text = |key: &str| query[key].as_str().map(str::to_owned);
            AnsweredQuery { sql: text("sql").expect("a query has SQL"), error: text("error") }
        };
        String::from_utf8_lossy(&read_file(&self.record)).lines().map(parse).collect()
    }
}

/// The profile keeps its name, since the one called `default` is also that of the engine's own work.
fn as_default_user(user_xml: &str) -> String {
    let (profiles, users) = user_xml.split_once("<users>").expect("the file defines a user");
    let profiles = profiles.replace("<profiles>", "<profiles><default/>");
    let users = users.replace("<replwatch>", "<default>").replace("</replwatch>", "</default>");
    format!("{profiles}<users>{users}")
}
