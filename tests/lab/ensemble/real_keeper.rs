//! Against a real ClickHouse Keeper, which the lab cannot fetch. `LAB_KEEPER=host:port` names one that may be
//! written to.

use serde_json::json;
use xtask::{Cluster, Operator, Reading, SHORT_LOG, Version};

use super::{ALL_LOST, LOST, R2};

#[test]
#[ignore = "slow tier"]
fn real_keeper() {
    let keeper =
        std::env::var("LAB_KEEPER").expect("LAB_KEEPER must be the host:port of a ClickHouse Keeper");
    let (host, port) = keeper.rsplit_once(':').expect("LAB_KEEPER must be host:port");
    let node = format!("<node><host>{host}</host><port>{port}</port></node>");
    let section = format!("<zookeeper replace=\"replace\">{node}</zookeeper>");
    let cluster = Cluster::builder(&[Version::V25_8; 2]).xml(&section).start();
    // The Keeper may still hold the znodes of an earlier run.
    let table = format!("t_{}", fastrand::u64(..));
    cluster.create_table(&table, SHORT_LOG);

    let mut direct = Operator::new(crate::binary(), &cluster, Reading::Direct);
    direct.cluster_config()["zookeeper"]["hosts"] = json!([keeper]);
    direct.wait_quiet();
    let doctor = direct.run(&["doctor"]);
    assert_eq!(doctor.code, 0, "{doctor}");
    let daemon = direct.start_daemon();
    daemon.wait_values("clickhouse_keeper_up", &[("member", keeper.as_str())], &[1.0]);
    daemon.wait_values("clickhouse_replica_lost", &R2, &[0.0]);

    cluster.servers[1].stop();
    daemon.wait_values("clickhouse_replica_active", &R2, &[0.0]);
    cluster.insert(0, &table, 20);
    daemon.wait_values("clickhouse_replica_lost", &R2, &[1.0]);
    for operator in [direct, Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse)] {
        operator.expect(LOST, "log_outran_replica", &R2).assert_absent(ALL_LOST);
    }
}
