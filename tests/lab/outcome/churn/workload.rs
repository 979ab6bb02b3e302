//! Everything that makes healthy replicas hold different parts for a while, in a seeded order.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use xtask::{Cluster, QUICK_CLEANUP};

/// The first two exchange partitions.
pub const TABLES: [&str; 7] = ["plain", "twin", "replacing", "summing", "collapsing", "expiring", PATCHED];
/// It is never held back: ClickHouse 25.8's queue deadlocks if a patch part is dropped before it is fetched.
const PATCHED: &str = "patched";
pub const SEED: u64 = 12;
pub const STEPS: u32 = 500;

const PACE: Duration = Duration::from_millis(120);
/// Lag lasts for up to this many steps: several comparisons, so that a wrong suspicion can become a finding.
const LAG_STEPS: u32 = 50;
/// The step before which each server is restarted, with work in its queues. Both precede the clones, since
/// ClickHouse can leave a replica read-only that is restarted just after one.
const RESTARTS: [u32; 2] = [90, 190];
const CLONE_OF_A_LOST_REPLICA: u32 = 300;
const CLONE_OF_A_NEW_REPLICA: u32 = 400;

const NO_WAIT: &str = "SETTINGS alter_sync = 0";
const PATCH: &str = "SETTINGS allow_experimental_lightweight_update = 1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Insert,
    StopFetches,
    StopMerges,
    Merge,
    Update,
    Delete,
    LightweightDelete,
    PatchUpdate,
    PatchDelete,
    DropPartition,
    DropPart,
    Detach,
    Attach,
    Replace,
    Move,
}

const WEIGHTS: [(Action, usize); 15] = [
    (Action::Insert, 14),
    (Action::StopFetches, 2),
    (Action::StopMerges, 2),
    (Action::Merge, 3),
    (Action::Update, 1),
    (Action::Delete, 1),
    (Action::LightweightDelete, 1),
    (Action::PatchUpdate, 1),
    (Action::PatchDelete, 1),
    (Action::DropPartition, 1),
    (Action::DropPart, 1),
    (Action::Detach, 1),
    (Action::Attach, 1),
    (Action::Replace, 1),
    (Action::Move, 1),
];

pub fn create_tables(cluster: &Cluster) {
    for table in TABLES {
        cluster.sql_everywhere(&definition(cluster, table));
    }
    (0..2).for_each(|server| wait_healthy(cluster, server));
}

fn definition(cluster: &Cluster, table: &str) -> String {
    let (family, argument) = match table {
        "replacing" => ("Replacing", ""),
        "summing" => ("Summing", ", sign"),
        "collapsing" => ("Collapsing", ", sign"),
        _ => ("", ""),
    };
    let (ttl, settings) = match table {
        "expiring" => ("TTL written + INTERVAL 3 SECOND", ", merge_with_ttl_timeout = 1"),
        PATCHED => ("", ", enable_block_number_column = 1, enable_block_offset_column = 1"),
        _ => ("", ""),
    };
    let path = cluster.table_path(0, table);
    format!(
        "CREATE TABLE d.{table} (a UInt64, b String, sign Int8, written DateTime) \
         ENGINE = Replicated{family}MergeTree('{path}', '{{replica}}'{argument}) \
         PARTITION BY a % 2 ORDER BY a {ttl} SETTINGS {QUICK_CLEANUP}{settings}"
    )
}

/// Leaves no replica behind. Returns how many steps ClickHouse refused, as it does DETACH with patch parts
/// pending.
pub fn play(cluster: &Cluster) -> usize {
    let mut random = Rng::with_seed(SEED);
    let actions: Vec<Action> = WEIGHTS.iter().flat_map(|&(action, weight)| vec![action; weight]).collect();
    let (mut done, mut refused) = (BTreeSet::new(), Vec::new());
    for step in 0..STEPS {
        if step.is_multiple_of(LAG_STEPS) {
            end_lag(cluster);
        }
        if let Some(server) = RESTARTS.iter().position(|&restart| restart == step) {
            restart(cluster, server);
        }
        match step {
            CLONE_OF_A_LOST_REPLICA => clone_tables(cluster, 1, |table| {
                cluster.sql(1, &format!("DETACH TABLE d.{table} SYNC"));
                cluster.sql(0, &insert(table, step, &mut random));
                cluster.zk().set(&format!("{}/is_lost", cluster.replica_path(1, table)), "1");
                cluster.sql(1, &format!("ATTACH TABLE d.{table}"));
            }),
            CLONE_OF_A_NEW_REPLICA => clone_tables(cluster, 0, |table| {
                cluster.sql(0, &format!("DROP TABLE d.{table} SYNC"));
                cluster.sql(0, &definition(cluster, table));
            }),
            _ => {}
        }
        let next_step = Instant::now() + PACE;
        let (action, server) = (actions[random.usize(..actions.len())], random.usize(..2));
        let statement = statement(cluster, server, action, step, &mut random);
        match cluster.try_sql(server, &statement) {
            Ok(_) => _ = done.insert(action),
            Err(error) => refused.push(format!("{statement}: {error:.200}")),
        }
        if matches!(action, Action::PatchUpdate | Action::PatchDelete) {
            cluster.sync(PATCHED);
        }
        thread::sleep(next_step.saturating_duration_since(Instant::now()));
    }
    assert_eq!(done.len(), WEIGHTS.len(), "only {done:?} ever succeeded: {refused:#?}");
    catch_up(cluster);
    refused.len()
}

