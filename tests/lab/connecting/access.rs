//! Grants, and credentials that change while the daemon runs.

use std::fs;

use serde_json::{Value, json};
use xtask::{Cluster, Operator, Reading, Version, workspace_root, write_file};

const ALERT: &str = "ClickHouseNoLeader";
const RELOADED: &str = "replwatch_config_last_reload_successful";

/// Creates the user of `config/clickhouse-user.sql` on the first server, under the name `shipped`, since the
/// lab's own monitoring user has the original one.
pub fn create_shipped_user(cluster: &Cluster, password: &str) {
    let script = fs::read_to_string(workspace_root().join("config/clickhouse-user.sql")).unwrap();
    let lines: Vec<&str> = script.lines().filter(|line| !line.starts_with("--")).collect();
    let script = lines.join("\n").replace("replwatch", "shipped").replace("CHANGE_ME", password);
    for statement in script.split(';').map(str::trim).filter(|statement| !statement.is_empty()) {
        cluster.sql(0, statement);
    }
}

pub fn change_shipped_password(cluster: &Cluster, password: &str) {
    cluster.sql(0, &format!("ALTER USER shipped IDENTIFIED BY '{password}'"));
}

/// Makes the operator's first cluster log in as this user.
pub fn log_in(operator: &mut Operator, user: &str, password: &str) {
    let clickhouse = &mut operator.cluster_config()["clickhouse"];
    clickhouse["user"] = json!(user);
    clickhouse["password"] = json!(password);
}

#[test]
fn doctor_prints_the_missing_grants_and_the_shipped_user_needs_none() {
    let cluster = Cluster::builder(&[Version::V25_8]).minio().start();
    cluster.create_table("t", xtask::ZERO_COPY);
    cluster.insert(0, "t", 1);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    operator.watch_store(cluster.minio().store_config());

    create_shipped_user(&cluster, "a-password");
    log_in(&mut operator, "shipped", "a-password");
    operator.wait_quiet();
    let doctor = operator.run(&["doctor"]);
    assert_eq!(doctor.code, 0, "{doctor}");
    let rows = cluster.servers[0].try_sql_as("shipped", "a-password", "SELECT * FROM d.t");
    assert!(rows.as_ref().is_err_and(|error| error.contains("ACCESS_DENIED")), "it can read rows: {rows:?}");

    a_profile_that_alters_replies_is_named(&cluster, &operator);

    for privilege in ["SHOW TABLES, SHOW COLUMNS ON *.*", "SELECT ON system.*"] {
        cluster.sql(0, &format!("REVOKE {privilege} FROM shipped"));
        let report = operator.check();
        assert_eq!(report.code, Some(3), "without {privilege}: {report}");

        let doctor = operator.run(&["doctor", "--format", "json"]);
        let grants = grants_in(&doctor.json());
        assert!(doctor.code == 3 && !grants.is_empty(), "without {privilege}: {doctor}");
        for grant in &grants {
            cluster.sql(0, grant);
        }
        let doctor = operator.run(&["doctor"]);
        assert_eq!(doctor.code, 0, "after {grants:?}: {doctor}");
    }
    operator.wait_quiet();
}

fn a_profile_that_alters_replies_is_named(cluster: &Cluster, operator: &Operator) {
    for (settings, needed) in [
        ("limit = 1", "limit = 0"),
        ("offset = 2", "offset = 0"),
        ("output_format_json_array_of_rows = 1", "output_format_json_array_of_rows = 0"),
        ("max_rows_to_read = 3, read_overflow_mode = 'break'", "read_overflow_mode = 'throw'"),
        ("use_query_cache = 1", "use_query_cache = 0"),
    ] {
        cluster.sql(0, &format!("ALTER USER shipped SETTINGS readonly = 1, {settings}"));
        let report = operator.check();
        assert_eq!(report.code, Some(3), "with {settings}: {report}");
        assert!(report.json["unseen"].to_string().contains(needed), "with {settings}: {report}");
    }
    let doctor = operator.run(&["doctor"]);
    assert!(doctor.to_string().contains("in the profile of user shipped"), "{doctor}");
    cluster.sql(0, "ALTER USER shipped SETTINGS PROFILE 'shipped'");
}

/// The statements in the fixes of the checks that failed.
fn grants_in(doctor: &Value) -> Vec<String> {
    let failed =
        doctor["checks"].as_array().into_iter().flatten().filter(|check| check["status"] == "failed");
    let pieces = failed.flat_map(|check| check["fix"].as_str().unwrap_or_default().split([';', '\n']));
    pieces.filter_map(|piece| Some(piece[piece.find("GRANT ")?..].to_owned())).collect()
}

#[test]
fn sighup_reads_secret_files_refuses_a_bad_config_and_keeps_alerts() {
    let cluster = Cluster::start(&[Version::V25_8]);
    cluster.create_table("t", "replicated_can_become_leader = 0");
    create_shipped_user(&cluster, "the-first");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let secret = write_file(operator.dir().join("password"), "the-first\n");
    operator.cluster_config()["clickhouse"] =
        json!({"urls": [cluster.servers[0].url()], "user": "shipped", "password_file": secret});
    operator.rule(ALERT, json!({"for": "0s"}));
    let daemon = operator.start_daemon();
    let wait_server_poll =
        |up: f64| daemon.wait_values("replwatch_collector_up", &[("collector", "server")], &[up]);
    daemon.wait_alert(ALERT, "firing", &[]);

    change_shipped_password(&cluster, "the-second");
    wait_server_poll(0.0);
    write_file(&secret, "the-second\n");
    daemon.sighup();
    wait_server_poll(1.0);

    let mut mistaken = operator.config.clone();
    mistaken["intervall"] = json!("1s");
    daemon.reload(&mistaken);
    daemon.wait_values(RELOADED, &[], &[0.0]);
    daemon.wait_polls("replicas", 2);
    daemon.wait_values("clickhouse_replica_leader", &[], &[0.0]);
    assert!(daemon.log().contains("intervall"), "the log does not say why: {}", daemon.log());

    // An alert that began anew would now be pending for an hour.
    operator.rule(ALERT, json!({"for": "1h"}));
    operator.config["interval"] = json!("500ms");
    daemon.reload(&operator.config);
    daemon.wait_values(RELOADED, &[], &[1.0]);
    daemon.wait_polls("replicas", 2);
    daemon.wait_alert(ALERT, "firing", &[]);
    assert_eq!(super::transitions(&daemon, ALERT, "resolved"), 0, "{}", daemon.log());
}
