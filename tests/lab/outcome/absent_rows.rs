//! Rows that are on disk and in no query: detached by ClickHouse, or in a table that failed to load.

use std::fs;

use xtask::Version::V25_8;
use xtask::{Cluster, Operator, Reading};

const DETACHED: &str = "ClickHouseRowsDetached";
const NO_MERGES: &str = "max_bytes_to_merge_at_max_space_in_pool = 1";

#[test]
fn detached_rows_and_a_table_that_does_not_load() {
    let cluster =
        Cluster::builder(&[V25_8; 2]).xml("<async_load_databases>true</async_load_databases>").start();
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    zookeeper_forgets_a_part(&cluster, &operator);
    a_power_cut_empties_parts(&cluster, &operator);
}

/// One part for each key.
fn fill(cluster: &Cluster, table: &str, settings: &str, keys: &[u64]) {
    cluster.create_table(table, settings);
    for key in keys {
        cluster.sql(0, &format!("INSERT INTO d.{table} VALUES ({key}, 'x')"));
    }
    cluster.sync(table);
}

fn zookeeper_forgets_a_part(cluster: &Cluster, operator: &Operator) {
    fill(cluster, "dropped", NO_MERGES, &[1, 2, 4]);
    cluster.sql(0, "ALTER TABLE d.dropped DROP PARTITION 0");
    cluster.sql(0, "ALTER TABLE d.dropped DETACH PARTITION 1");
    cluster.sync("dropped");
    fill(cluster, "forgotten", NO_MERGES, &[2, 4, 6]);
    let home = cluster.sql(0, "SELECT data_paths[1] FROM system.tables WHERE name = 'forgotten'");
    for table in ["dropped", "forgotten"] {
        cluster.sql_everywhere(&format!("DETACH TABLE d.{table} SYNC"));
    }
    for server in 0..2 {
        cluster.zk().delete(&format!("{}/parts/0_2_2_0", cluster.replica_path(server, "forgotten")));
    }
    for table in ["dropped", "forgotten"] {
        cluster.sql_everywhere(&format!("ATTACH TABLE d.{table}"));
        (0..2).for_each(|server| cluster.wait_healthy(server, table));
    }
    let report = operator.expect(DETACHED, "ignored", &[("table", "forgotten")]);
    assert_eq!(report.find_all(DETACHED, "", &[]).len(), 1, "{report}");

    fs::rename(format!("{home}/detached/ignored_0_2_2_0"), format!("{home}/detached/0_2_2_0")).unwrap();
    cluster.sql(0, "ALTER TABLE d.forgotten ATTACH PART '0_2_2_0' SETTINGS insert_deduplicate = 0");
    cluster.wait_until(1, "SELECT count() = 3 FROM d.forgotten");
    operator.check().assert_absent(DETACHED);
}

fn a_power_cut_empties_parts(cluster: &Cluster, operator: &Operator) {
    fill(cluster, "damaged", &format!("max_suspicious_broken_parts = 1, {NO_MERGES}"), &[2, 4, 6]);
    let parts = cluster.sql(1, "SELECT path FROM system.parts WHERE table = 'damaged' AND active");
    cluster.stop_replica(1, "damaged");
    for file in parts.lines().flat_map(|part| fs::read_dir(part).unwrap()) {
        fs::write(file.unwrap().path(), "").unwrap();
    }
    cluster.restart(1);
    operator.expect("ClickHouseTableNotLoaded", "broken_parts", &[("database", "d"), ("table", "damaged")]);
    let plan = operator.explain("d.damaged").to_string();
    assert!(plan.contains("force_restore_data") && !plan.contains("DROP REPLICA"), "{plan}");
}
