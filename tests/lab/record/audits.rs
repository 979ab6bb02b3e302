//! What the audits of zero-copy tables have learnt.

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version, ZERO_COPY};

use super::{wait_recorded, wait_saved};
use crate::stores::objects::data_object;

const MISSING: &str = "ClickHouseObjectsMissing";
const STALE: &str = "ClickHouseZeroCopyStaleLocks";

#[test]
#[ignore = "slow tier"]
fn a_restart_keeps_a_locks_grace_and_finds_a_damaged_part_again() {
    let cluster = Cluster::builder(&[Version::V25_8]).minio().start();
    for table in ["damaged", "busy"] {
        cluster.create_table(table, ZERO_COPY);
    }
    cluster.insert(0, "damaged", 2);
    cluster.minio().delete(&data_object(&cluster, "damaged"));
    cluster.insert(0, "busy", 2);
    cluster.plant_lock("busy", "7_5_5_0", "r1");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let folder = operator.dir().join("state");
    operator.config["state_dir"] = json!(folder);
    operator.config["interval"] = json!("300ms");
    operator.watch_store(cluster.minio().store_config());
    // A lock is stale at its second scan, and neither daemon gets to make two.
    operator.cluster_config()["zero_copy"] = json!({"interval": "1h", "grace": "1ms"});
    let daemon = operator.start_daemon();
    daemon.wait_alert(MISSING, "firing", &[("table", "damaged")]);
    for text in ["suspect_lock", r#""Objects""#, MISSING] {
        wait_saved(&folder, text);
    }
    daemon.kill();

    daemon.restart();
    daemon.wait_alert(STALE, "firing", &[("table", "busy")]);
    daemon.wait_alert(MISSING, "firing", &[("table", "damaged")]);
    wait_recorded(&daemon, &format!("alert={MISSING}"), "state", &["firing"]);
}
