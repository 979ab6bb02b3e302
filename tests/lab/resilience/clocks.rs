//! Clocks that are off or jump, through libfaketime.

use std::env;

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version, tools, wait_for_ok, write_file};

use crate::connecting::transitions;

const HOUR: i32 = 3600;
const NO_LEADER: &str = "ClickHouseNoLeader";

pub fn fake_time() -> [(&'static str, String); 2] {
    let library = format!("usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", env::consts::ARCH);
    let library = tools::debian(&["libfaketime"]).join(library);
    [("LD_PRELOAD", library.display().to_string()), ("FAKETIME_DONT_FAKE_MONOTONIC", "1".to_owned())]
}

#[test]
fn a_server_an_hour_ahead_is_not_taken_to_lag() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    for (name, value) in fake_time().into_iter().chain([("FAKETIME", format!("{HOUR:+}"))]) {
        cluster.servers[1].set_env(name, &value);
    }
    cluster.restart(1);
    cluster.create_table("t", "");
    cluster.sql(1, "SYSTEM STOP FETCHES d.t");
    cluster.insert(0, "t", 1);
    cluster.wait_until(1, "SELECT absolute_delay >= 3590 FROM system.replicas");

    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.expect_quiet();
    let doctor = operator.run(&["doctor"]);
    assert!(doctor.stdout.contains("ahead of this host's"), "{doctor}");
    // What is really late is still found.
    operator.rule("ClickHouseReplicaLagging", json!({"threshold": "2s"}));
    operator.expect("ClickHouseReplicaLagging", "", &[("replica", "r2")]);
}

#[test]
fn the_daemons_clock_starts_and_ends_no_alert() {
    let cluster = Cluster::start(&[Version::V25_8]);
    for table in ["firing", "held"] {
        cluster.create_table(table, "replicated_can_become_leader = 0");
    }
    // A queue entry and a mutation that wait, and are far too young to be stuck.
    cluster.create_table("young", "");
    cluster.sql(0, "SYSTEM STOP MERGES d.young");
    cluster.insert(0, "young", 1);
    cluster.sql(0, "ALTER TABLE d.young DELETE WHERE a > 0");

    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.config["interval"] = json!("500ms");
    operator.rule(NO_LEADER, json!({"for": "0s", "tables": [{"match": "d.held", "for": "30m"}]}));
    let offset_file = write_file(operator.dir().join("offset"), format!("{HOUR:+}"));
    let from_file = [
        ("FAKETIME_TIMESTAMP_FILE", offset_file.display().to_string()),
        ("FAKETIME_NO_CACHE", "1".to_owned()),
    ];
    operator
        .env
        .extend(fake_time().into_iter().chain(from_file).map(|(name, value)| (name.to_owned(), value)));
    let daemon = operator.start_daemon();
    daemon.wait_alert(NO_LEADER, "firing", &[("table", "firing")]);
    daemon.wait_values("clickhouse_replica_queue_entries", &[("table", "young")], &[1.0]);

    for offset in [HOUR, 48 * HOUR, -48 * HOUR, -HOUR] {
        write_file(&offset_file, format!("{offset:+}"));
        wait_for_ok(&format!("a clock skew of {} s", -offset), || {
            let skew = daemon.value("clickhouse_server_clock_skew_seconds", &[]);
            let is_right = skew.is_some_and(|skew| (skew + f64::from(offset)).abs() < 60.0);
            if is_right { Ok(()) } else { Err(format!("it is {skew:?}")) }
        });
        daemon.wait_polls("queue", 2);

        let report = daemon.findings();
        assert!(
            report.findings().iter().all(|found| found["labels"]["table"] != "young"),
            "{offset}: {report}"
        );
        for (table, state) in [("firing", "firing"), ("held", "pending")] {
            let found = report.find(NO_LEADER, "", &[("table", table)]);
            assert!(found.is_some_and(|found| found["state"] == state), "{offset}: not {state}: {report}");
        }
        let age = daemon.value("clickhouse_replica_queue_oldest_entry_age_seconds", &[("table", "young")]);
        assert!(age.is_some_and(|age| (0.0..1800.0).contains(&age)), "{offset}: the entry's age is {age:?}");
    }
    assert_eq!(transitions(&daemon, NO_LEADER, "resolved"), 0, "{}", daemon.log());
}
