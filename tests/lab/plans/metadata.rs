//! Replicas whose znodes are gone, or do not match their disk.

use xtask::Version::V25_8;
use xtask::{Cluster, Operator, Reading, carry_out};

use super::subject::{EVEN, ODD, Subject};
use super::{NO_MERGES, accepted, assert_only_advice, has_sql, operator, runs};

#[test]
fn replicas_are_restored_with_the_rows_that_only_they_held() {
    let cluster = Cluster::start(&[V25_8; 3]);
    let through_clickhouse = operator(&cluster, Reading::ThroughClickHouse);
    runs("all_gone").iter().for_each(|name| all_znodes_gone(&cluster, &through_clickhouse, name));
}

#[test]
fn one_replica_is_restored_beside_a_good_one() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let direct = operator(&cluster, Reading::Direct);
    runs("one_gone").iter().for_each(|name| one_replicas_znodes_gone(&cluster, &direct, name));
    runs("unexpected").iter().for_each(|name| unexpected_parts(&cluster, &direct, name));
}

fn all_znodes_gone(cluster: &Cluster, operator: &Operator, name: &str) {
    wiped_with_rows_on_both_sides(cluster, name).repair_from(operator, "r2");
}

/// r1 and r3 share two rows that r2, the fullest, lacks. They must come back once.
fn wiped_with_rows_on_both_sides<'a>(cluster: &'a Cluster, name: &str) -> Subject<'a> {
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
    table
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
    table.wait_shown(0, "replication_queue", "postpone_reason LIKE '%fetches are cancelled%'");
    table.repair(operator, |shard| has_sql(shard, "RESTORE REPLICA") && has_sql(shard, "START FETCHES"));
}

fn empty_directory(table: &Subject<'_>, server: usize, directory: &str) {
    table.detach(server);
    let (zk, directory) = (table.cluster.zk(), table.znode(server, directory));
    zk.children(&directory).iter().for_each(|child| zk.delete_recursively(&format!("{directory}/{child}")));
    table.attach(server);
}

/// Gives r2 code 231, and follows the plan that makes its parts visible.
fn load_unexpected_parts(table: &mut Subject<'_>, operator: &Operator) {
    empty_directory(table, 1, "parts");
    table.insert(0, ODD, 2);
    let plan =
        table.explained(operator, |shard| has_sql(shard, "DROP REPLICA 'r2'") && !has_sql(shard, "RESTORE"));
    carry_out(table.cluster, &plan);
}

fn unexpected_parts(cluster: &Cluster, operator: &Operator, name: &str) {
    let mut table = Subject::on(cluster, 0..2, name, NO_MERGES);
    load_unexpected_parts(&mut table, operator);
    table.repair(operator, |shard| has_sql(shard, "RESTORE REPLICA") && has_sql(shard, "FREEZE"));

    // r2 has a row that r1 knows nothing of.
    let mut table = Subject::on(cluster, 0..2, &format!("{name}_alone"), NO_MERGES);
    table.sql(0, "SYSTEM STOP FETCHES @");
    table.insert(1, EVEN, 1);
    table.wait_shown(0, "replication_queue", "type = 'GET_PART'");
    empty_directory(&table, 0, "queue");
    cluster.wait_healthy(0, &table.name);
    load_unexpected_parts(&mut table, operator);
    let plan = table.explained(operator, |shard| has_sql(&accepted(shard), "RESTORE REPLICA"));
    assert_only_advice(&plan);
    assert!(plan.to_string().contains("gives up 1 row, in 0_1_1_0"), "{plan:#}");
    assert_eq!(table.sql(1, "SELECT count() FROM @"), "3");
}
