//! Zero-copy replication over a real HDFS.

use serde_json::json;
use xtask::Version::V25_8;
use xtask::{Cluster, Fault, Hdfs, Operator, Proxy, Reading};

use super::{DEGRADED, UNAVAILABLE};

#[test]
#[ignore = "slow tier"]
fn zero_copy_over_hdfs_with_a_stale_lock_safe_mode_and_a_denied_path() {
    let hdfs = Hdfs::start();
    let cluster = Cluster::builder(&[V25_8, V25_8]).xml(&hdfs.disk_xml()).start();
    let path =
        cluster.create_table("t", "storage_policy = 'hdfs', allow_remote_fs_zero_copy_replication = 1");
    cluster.insert(0, "t", 2);
    cluster.sync("t");

    // Listed first: a NameNode that answers as a standby does.
    let standby = Proxy::start(hdfs.http_port);
    standby
        .set(Fault::reply(403, &json!({"RemoteException": {"exception": "StandbyException"}}).to_string()));
    let mut store = hdfs.store_config();
    store["hdfs"]["namenodes"] = json!([standby.url(), hdfs.url]);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.short_grace();
    operator.watch_store(store);
    operator.wait_quiet();

    let shared_id = cluster.zk().get(&format!("{path}/table_shared_id"));
    let object = format!("hdfs:__127.0.0.1:{}_clickhouse_{}", hdfs.rpc_port, "z".repeat(32));
    cluster.zk().create(&format!("/clickhouse/zero_copy/zero_copy_hdfs/{shared_id}/7_5_5_0/{object}/r1"), "");
    operator.expect("ClickHouseZeroCopyStaleLocks", "part_gone", &[("table", "t"), ("replica", "r1")]);

    let labels = [("store", "hdfs")];
    let daemon = operator.start_daemon();
    for family in ["safe_mode", "missing_blocks", "dead_datanodes"] {
        daemon.wait_values(&format!("clickhouse_object_store_hdfs_{family}"), &labels, &[0.0]);
    }
    hdfs.set_safe_mode(true);
    operator.expect(DEGRADED, "safe_mode", &labels).assert_absent(UNAVAILABLE);
    daemon.wait_values("clickhouse_object_store_hdfs_safe_mode", &labels, &[1.0]);
    hdfs.set_safe_mode(false);
    daemon.wait_resolved(DEGRADED, &labels);

    hdfs.set_permission(Hdfs::PATH, "700");
    operator.expect(UNAVAILABLE, "denied", &labels);
    operator.cluster_config()["object_stores"][0]["hdfs"]["path"] = json!("/mistyped");
    operator.expect(UNAVAILABLE, "not_found", &labels);

    standby.set(Fault::reply(401, "Authentication required"));
    operator.cluster_config()["object_stores"][0]["hdfs"]["namenodes"] = json!([standby.url()]);
    let report = operator.expect(UNAVAILABLE, "denied", &labels);
    assert!(report.to_string().contains("Kerberos is not supported"), "{report}");
}
