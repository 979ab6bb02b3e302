//! HDFS: one NameNode and one DataNode.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::files::{OrPanic, create_dir, temp_dir, write_file};
use crate::http::{Fetch, HTTP, loopback_url};
use crate::ports::free_port;
use crate::process::Process;
use crate::tools;

const LOGGING: &str = "log4j.rootLogger=INFO,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n\
    log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n";

pub struct Hdfs {
    pub rpc_port: u16,
    pub http_port: u16,
    /// The NameNode's WebHDFS and JMX.
    pub url: String,
    pub namenode: Process,
    pub datanode: Process,
    dir: TempDir,
}

impl Hdfs {
    /// The directory of ClickHouse's disk. It belongs to the superuser, with mode 777.
    pub const PATH: &str = "/clickhouse";
    /// The user that replwatch reads as. Permissions apply to it.
    pub const USER: &str = "clickhouse";
    pub const SUPERUSER: &str = "hdfs";

    pub fn start() -> Self {
        let (dir, rpc_port, http_port) = (temp_dir(), free_port(), free_port());
        let home = dir.path();
        write_config(home, rpc_port, http_port);
        run_tool(home, "server.namenode.NameNode", &["-format", "-nonInteractive"]);
        let spawn = |name: &str, class: &str| Process::spawn(name, hadoop(home, class), home.join(name));
        let namenode = spawn("NameNode", "server.namenode.NameNode");
        let datanode = spawn("DataNode", "server.datanode.DataNode");
        let hdfs = Self { rpc_port, http_port, url: loopback_url(false, http_port), namenode, datanode, dir };
        hdfs.wait_first_start();
        hdfs.namenode.wait_until_ready(|| hdfs.put_as_superuser(Self::PATH, "op=MKDIRS"));
        hdfs.set_permission(Self::PATH, "777");
        hdfs
    }

    /// Waits until the NameNode knows the DataNode.
    fn wait_first_start(&self) {
        let url = format!("{}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState", self.url);
        self.namenode.wait_first_start(|| HTTP.get(&url).fetch_json());
        self.datanode.wait_first_start(|| {
            self.namenode.assert_running();
            let state = HTTP.get(&url).fetch_json()?;
            if state["beans"][0]["NumLiveDataNodes"] == 1 { Ok(()) } else { Err(state.to_string()) }
        });
    }

    /// ClickHouse's disk `hdfs` and policy `hdfs`, for `ClusterBuilder::xml`.
    pub fn disk_xml(&self) -> String {
        format!(
            "<storage_configuration><disks><hdfs><type>hdfs</type>\
             <endpoint>hdfs://127.0.0.1:{}{}/</endpoint><skip_access_check>true</skip_access_check></hdfs></disks>\
             <policies><hdfs><volumes><main><disk>hdfs</disk></main></volumes></hdfs></policies>\
             </storage_configuration>",
            self.rpc_port,
            Self::PATH,
        )
    }

    /// An entry for `object_stores` in a replwatch config, named `hdfs`.
    pub fn store_config(&self) -> Value {
        json!({"name": "hdfs", "hdfs": {"namenodes": [self.url], "path": Self::PATH, "user": Self::USER}})
    }

    pub fn set_safe_mode(&self, on: bool) {
        run_tool(self.dir.path(), "tools.DFSAdmin", &["-safemode", if on { "enter" } else { "leave" }]);
    }

    /// `mode` is octal, such as `700`.
    pub fn set_permission(&self, path: &str, mode: &str) {
        self.put_as_superuser(path, &format!("op=SETPERMISSION&permission={mode}"))
            .or_panic(format_args!("set the permission of {path}"));
    }

    fn put_as_superuser(&self, path: &str, query: &str) -> Result<String, String> {
        let url = format!("{}/webhdfs/v1{path}?{query}&user.name={}", self.url, Self::SUPERUSER);
        HTTP.put(url).body("").fetch_text()
    }
}

fn write_config(home: &Path, rpc_port: u16, http_port: u16) {
    let free_address = || format!("127.0.0.1:{}", free_port());
    let properties = [
        ("fs.defaultFS", format!("hdfs://127.0.0.1:{rpc_port}")),
        ("hadoop.tmp.dir", home.join("data").display().to_string()),
        ("dfs.namenode.http-address", format!("127.0.0.1:{http_port}")),
        ("dfs.namenode.safemode.extension", "0".to_owned()),
        ("dfs.namenode.datanode.registration.ip-hostname-check", "false".to_owned()),
        ("dfs.datanode.address", free_address()),
        ("dfs.datanode.http.address", free_address()),
        ("dfs.datanode.ipc.address", free_address()),
        ("dfs.datanode.hostname", "127.0.0.1".to_owned()),
        ("dfs.replication", "1".to_owned()),
        ("dfs.blocksize", "8388608".to_owned()),
        ("dfs.heartbeat.interval", "1".to_owned()),
    ]
    .map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"));
    for file in ["conf/core-site.xml", "conf/hdfs-site.xml"] {
        write_file(home.join(file), format!("<configuration>{}</configuration>", properties.concat()));
    }
    write_file(home.join("conf/log4j.properties"), LOGGING);
    // The web servers refuse to start without these, which Spark's jars lack.
    for app in ["hdfs", "datanode", "static"] {
        create_dir(&home.join("conf/webapps").join(app));
    }
}

fn hadoop(home: &Path, class: &str) -> Command {
    let mut command = tools::hadoop_jvm(&home.join("conf"));
    command.arg(format!("org.apache.hadoop.hdfs.{class}")).env("HADOOP_USER_NAME", Hdfs::SUPERUSER);
    command
}

fn run_tool(home: &Path, class: &str, arguments: &[&str]) {
    let mut command = hadoop(home, class);
    command.args(arguments);
    let tool = Process::spawn(class, command, home.join("tools.log"));
    assert!(tool.wait().success(), "{class} {arguments:?} failed");
}
