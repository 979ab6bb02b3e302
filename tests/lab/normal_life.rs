//! What happens to every cluster now and then, and must page nobody.

use xtask::{Cluster, Operator, Reading, SHORT_LOG, Version};

use crate::paging::{Pager, firing_lines, scale_down_every_for, wait_all_clear};

#[test]
fn a_healing_restart_a_new_replica_and_dropped_tables_page_nobody() {
    let (cluster, pager) = (Cluster::start(&[Version::V25_8; 2]), Pager::start());
    for table in ["outrun", "dropped", "dropped_sync"] {
        cluster.create_table(table, SHORT_LOG);
        cluster.insert(0, table, 2);
        cluster.sync(table);
    }
    cluster.create_table_on(&[0], "grown", SHORT_LOG);
    cluster.insert(0, "grown", 30);
    let daemons = Reading::BOTH.map(|reading| {
        let mut operator = Operator::new(crate::binary(), &cluster, reading);
        scale_down_every_for(&mut operator, 5);
        operator.send_alerts_to(pager.url());
        operator.start_daemon()
    });
    let wait_lost_flags = |table: &str, flags: &[f64]| {
        for daemon in &daemons {
            daemon.wait_values("clickhouse_replica_lost", &[("table", table)], flags);
        }
    };
    wait_lost_flags("outrun", &[0.0; 2]);
    pager.wait_active("ReplwatchHeartbeat");

    cluster.lose_replica(1, 0, "outrun");
    for daemon in &daemons {
        daemon.wait_alert("ClickHouseReplicaLost", "pending", &[("table", "outrun"), ("replica", "r2")]);
    }
    cluster.restart(1);
    cluster.wait_until(1, "SELECT count() = 22 FROM d.outrun");
    wait_lost_flags("outrun", &[0.0; 2]);

    cluster.create_table_on(&[1], "grown", SHORT_LOG);
    cluster.wait_until(1, "SELECT count() = 30 FROM d.grown");
    wait_lost_flags("grown", &[0.0; 2]);

    // One server after the other, as by hand. Without SYNC the znodes stay for minutes.
    for server in 0..2 {
        cluster.sql(server, "DROP TABLE d.dropped_sync SYNC");
        cluster.sql(
            server,
            "DROP TABLE d.dropped SETTINGS database_atomic_wait_for_drop_and_detach_synchronously = 0",
        );
        daemons[0].wait_polls("znodes", 2);
    }
    assert!(cluster.zk().exists(&cluster.replica_path(0, "dropped")), "the drop was not put off");
    wait_lost_flags("dropped_sync", &[]);
    wait_lost_flags("dropped", &[]);

    // Nothing is left pending that would page later.
    for daemon in &daemons {
        wait_all_clear(daemon);
        assert_eq!(firing_lines(daemon, ""), [""; 0], "an alert fired");
    }
    pager.assert_pages(&[]);
}
