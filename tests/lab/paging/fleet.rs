//! Outages under 200 tables, watched by two daemons.

use std::time::Instant;

use serde_json::json;
use xtask::{Cluster, Daemon, Operator, Reading, Version, wait_for, wait_for_ok};

use super::{Pager, scale_down_every_for, scaled_minutes, wait_all_clear};

const TABLES: usize = 200;
const SCALE: u32 = 15;
/// A restart takes real time: with 200 tables on a busy machine, over a minute.
const RESTART_SCALE: u32 = 4;
const UNAVAILABLE: &str = "ClickHouseKeeperUnavailable";
const UNREACHABLE: &str = "ClickHouseNodeUnreachable";

#[test]
#[ignore = "slow tier"]
fn an_outage_pages_once_and_a_rolling_restart_never() {
    let (cluster, pager) = (Cluster::start(&[Version::V25_8; 2]), Pager::start());
    for table in 0..TABLES {
        cluster.create_table(&format!("t{table}"), "");
    }
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    // The budget of a default interval, spent in this shorter one.
    operator.cluster_config()["zookeeper"]["max_reads_per_second"] = json!(500 * SCALE);
    operator.send_alerts_to(pager.url());
    let mut start_daemons = |scale| {
        scale_down_every_for(&mut operator, scale);
        let daemons = [operator.start_daemon(), operator.start_daemon()];
        wait_recovered(&daemons);
        daemons
    };

    let daemons = start_daemons(RESTART_SCALE);
    for (index, server) in cluster.servers.iter().enumerate() {
        server.stop();
        daemons[0].wait_values("clickhouse_server_up", &[("server", server.label().as_str())], &[0.0]);
        cluster.restart(index);
        wait_recovered(&daemons);
    }
    pager.assert_pages(&[]);
    drop(daemons);

    // `inhibit_hold` stays at its default, since loading and reconnecting are no faster than usual.
    let daemons = start_daemons(SCALE);
    cluster.stop_replica(1, "t0");
    outlast_symptom(&daemons, "ClickHouseReplicaInactive", 10, TABLES, UNREACHABLE);
    pager.wait_notified(UNREACHABLE, "firing");
    cluster.restart(1);
    wait_recovered(&daemons);
    pager.wait_notified(UNREACHABLE, "resolved");
    let dead_server = [(UNREACHABLE, "firing"), (UNREACHABLE, "resolved")];
    pager.assert_pages(&dead_server);

    cluster.ensemble.kill();
    outlast_symptom(&daemons, "ClickHouseReplicaReadOnly", 3, 2 * TABLES, UNAVAILABLE);
    pager.wait_notified(UNAVAILABLE, "firing");
    cluster.ensemble.revive();
    wait_recovered(&daemons);
    pager.wait_notified(UNAVAILABLE, "resolved");
    pager.assert_pages(&[dead_server, [(UNAVAILABLE, "firing"), (UNAVAILABLE, "resolved")]].concat());
}

fn wait_recovered(daemons: &[Daemon]) {
    for daemon in daemons {
        daemon.wait_values("clickhouse_replica_readonly", &[], &[0.0; 2 * TABLES]);
        wait_all_clear(daemon);
    }
}

/// Keeps the outage up until the symptom would have paged, and the daemons show what explains it.
fn outlast_symptom(daemons: &[Daemon], symptom: &str, for_minutes: u64, count: usize, cause: &str) {
    let wait_shown = |labels: &[(&str, &str)]| {
        for daemon in daemons {
            wait_for_ok(&format!("{count} alerts {labels:?}"), || {
                let shown = daemon.values("replwatch_alert", labels).len();
                if shown == count { Ok(()) } else { Err(format!("there are {shown}")) }
            });
        }
    };
    wait_shown(&[("alert", symptom)]);
    let since = Instant::now();
    wait_for("the symptom's `for` to pass", || since.elapsed() > scaled_minutes(for_minutes, SCALE));
    wait_shown(&[("alert", symptom), ("state", "inhibited"), ("inhibited_by", cause)]);
}
