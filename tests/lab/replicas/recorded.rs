//! The replies that the simulator is built from are those of a real server. `UPDATE_GOLDEN=1` records them anew.

use serde_json::{Value, json};
use xtask::{Cluster, Version, wait_for_value, workspace_root};

const FLAGS: &str = "SELECT is_leader, is_readonly, is_session_expired, \
    absolute_delay > 1000000000 AS delay_is_unix_time FROM system.replicas WHERE table = 't'";

/// The first row, once there is one.
fn row(cluster: &Cluster, server: usize, query: &str) -> Value {
    wait_for_value(query, || {
        let reply = cluster.try_sql(server, &format!("{query} LIMIT 1 FORMAT JSONEachRow")).ok()?;
        serde_json::from_str(&reply).ok()
    })
}

/// The texts are cut to what stays the same from run to run.
fn entry(cluster: &Cluster, table: &str, condition: &str) -> Value {
    let query = format!(
        "SELECT type AS kind, extract(last_exception, '^[^(]*') AS exception, \
         if(exception = '', extract(postpone_reason, 'because .*'), '') AS postponed_because \
         FROM system.replication_queue WHERE table = '{table}' AND {condition} ORDER BY node_name"
    );
    row(cluster, 1, &query)
}

#[test]
#[ignore = "slow tier"]
fn the_simulators_replies_are_a_real_servers() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    for table in ["t", "fetches", "merges", "mutations"] {
        cluster.create_table(table, "");
        cluster.insert(0, table, 4);
        cluster.sync(table);
    }
    let mut replies = json!({"writable": row(&cluster, 1, FLAGS)});

    cluster.sql(1, "SYSTEM STOP MERGES d.merges");
    cluster.sql(0, "OPTIMIZE TABLE d.merges PARTITION 0 FINAL");
    replies["merge_postponed"] = entry(&cluster, "merges", "postpone_reason LIKE '%cancelled%'");

    cluster.sql(1, "ALTER TABLE d.mutations UPDATE b = toString(throwIf(a > 0, 'No')) WHERE 1");
    let failure = "SELECT extract(latest_fail_reason, '^Code: [0-9]+. DB::Exception: No') AS exception \
        FROM system.mutations WHERE exception != ''";
    replies["mutation_fails"] = row(&cluster, 1, failure);

    cluster.sql(1, "SYSTEM STOP FETCHES d.fetches");
    cluster.insert(0, "fetches", 1);
    replies["fetch_postponed"] = entry(&cluster, "fetches", "postpone_reason LIKE '%cancelled%'");
    cluster.stop_replica(0, "fetches");
    cluster.sql(1, "SYSTEM START FETCHES d.fetches");
    replies["fetch_fails"] = entry(&cluster, "fetches", "last_exception != ''");

    cluster.ensemble.kill();
    replies["session_expired"] = row(&cluster, 1, &format!("{FLAGS} AND is_readonly"));
    cluster.restart(1);
    replies["starting"] = row(&cluster, 1, FLAGS);

    let path = workspace_root().join("tests/recorded/replies.json");
    if std::env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1") {
        std::fs::write(&path, format!("{replies:#}\n")).unwrap();
    }
    let recorded: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    assert_eq!(replies, recorded);
}
