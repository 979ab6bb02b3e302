//! A replica that is away: nearly lost, gone for good, detached, or back with an empty disk.

use xtask::Version::V25_8;
use xtask::{Cluster, QUICK_CLEANUP, Reading, SHORT_LOG, carry_out};

use super::subject::{EVEN, ODD, Subject};
use super::{NO_MERGES, accepted, assert_only_advice, has_sql, operator, runs, says};

#[test]
fn absent_replicas_are_spared_dropped_or_rebuilt() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let both = operator(&cluster, Reading::Direct);
    let mut only_r1 = operator(&cluster, Reading::ThroughClickHouse);
    only_r1.cluster_config()["clickhouse"]["urls"] = serde_json::json!([cluster.servers[0].url()]);
    let tables = |scenario: &str, settings: &str| -> Vec<_> {
        runs(scenario).iter().map(|name| Subject::new(&cluster, name, settings)).collect()
    };

    // r1 is stuck on a part that only the detached r2 has.
    for mut table in tables("detached", "") {
        table.sql(0, "SYSTEM STOP FETCHES @");
        table.insert(1, EVEN, 1);
        table.detach(1);
        table.sql(0, "SYSTEM START FETCHES @");
        table.repair(&both, |shard| has_sql(shard, "ATTACH TABLE"));
    }

    let log_of_20 = "min_replicated_logs_to_keep = 2, max_replicated_logs_to_keep = 20";
    let mut nearly = tables("nearly", &format!("{log_of_20}, {QUICK_CLEANUP}, {NO_MERGES}"));
    let mut dead = tables("dead", SHORT_LOG);
    cluster.stop_replica(1, &nearly[0].name);
    for table in &mut nearly {
        table.insert(0, ODD, 12);
        carry_out(&cluster, &table.explained(&both, |shard| has_sql(shard, "max_replicated_logs_to_keep")));
        table.insert(0, ODD, 20);
    }
    for table in &mut dead {
        table.insert(0, ODD, 20);
        table.wait_lost(1);
    }
    // A configured server that is down may well come back.
    assert_only_advice(&dead[0].explained(&both, |shard| says(shard, "is lost: the log outran it")));
    for table in &dead {
        let plan = table.explained(&only_r1, |shard| has_sql(&accepted(shard), "DROP REPLICA 'r2'"));
        assert_only_advice(&plan);
        carry_out(&cluster, &accepted(&plan));
        assert_eq!(cluster.zk().children(&format!("{}/replicas", table.path)), ["r1"], "{plan:#}");
        table.assert_rows(0, &format!("{plan:#}"));
    }
    for table in &nearly {
        assert_eq!(cluster.zk().get(&table.znode(1, "is_lost")), "0", "{} was lost all the same", table.name);
    }
    cluster.restart(1);
    nearly.iter_mut().for_each(|table| table.assert_recovered("after the log was extended"));

    let mut sole_copy = Subject::new(&cluster, "sole_copy", "");
    sole_copy.sql(0, "SYSTEM STOP FETCHES @");
    sole_copy.insert(1, EVEN, 1);
    cluster.stop_replica(1, &nearly[0].name);
    sole_copy.sql(0, "SYSTEM START FETCHES @");
    std::fs::remove_dir_all(cluster.servers[1].dir().join("data")).expect("wipe the server's disk");
    cluster.restart(1);
    for table in &mut nearly {
        table.repair(&both, |shard| has_sql(shard, "CREATE TABLE"));
    }
    // The disk may only be unmounted, and r1 still waits for a row on it.
    let plan = sole_copy.explained(&both, |shard| has_sql(&accepted(shard), "DROP REPLICA 'r2'"));
    assert!(
        !has_sql(&plan, "DROP REPLICA") && plan.to_string().contains("No good replica has 0_1_1_0"),
        "{plan:#}"
    );
}
