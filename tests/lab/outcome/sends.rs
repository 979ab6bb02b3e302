//! Inserts that a Distributed table does not deliver, and znodes that pile up.

use std::fs;
use std::path::Path;

use xtask::{Cluster, Operator, Reading, Version};

const STUCK: &str = "ClickHouseDistributedSendsStuck";
const TOO_MANY_ZNODES: &str = "ClickHouseTooManyZnodes";

#[test]
fn stuck_sends_and_crowded_directories_are_reported() {
    let cluster = Cluster::builder(&[Version::V25_8; 2]).shards(&[1, 2]).start();
    cluster.create_table("t", "");
    cluster.create_table("wide", "replicated_deduplication_window = 5000");
    // Each sends everything to the second shard.
    for (name, target) in [("failing", "absent"), ("stopped", "t"), ("broken", "t")] {
        cluster
            .sql(0, &format!("CREATE TABLE d.{name} (a UInt64) ENGINE = Distributed(lab, d, {target}, 1)"));
        cluster.sql(0, &format!("SYSTEM STOP DISTRIBUTED SENDS d.{name}"));
        cluster
            .sql(0, &format!("INSERT INTO d.{name} SETTINGS distributed_foreground_insert = 0 VALUES (1)"));
    }
    let queue = cluster.sql(0, "SELECT data_path FROM system.distribution_queue WHERE table = 'broken'");
    fs::write(Path::new(queue.trim()).join("1.bin"), "").unwrap();
    for name in ["failing", "broken"] {
        cluster.sql(0, &format!("SYSTEM START DISTRIBUTED SENDS d.{name}"));
    }
    cluster.wait_until(0, "SELECT countIf(error_count > 0) = 2 FROM system.distribution_queue");
    for (table, directory) in [("t", "block_numbers"), ("wide", "blocks")] {
        let path = cluster.table_path(0, table);
        let children: Vec<_> = (1000..1300).map(|child| format!("{path}/{directory}/{child}")).collect();
        cluster.zk().create_many(&children);
    }

    for reading in [Reading::Direct, Reading::ThroughClickHouse] {
        let mut operator = Operator::new(crate::binary(), &cluster, reading);
        operator.rule(TOO_MANY_ZNODES, serde_json::json!({"threshold": 200}));
        let report = operator.expect(STUCK, "broken_files", &[("table", "broken")]);
        for cause in ["failing", "stopped"] {
            assert!(report.find(STUCK, cause, &[("table", cause)]).is_some(), "{cause}: {report}");
        }
        assert!(report.find(TOO_MANY_ZNODES, "block_numbers", &[("table", "t")]).is_some(), "{report}");
        assert_eq!(report.find_all(TOO_MANY_ZNODES, "", &[]).len(), 1, "false alarm: {report}");
    }
}
