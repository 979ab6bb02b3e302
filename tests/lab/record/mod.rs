//! The record under `state_dir`, across daemons that are killed.

mod audits;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use xtask::{
    Cluster, Daemon, Fault, MONITOR_PASSWORD, Operator, Reading, Version, tools, wait_for, wait_for_ok,
};

use crate::commands::broken_port;
use crate::connecting::discovery::list_members;

const DOWN: &str = "ClickHouseNodeUnreachable";
const SAVED: &str = "replwatch_record_saved";

/// One field of each event that matches the query.
fn recorded(daemon: &Daemon, query: &str, field: &str) -> Vec<String> {
    let list: Value = serde_json::from_str(&daemon.get(&format!("/api/v1/events?{query}"))).unwrap();
    let events = list["events"].as_array().unwrap().iter();
    events.map(|event| event[field].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn wait_recorded(daemon: &Daemon, query: &str, field: &str, expected: &[&str]) {
    wait_for_ok(&format!("the {field} of {query} to be {expected:?}"), || {
        let found = recorded(daemon, query, field);
        if found == expected { Ok(()) } else { Err(format!("it is {found:?}")) }
    });
}

/// Waits until a write that has this text is complete.
fn wait_saved(folder: &Path, text: &str) {
    wait_for(&format!("{text} to be saved"), || {
        is_in_file(folder, text) && !folder.join("record.db-journal").exists()
    });
}

fn is_in_file(folder: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&std::fs::read(folder.join("record.db")).unwrap_or_default()).contains(text)
}

#[test]
fn a_daemon_that_is_killed_while_its_seed_is_down_forgets_nothing() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table("t", "");
    let (seed, other) = (&cluster.servers[0], &cluster.servers[1]);
    let members = [seed, other].map(|server| ("127.0.0.1", server.tcp_port));
    list_members(&cluster, &members);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let (folder, ports) =
        (operator.dir().join("state"), json!({(other.tcp_port.to_string()): other.http_port}));
    operator.config["state_dir"] = json!(folder);
    operator.config["interval"] = json!("200ms");
    operator.cluster_config()["clickhouse"]["urls"] = json!([seed.url()]);
    operator.cluster_config()["clickhouse"]["discovery"] =
        json!({"cluster": "found", "allowed_hosts": ["127.0.0.1"], "ports": ports});
    operator.rule(DOWN, json!({"for": "1s"}));
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_server_up", &[], &[1.0, 1.0]);
    wait_saved(&folder, r#""verified""#);
    daemon.wait_values("clickhouse_replica_readonly", &[], &[0.0, 0.0]);
    daemon.wait_polls("verification", 2);
    let verified = daemon.value("clickhouse_table_last_verified_timestamp_seconds", &[]);

    seed.kill();
    let of_seed = format!("alert={DOWN}&server={}", seed.label());
    wait_recorded(&daemon, &of_seed, "state", &["pending", "firing"]);
    wait_recorded(&daemon, &format!("kind=replicas_changed&server={}", seed.label()), "to", &["unreachable"]);
    let before = recorded(&daemon, "", "time");
    daemon.sighup();
    wait_saved(&folder, "reloaded");
    daemon.kill();

    daemon.restart();
    assert_eq!(recorded(&daemon, "", "time")[..before.len()], before);
    daemon.wait_values("clickhouse_server_up", &[("server", &other.label())], &[1.0]);

    wait_for("the time of the last comparison", || {
        daemon.value("clickhouse_table_last_verified_timestamp_seconds", &[]) >= verified.or(Some(1.0))
    });
    let alert = daemon.wait_alert(DOWN, "firing", &[]);
    assert!(alert["summary"].as_str().unwrap().contains("replica r1"), "{alert}");
    cluster.restart(0);
    wait_recorded(&daemon, &of_seed, "state", &["pending", "firing", "resolved"]);
    wait_recorded(&daemon, "kind=server_restarted", "server", &[&seed.label()]);
    assert!(!is_in_file(&folder, MONITOR_PASSWORD));

    // It leaves the list, and still holds a replica.
    list_members(&cluster, &members[..1]);
    wait_saved(&folder, r#""unlisted":[""#);
    daemon.restart();
    daemon.wait_polls("znodes", 1);
    daemon.wait_polls("discovery", 2);
    daemon.wait_values("clickhouse_server_up", &[], &[1.0, 1.0]);
}

#[test]
fn a_disk_that_takes_no_more_stops_nothing_and_loses_nothing() {
    let nobody = broken_port(Fault::Hang);
    let clickhouse = json!({"urls": [format!("http://127.0.0.1:{}", nobody.port)]});
    let config = json!({"interval": "200ms", "clusters": [{"name": "lab", "clickhouse": clickhouse}]});
    let mut operator = Operator::with_config(crate::binary(), config);
    let folder = operator.dir().join("state");
    operator.env.push(("REPLWATCH_STATE_DIR".into(), folder.to_str().unwrap().into()));
    let daemon = operator.start_daemon();
    wait_saved(&folder, "daemon_started");
    let limit_files_to = |bytes: &str| {
        let mut prlimit = Command::new(tools::require("prlimit", "util-linux"));
        let status = prlimit.arg(format!("--pid={}", daemon.pid())).arg(format!("--fsize={bytes}:")).status();
        assert!(status.unwrap().success());
    };

    // Its log is a file too.
    limit_files_to("1");
    daemon.sighup();
    daemon.wait_values(SAVED, &[], &[0.0]);
    assert!(daemon.get("/api/v1/findings").contains("The record is kept only in memory"));
    assert_eq!(recorded(&daemon, "kind=reloaded", "kind").len(), 1);

    limit_files_to("unlimited");
    daemon.wait_values(SAVED, &[], &[1.0]);
    daemon.restart();
    let mut kinds = recorded(&daemon, "", "kind");
    kinds.retain(|kind| kind != "alert");
    assert_eq!(kinds, ["daemon_started", "reloaded", "daemon_stopped", "daemon_started"]);
}