/// Also prepares the server for it.
fn statement(cluster: &Cluster, server: usize, action: Action, step: u32, random: &mut Rng) -> String {
    let (table, partition) = (TABLES[random.usize(..TABLES.len())], random.usize(..2));
    let giver = random.usize(..2);
    let (from, to) = (TABLES[giver], TABLES[1 - giver]);
    let some_rows = format!("WHERE a % 5 = {}", random.usize(..5));
    let lagging = if table == PATCHED { TABLES[0] } else { table };
    match action {
        Action::Insert => insert(table, step, random),
        Action::StopFetches => format!("SYSTEM STOP FETCHES d.{lagging}"),
        Action::StopMerges => format!("SYSTEM STOP MERGES d.{lagging}"),
        Action::Merge => {
            // With nothing to merge, it waits for this replica's queue, for up to `receive_timeout`.
            cluster.sql(server, &format!("SYSTEM START FETCHES d.{table}"));
            cluster.sql(server, &format!("SYSTEM START MERGES d.{table}"));
            format!("OPTIMIZE TABLE d.{table} {NO_WAIT}, receive_timeout = 1")
        }
        Action::Update => format!("ALTER TABLE d.{table} UPDATE b = 'changed at {step}' {some_rows}"),
        Action::Delete => format!("ALTER TABLE d.{table} DELETE {some_rows}"),
        Action::LightweightDelete => {
            format!("DELETE FROM d.{table} {some_rows} SETTINGS lightweight_deletes_sync = 0")
        }
        Action::PatchUpdate => format!("UPDATE d.{PATCHED} SET b = 'patched at {step}' {some_rows} {PATCH}"),
        Action::PatchDelete => format!(
            "DELETE FROM d.{PATCHED} {some_rows} {PATCH}, lightweight_delete_mode = 'lightweight_update_force'"
        ),
        Action::DropPartition => format!("ALTER TABLE d.{table} DROP PARTITION {partition} {NO_WAIT}"),
        Action::DropPart => {
            let parts =
                format!("system.parts WHERE active AND table = '{table}' AND partition_id = '{partition}'");
            let part = cluster.sql(server, &format!("SELECT max(name) FROM {parts}"));
            format!("ALTER TABLE d.{table} DROP PART '{part}' {NO_WAIT}")
        }
        Action::Detach => format!("ALTER TABLE d.{table} DETACH PARTITION {partition} {NO_WAIT}"),
        Action::Attach => format!("ALTER TABLE d.{table} ATTACH PARTITION {partition} {NO_WAIT}"),
        Action::Replace => {
            format!("ALTER TABLE d.{to} REPLACE PARTITION {partition} FROM d.{from} {NO_WAIT}")
        }
        Action::Move => format!("ALTER TABLE d.{from} MOVE PARTITION {partition} TO TABLE d.{to} {NO_WAIT}"),
    }
}

/// Keys repeat and signs cancel, so that merges replace, sum and collapse rows.
fn insert(table: &str, step: u32, random: &mut Rng) -> String {
    let (first_key, sign) = (random.usize(..12), [1, -1][random.usize(..2)]);
    format!("INSERT INTO d.{table} SELECT {first_key} + number, 'step {step}', {sign}, now() FROM numbers(4)")
}

fn end_lag(cluster: &Cluster) {
    cluster.sql_everywhere("SYSTEM START FETCHES");
    cluster.sql_everywhere("SYSTEM START MERGES");
}

fn catch_up(cluster: &Cluster) {
    end_lag(cluster);
    TABLES.iter().for_each(|table| cluster.sync(table));
}

fn wait_healthy(cluster: &Cluster, server: usize) {
    TABLES.iter().for_each(|table| cluster.wait_healthy(server, table));
}

fn restart(cluster: &Cluster, server: usize) {
    cluster.servers[server].stop();
    cluster.restart(server);
    wait_healthy(cluster, server);
}

/// Leaves the clones half done: `is_lost` has cleared, and the parts have yet to arrive.
fn clone_tables(cluster: &Cluster, server: usize, mut start_clone: impl FnMut(&str)) {
    // A clone gives up the rows that its source has not fetched.
    catch_up(cluster);
    for table in TABLES {
        start_clone(table);
        if table == PATCHED {
            cluster.sync(table);
        } else {
            cluster.sql(server, &format!("SYSTEM STOP FETCHES d.{table}"));
        }
    }
    wait_healthy(cluster, server);
}
