//! One page for one cause, counted where a pager would stand. Other modules' tests share the helpers.

mod clock;
mod fleet;
mod pager;
mod restart;
mod twins;

use std::time::Duration;

use serde_json::json;
use xtask::{Daemon, Operator, wait_for_ok};

pub use self::pager::Pager;

/// Each default `for` above zero, in minutes.
const DEFAULT_FOR: [(u64, &[&str]); 5] = [
    (1, &["ClickHouseKeeperUnavailable", "ClickHouseAllReplicasLost"]),
    (
        3,
        &[
            "ClickHouseClusterUnreachable",
            "ClickHouseReplicaReadOnly",
            "ClickHouseNoActiveReplica",
            "ClickHouseObjectStoreErrors",
            "ClickHouseObjectStoreUnavailable",
        ],
    ),
    (
        5,
        &[
            "ClickHouseReplicaNearlyLost",
            "ClickHouseQueueStuck",
            "ClickHouseNoLeader",
            "ClickHouseMutationStuck",
        ],
    ),
    (
        10,
        &[
            "ReplwatchBlind",
            "ClickHouseNodeUnreachable",
            "ClickHouseKeeperDegraded",
            "ClickHouseReplicaInactive",
            "ClickHouseReplicaLost",
            "ClickHouseLastGoodReplica",
            "ClickHouseReplicaLagging",
            "ClickHouseObjectStoreDegraded",
            "ClickHouseSplitBrain",
            "ClickHouseDatabaseReplicaUnhealthy",
        ],
    ),
    (
        15,
        &[
            "ClickHouseQueueBacklog",
            "ClickHouseReplicationErrors",
            "ClickHouseReplicationLogPinned",
            "ClickHouseMetadataMismatch",
        ],
    ),
];

/// Divides them all alike, so that alerts fire in the order that they do by default.
pub fn scale_down_every_for(operator: &mut Operator, divisor: u32) {
    for (minutes, alerts) in DEFAULT_FOR {
        let scaled = format!("{}ms", scaled_minutes(minutes, divisor).as_millis());
        alerts.iter().for_each(|alert| operator.rule(alert, json!({"for": scaled})));
    }
}

fn scaled_minutes(minutes: u64, divisor: u32) -> Duration {
    Duration::from_secs(minutes * 60) / divisor
}

/// The daemon's log lines for each time that the alert (any, if empty) began to fire. Unlike a look at its
/// findings, they miss no moment.
pub fn firing_lines(daemon: &Daemon, alert: &str) -> Vec<String> {
    let fired = |line: &&str| line.contains(alert) && line.split_whitespace().any(|word| word == "firing");
    daemon.log().lines().filter(fired).map(str::to_owned).collect()
}

/// Waits until everything is seen, and no alert is even pending.
#[track_caller]
pub fn wait_all_clear(daemon: &Daemon) {
    wait_for_ok("the daemon to have no finding", || {
        let report = daemon.findings();
        if report.is_quiet() { Ok(()) } else { Err(format!("{:.5000}", report.to_string())) }
    });
}
