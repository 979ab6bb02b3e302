//! Tables that wait to be dropped, under names that say nothing of which they were.

use xtask::{Cluster, Operator, Reading, Version};

const LATER: &str = "SETTINGS database_atomic_wait_for_drop_and_detach_synchronously = 0";

#[test]
fn a_dropped_table_is_known_by_its_uuid() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    for table in ["t", "t_new", "renamed", "detached"] {
        cluster.create_table(table, "");
    }
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_replica_lost", &[], &[0.0; 8]);

    cluster.sql_everywhere("EXCHANGE TABLES d.t AND d.t_new");
    cluster.sql_everywhere(&format!("DROP TABLE d.t_new {LATER}"));
    cluster.sql(1, "RENAME TABLE d.renamed TO d.old");
    cluster.sql(1, &format!("DROP TABLE d.old {LATER}"));
    daemon.wait_values("clickhouse_replica_lost", &[], &[0.0; 5]);
    // A command has not seen the table under its old name.
    operator.wait_quiet();

    cluster.sql_everywhere("DETACH TABLE d.detached");
    daemon.wait_alert("ClickHouseNoActiveReplica", "pending", &[("table", "detached")]);
}
