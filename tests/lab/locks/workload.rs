//! Everything that creates, moves and removes locks, in a seeded order.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use xtask::{Cluster, QUICK_CLEANUP};

use super::tables::{ALLOW_DETACH, TIERED, filled, shared, wait_no_parts};

pub const TABLES: [&str; 2] = ["remote", "tiered"];
pub const SEED: u64 = 20;
pub const STEPS: u32 = 200;

/// Spreads the steps over many times the grace, so that a wrong suspicion has time to become a finding.
const PACE: Duration = Duration::from_millis(200);
/// The step before which each server is restarted.
const RESTARTS: [u32; 2] = [60, 130];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Insert,
    Merge,
    Mutate,
    MoveToStore,
    MoveToLocalDisk,
    Detach,
    Attach,
    Drop,
}

const WEIGHTS: [(Action, usize); 8] = [
    (Action::Insert, 6),
    (Action::Merge, 1),
    (Action::Mutate, 1),
    (Action::MoveToStore, 2),
    (Action::MoveToLocalDisk, 2),
    (Action::Detach, 1),
    (Action::Attach, 1),
    (Action::Drop, 1),
];

pub fn create_tables(cluster: &Cluster) {
    shared(cluster, "remote", &[ALLOW_DETACH]);
    filled(cluster, "tiered", &[TIERED, QUICK_CLEANUP, ALLOW_DETACH]);
}

/// Returns how many steps ClickHouse refused, as it does a move of a part that is being merged.
pub fn play(cluster: &Cluster) -> usize {
    let mut random = Rng::with_seed(SEED);
    let actions: Vec<Action> = WEIGHTS.iter().flat_map(|&(action, weight)| vec![action; weight]).collect();
    let (mut done, mut refused) = (BTreeSet::new(), Vec::new());
    for step in 0..STEPS {
        if let Some(server) = RESTARTS.iter().position(|&restart| restart == step) {
            restart_gracefully(cluster, server);
        }
        let next_step = Instant::now() + PACE;
        let action = actions[random.usize(..actions.len())];
        let statement = statement(action, step, &mut random);
        match cluster.try_sql(random.usize(..2), &statement) {
            Ok(_) => _ = done.insert(action),
            Err(error) => refused.push(format!("{statement}: {error:.200}")),
        }
        thread::sleep(next_step.saturating_duration_since(Instant::now()));
    }
    assert_eq!(done.len(), WEIGHTS.len(), "only {done:?} ever succeeded: {refused:#?}");
    refused.len()
}

fn statement(action: Action, step: u32, random: &mut Rng) -> String {
    let (table, partition) = (TABLES[random.usize(..TABLES.len())], random.u32(..2));
    match action {
        Action::Insert => format!("INSERT INTO d.{table} VALUES ({}, 'step {step}')", 2 * step + partition),
        Action::Merge => {
            format!("OPTIMIZE TABLE d.{table} PARTITION {partition} FINAL SETTINGS alter_sync = 0")
        }
        Action::Mutate => format!("ALTER TABLE d.{table} UPDATE b = 'changed at {step}' WHERE a % 3 = 0"),
        Action::MoveToStore => format!("ALTER TABLE d.tiered MOVE PARTITION {partition} TO DISK 's3'"),
        Action::MoveToLocalDisk => {
            format!("ALTER TABLE d.tiered MOVE PARTITION {partition} TO DISK 'default'")
        }
        Action::Detach => format!("ALTER TABLE d.{table} DETACH PARTITION {partition}"),
        Action::Attach => format!("ALTER TABLE d.{table} ATTACH PARTITION {partition}"),
        Action::Drop => format!("ALTER TABLE d.{table} DROP PARTITION {partition}"),
    }
}

/// SIGKILL would leak locks far more often.
fn restart_gracefully(cluster: &Cluster, server: usize) {
    cluster.servers[server].stop();
    cluster.restart(server);
    TABLES.iter().for_each(|table| cluster.wait_healthy(server, table));
}

/// Removes every part from every replica, and waits for the servers' clean-up.
pub fn remove_every_part(cluster: &Cluster) {
    for table in TABLES {
        cluster.sql(0, &format!("TRUNCATE TABLE d.{table} SETTINGS alter_sync = 2"));
        cluster.sync(table);
        for server in 0..cluster.servers.len() {
            let detached = cluster
                .sql(server, &format!("SELECT name FROM system.detached_parts WHERE table = '{table}'"));
            for part in detached.lines() {
                let drop = format!(
                    "ALTER TABLE d.{table} DROP DETACHED PART '{part}' SETTINGS allow_drop_detached = 1"
                );
                cluster.sql(server, &drop);
            }
            wait_no_parts(cluster, server, &format!("table = '{table}'"));
        }
    }
}
