//! One ClickHouse server.

use std::ops::Deref;
use std::path::Path;

use tempfile::TempDir;

use crate::files::{OrPanic, temp_dir, write_file};
use crate::http::{Fetch, HTTP, loopback_url};
use crate::ports::free_port;
use crate::process::Process;
use crate::tools;

/// The user that `config/clickhouse-user.xml` defines. On 18.16, which has no grants, it is only read-only.
pub const MONITOR_USER: &str = "replwatch";
pub const MONITOR_PASSWORD: &str = "lab-monitor-password";
/// A `readonly=1` user whose profile does not show frozen parts.
pub const PLAIN_USER: &str = "plain";
pub const PLAIN_PASSWORD: &str = "lab-plain-password";

const MONITOR_XML: &str = include_str!("../../../config/clickhouse-user.xml");

/// Embedded builds wait for mutations, which a stock server does not. Disks take their retries from here.
const ADMIN_SETTINGS: &str = "<mutations_sync>0</mutations_sync><s3_retry_attempts>1</s3_retry_attempts>";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V25_8,
    V24_8,
    V18_16,
}

pub(super) struct ServerPlan {
    pub version: Version,
    pub shard: u32,
    pub replica: String,
    pub tcp_port: u16,
    pub https_port: Option<u16>,
    pub extra_config: Vec<String>,
    pub extra_users: Vec<String>,
}

/// Dereferences to its [`Process`].
pub struct Server {
    pub version: Version,
    pub shard: u32,
    pub replica: String,
    pub http_port: u16,
    pub tcp_port: u16,
    pub https_port: Option<u16>,
    process: Process,
    dir: TempDir,
}

impl Server {
    pub(super) fn spawn(plan: &ServerPlan, shards: &str, sections: &str) -> Self {
        let (dir, http_port) = (temp_dir(), free_port());
        let home = dir.path();
        let https =
            plan.https_port.map(|port| format!("<https_port>{port}</https_port>")).unwrap_or_default();
        let config = format!(
            include_str!("server.xml"),
            dir = home.display(),
            http_port = http_port,
            tcp_port = plan.tcp_port,
            interserver_port = free_port(),
            shard = plan.shard,
            replica = plan.replica,
            shards = shards,
            sections = https + sections,
        );
        let config = write_file(home.join("config.xml"), config);
        write_users(home, plan.version);
        for (folder, extras) in [("config.d", &plan.extra_config), ("users.d", &plan.extra_users)] {
            for (index, xml) in extras.iter().enumerate() {
                write_override(home, folder, &format!("extra-{index:02}"), xml);
            }
        }
        let mut command = tools::clickhouse_server(plan.version);
        command
            .arg(format!("--config-file={}", config.display()))
            .current_dir(home)
            // With a watchdog, signals would reach it and not the server.
            .env("CLICKHOUSE_WATCHDOG_ENABLE", "0")
            .env("REPLWATCH_CLICKHOUSE_PASSWORD", MONITOR_PASSWORD);
        Self {
            version: plan.version,
            shard: plan.shard,
            replica: plan.replica.clone(),
            http_port,
            tcp_port: plan.tcp_port,
            https_port: plan.https_port,
            process: Process::spawn(&format!("ClickHouse {}", plan.replica), command, home.join("log")),
            dir,
        }
    }

    pub fn url(&self) -> String {
        loopback_url(false, self.http_port)
    }

    #[track_caller]
    pub fn https_url(&self) -> String {
        loopback_url(true, self.https_port.expect("the cluster was built without HTTPS"))
    }

    /// `host:port` of its HTTP URL, which is replwatch's `server` label.
    pub fn label(&self) -> String {
        format!("127.0.0.1:{}", self.http_port)
    }

    /// Holds `config.xml`, `config.d`, `users.d` and `data`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes `config.d/<name>.xml`, from elements without a root. Restart the server to be sure it applies.
    pub fn write_config(&self, name: &str, xml: &str) {
        write_override(self.dir(), "config.d", name, xml);
    }

    /// Writes `users.d/<name>.xml`, which the server picks up within seconds.
    pub fn write_users(&self, name: &str, xml: &str) {
        write_override(self.dir(), "users.d", name, xml);
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.try_sql(statement).or_panic(format_args!("run `{statement:.500}` on {}", self.replica))
    }

    pub fn try_sql(&self, statement: &str) -> Result<String, String> {
        self.try_sql_as("default", "", statement)
    }

    pub fn try_sql_as(&self, user: &str, password: &str, statement: &str) -> Result<String, String> {
        let url = format!("{}/?wait_end_of_query=1", self.url());
        let request = HTTP.post(url).basic_auth(user, Some(password)).body(statement.to_owned());
        Ok(request.fetch_text()?.trim().to_owned())
    }

    pub(super) fn ping(&self) -> Result<String, String> {
        self.try_sql("SELECT 1")
    }

    /// Kills it if it runs, starts it and waits until it answers.
    pub fn restart(&self) {
        self.kill();
        self.start();
        self.wait_restart(|| self.ping());
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

fn write_override(home: &Path, folder: &str, name: &str, xml: &str) {
    write_file(home.join(folder).join(format!("{name}.xml")), format!("<clickhouse>{xml}</clickhouse>"));
}

fn write_users(home: &Path, version: Version) {
    let reader = |name: &str, password: &str| {
        format!(
            "<{name}><password>{password}</password><profile>plain</profile><quota>default</quota>\
             <networks><ip>127.0.0.1</ip></networks></{name}>"
        )
    };
    let mut readers = reader(PLAIN_USER, PLAIN_PASSWORD);
    let admin_settings = if version == Version::V18_16 {
        readers += &reader(MONITOR_USER, MONITOR_PASSWORD);
        ""
    } else {
        // Files merge in order of name: this one goes first, so that a test's own can override it.
        write_file(home.join("users.d/00-replwatch.xml"), MONITOR_XML);
        ADMIN_SETTINGS
    };
    let users = format!(include_str!("users.xml"), admin_settings = admin_settings, readers = readers);
    write_file(home.join("users.xml"), users);
}
