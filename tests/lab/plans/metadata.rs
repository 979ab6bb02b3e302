//! Replicas whose znodes are gone, or do not match their disk.

use xtask::Version::V25_8;
use xtask::{Cluster, Operator, Reading, carry_out};

use super::subject::{EVEN, ODD, Subject};
use super::{NO_MERGES, assert_only_advice, has_sql, operator, runs, says};

#[test]
fn replicas_are_restored_with_the_rows_that_only_they_held() {
    let cluster = Cluster::start(&[V25_8; 3]);
    let [direct, through_clickhouse] = Reading::BOTH.map(|reading| operator(&cluster, reading));
    runs("all_gone").iter().for_each(|name| all_znodes_gone(&cluster, &through_clickhouse, name));
    runs("one_gone").iter().for_each(|name| one_replicas_znodes_gone(&cluster, &direct, name));
    runs("unexpected").iter().for_each(|name| unexpected_parts(&cluster, &direct, name));
    what_a_restore_would_damage_is_left_alone(&cluster, &direct);
}

fn what_a_restore_would_damage_is_left_alone(cluster: &Cluster, operator: &Operator) {
    let is_left_alone = |table: &Subject<'_>, gone: &[&str], rows: u64, because: &str| {
        cluster.sync(&table.name);
        let before = cluster.checksum(0, &table.name);
        (0..2).for_each(|server| table.detach(server));
        gone.iter().for_each(|znode| cluster.zk().delete_recursively(&format!("{}{znode}", table.path)));
        (0..2).for_each(|server| table.attach(server));

        let plan = table.explained(operator, |shard| says(shard, because));
        assert_only_advice(&plan);
        assert_eq!(plan["replicas"][0]["rows"], rows, "{plan:#}");
        carry_out(cluster, &plan);
        (0..2).for_each(|server| assert_eq!(cluster.checksum(server, &table.name), before, "{plan:#}"));
    };

    let equal = Subject::on(cluster, 0..2, "equal", NO_MERGES);
    for _ in 0..2 {
        equal.sql(0, "INSERT INTO @ SETTINGS insert_deduplicate = 0 VALUES (100, 'x')");
    }
    is_left_alone(&equal, &[""], 4, "equal content");

    let settings = format!("enable_block_number_column = 1, enable_block_offset_column = 1, {NO_MERGES}");
    let patched = Subject::on(cluster, 0..2, "patched", &settings);
    patched.sql(0, "UPDATE @ SET b = 'new' WHERE 1 SETTINGS allow_experimental_lightweight_update = 1");
    is_left_alone(&patched, &[""], 2, "lightweight updates");

    let unregistered = Subject::on(cluster, 0..2, "unregistered", NO_MERGES);
    is_left_alone(&unregistered, &["/replicas/r1", "/replicas/r2"], 2, "own znodes remain");
}

/// r1 and r3 share two rows that r2, the fullest, lacks. They must come back once.
fn all_znodes_gone(cluster: &Cluster, operator: &Operator, name: &str) {
    let mut table = Subject::new(cluster, name, NO_MERGES);
    table.sql(1, "SYSTEM STOP FETCHES @");
    table.insert(0, EVEN, 2);
    table.sql(2, "SYSTEM SYNC REPLICA @");
    table.detach(0);
    table.detach(2);
    table.insert(1, ODD, 4);
    table.detach(1);
    cluster.zk().delete_recursively(&table.path);
    (0..3).for_each(|server| table.attach(server));
    table.repair_from(operator, "r2");
}

/// r1 is healthy, and still waits for a row of r2's.
fn one_replicas_znodes_gone(cluster: &Cluster, operator: &Operator, name: &str) {
    let mut table = Subject::on(cluster, 0..2, name, NO_MERGES);
    table.sql(0, "SYSTEM STOP FETCHES @");
    table.insert(1, EVEN, 1);
    table.detach(1);
    cluster.zk().delete_recursively(&cluster.replica_path(1, name));
    table.attach(1);
    table.insert(0, ODD, 2);
    table.repair(operator, |shard| has_sql(shard, "RESTORE REPLICA") && has_sql(shard, "START FETCHES"));
}

fn unexpected_parts(cluster: &Cluster, operator: &Operator, name: &str) {
    let mut table = Subject::on(cluster, 0..2, name, NO_MERGES);
    table.detach(1);
    let parts = table.znode(1, "parts");
    for part in cluster.zk().children(&parts) {
        cluster.zk().delete_recursively(&format!("{parts}/{part}"));
    }
    table.attach(1);
    table.insert(0, ODD, 2);
    table.repair(operator, |shard| has_sql(shard, "DROP REPLICA 'r2'") && has_sql(shard, "FREEZE"));
}
