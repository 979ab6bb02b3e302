//! Ages come from the server's clock and holds from the monotonic one, so the daemon's wall clock decides
//! nothing. It is the daemon's that is shifted here: only the difference between the two matters.

use std::env;

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version, tools, wait_for_ok, write_file};

use crate::connecting::transitions;

const HOUR: i32 = 3600;
const NO_LEADER: &str = "ClickHouseNoLeader";

#[test]
fn a_clock_that_is_off_or_jumps_starts_and_ends_no_alert() {
    let library = format!("usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", env::consts::ARCH);
    let library = tools::debian(&["libfaketime"]).join(library);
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
    for (name, value) in [
        ("LD_PRELOAD", library.to_str().unwrap()),
        ("FAKETIME_TIMESTAMP_FILE", offset_file.to_str().unwrap()),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ] {
        operator.env.push((name.to_owned(), value.to_owned()));
    }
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
