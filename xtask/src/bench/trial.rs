//! A real daemon that watches a stand-in.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use xtask::{Daemon, Operator, wait_for_ok, wait_for_value};

use super::LIFTED_BUDGET;
use super::observe::{
    cpu_seconds, failing_polls, gzipped_metrics, has_verified, peak_megabytes, shows, values,
};
use super::stand_in::{Defect, ORPHANS, Original, QUEUE_DEPTH, Shape, StandIn};

pub const INTERVAL: Duration = Duration::from_secs(2);
pub const TIMEOUT: Duration = Duration::from_secs(5);
const EVALUATIONS: usize = 10;

pub const PAIR: Shape = Shape {
    shards: 1,
    replicas: 2,
    tables: 10,
    queued_tables: 0,
    parts: 0,
    local_parts: 0,
    has_bucket: false,
    defect: Defect::None,
};

pub struct Stage<'a> {
    pub binary: &'a Path,
    pub original: Arc<Original>,
}

pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

pub struct Trial {
    pub daemon: Daemon,
    pub cluster: StandIn,
}

/// For clusters with these sections, with time sped up and the budget lifted.
pub fn config(sections: &[Value]) -> Value {
    let text = |duration| humantime::format_duration(duration).to_string();
    let mut clusters = sections.to_vec();
    for section in &mut clusters {
        section["zookeeper"] =
            json!({"sweep_interval": text(INTERVAL * 40), "max_reads_per_second": LIFTED_BUDGET});
    }
    json!({"interval": text(INTERVAL), "timeout": text(TIMEOUT), "clusters": clusters})
}

impl Trial {
    pub fn spawn(stage: &Stage<'_>, shape: Shape) -> Self {
        let cluster = StandIn::start(&stage.original, shape);
        Self::watching(stage, cluster.config(), cluster)
    }

    pub fn watching(stage: &Stage<'_>, section: Value, cluster: StandIn) -> Self {
        Self { daemon: Operator::with_config(stage.binary, config(&[section])).start_daemon(), cluster }
    }

    /// Returns once `/metrics` shows all that the stand-in holds.
    pub fn start(stage: &Stage<'_>, shape: Shape) -> Self {
        let trial = Self::spawn(stage, shape);
        trial.wait_shows_all(shape);
        trial
    }

    pub fn wait_shows_all(&self, shape: Shape) {
        let replicas = shape.servers() * shape.tables;
        self.wait_shows("clickhouse_replica_lost", replicas, 0);
        if shape.queued_tables > 0 {
            let queues = shape.servers() * shape.queued_tables;
            self.wait_shows("clickhouse_replica_queue_failing_entries", queues, queues * QUEUE_DEPTH);
        }
        if shape.parts > 0 {
            self.wait_shows("clickhouse_zero_copy_locks", shape.tables, replicas * shape.parts);
            self.wait_shows("clickhouse_zero_copy_unexplained_locks", shape.tables, 0);
        }
        if shape.has_bucket {
            // The orphans come last in the listing, and an object whose reference was skipped would join them.
            self.wait_shows("clickhouse_object_store_orphaned_objects", 1, ORPHANS);
            self.wait_shows("clickhouse_object_store_missing_objects", 0, 0);
        }
        wait_for_ok("the first comparison of every table", || {
            self.cluster.assert_understood();
            has_verified(&self.daemon, shape.shards * shape.tables)
        });
    }

    pub fn wait_shows(&self, name: &str, series: usize, sum: usize) {
        wait_for_ok("the daemon to show the stand-in", || {
            self.cluster.assert_understood();
            shows(&self.daemon, name, series, sum)
        });
    }

    /// Over a number of evaluations, not a time: a slow evaluation puts off the next, which would hide its cost.
    pub fn steady_usage(&self) -> Usage {
        let mut latest = gzipped_metrics(&self.daemon);
        let mut wait_evaluation = || {
            let changed = || Some(gzipped_metrics(&self.daemon)).filter(|scrape| *scrape != latest);
            latest = wait_for_value("/metrics to change", changed);
        };
        wait_evaluation();
        let cpu_before = cpu_seconds(&self.daemon);
        (0..EVALUATIONS).for_each(|_| wait_evaluation());
        self.usage_since(cpu_before)
    }

    pub fn usage_since(&self, cpu_before: f64) -> Usage {
        let daemon = &self.daemon;
        let usage =
            Usage { cpu_seconds: cpu_seconds(daemon) - cpu_before, peak_megabytes: peak_megabytes(daemon) };
        self.cluster.assert_understood();
        let failing = failing_polls(daemon);
        assert!(failing.is_empty(), "polls of the stand-in fail: {failing:?}");
        let blind = values(daemon, "replwatch_alert", &[("alert", "ReplwatchBlind")]);
        assert!(blind.is_empty(), "the daemon does not see all of the stand-in: {}", daemon.findings());
        usage
    }
}
