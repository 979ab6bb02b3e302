//! How many reads one poll may spend on tables in trouble, and on the sweep of the others.

use super::agenda::Request;
use crate::model::setup::{Mode, Setup};

/// What `SELECT * FROM system.replicas` costs one server for each table. Trouble never makes us cost more.
const TROUBLE_READS_PER_TABLE: f64 = 5.0;
/// Keeps a healthy cluster's cost under a twentieth of that. Only `system.zookeeper` reads need more.
const SWEEP_READS_PER_TABLE: f64 = 16.0;
/// Below this many reads an interval, or a sweep, nothing is worth putting off.
const SMALL_CLUSTER_READS: f64 = 2000.0;
/// What a table is taken to cost until that is known.
pub const DEAREST_TABLE_READS: f64 = 60.0;
/// Of the budget, and so of an interval. The rest is left for the lock scan.
pub const SHARE: f64 = 0.8;

pub fn allowance(setup: &Setup, troubled: &[Request], tables: f64) -> f64 {
    let affordable =
        f64::from(setup.cluster.zookeeper.max_reads_per_second) * setup.interval.as_secs_f64() * SHARE;
    match setup.mode {
        Mode::Command { .. } => f64::INFINITY,
        Mode::Daemon if troubled.iter().any(|request| request.earlier.is_none()) => affordable,
        Mode::Daemon => affordable.min((tables * TROUBLE_READS_PER_TABLE).max(SMALL_CLUSTER_READS)),
    }
}

/// The sweep's savings, in tables and in reads. It needs both to read a table.
#[derive(Default)]
pub struct Sweep {
    tables: f64,
    reads: f64,
    reads_per_table: Option<f64>,
}

impl Sweep {
    /// Adds one interval's share, and returns how many tables the savings are good for.
    pub fn earn(&mut self, setup: &Setup, tables: f64) -> usize {
        let share = setup.interval.div_duration_f64(setup.cluster.zookeeper.sweep_interval).min(1.0);
        let earned = (tables * SWEEP_READS_PER_TABLE).max(SMALL_CLUSTER_READS * 3.0) * share;
        self.tables = (self.tables + tables * share).min(tables * share + 1.0);
        self.reads = (self.reads + earned).min(earned * 2.0);
        let affordable = (self.reads / self.reads_per_table.unwrap_or(DEAREST_TABLE_READS)).ceil();
        self.tables.min(affordable) as usize
    }

    /// What it cost beyond the savings is owed by the next polls.
    pub fn pay(&mut self, tables: usize, reads: f64) {
        self.tables -= tables as f64;
        self.reads -= reads;
        if tables > 0 {
            self.reads_per_table = Some((reads / tables as f64).max(1.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tables and reads of 400 polls, which are ten sweeps at the defaults.
    fn swept(tables: f64, reads_per_table: f64) -> (f64, f64) {
        let config = crate::config::from_urls(&[]).unwrap();
        let (setup, mut sweep) = (Setup::new(&config, &config.clusters[0], Mode::Daemon), Sweep::default());
        let poll = |_| {
            let due = sweep.earn(&setup, tables);
            sweep.pay(due, due as f64 * reads_per_table);
            due as f64
        };
        let read: f64 = (0..400).map(poll).sum();
        (read, read * reads_per_table)
    }

    #[test]
    fn cheap_tables_are_swept_on_time() {
        for tables in [1.0, 7.0, 2000.0] {
            let sweeps = swept(tables, 10.0).0 / tables;
            assert!((8.9..=10.0).contains(&sweeps), "{tables} tables were swept {sweeps} times");
        }
    }

    #[test]
    fn dear_tables_stretch_the_sweep_and_not_its_cost() {
        for reads_per_table in [50.0, 500.0] {
            let (tables, reads) = swept(2000.0, reads_per_table);
            let earned = 2000.0 * SWEEP_READS_PER_TABLE * 10.0;
            assert!((reads - earned).abs() <= reads_per_table, "{tables} tables cost {reads} reads");
        }
    }
}
