use std::time::Duration;

use super::{POLLS, R2, alert, has_ended};
use crate::config::{Severity, Threshold};
use crate::fixture::Fixture;
use crate::rules::ALL;

/// Routes and dashboards depend on these: name, severity, `for` and threshold.
const PUBLISHED: &str = "\
ReplwatchBlind warning 10m
ClickHouseNodeUnreachable warning 10m
ClickHouseClusterUnreachable critical 3m
ClickHouseKeeperUnavailable critical 1m
ClickHouseKeeperDegraded warning 10m
ClickHouseReplicaReadOnly critical 3m
ClickHouseReplicaInactive warning 10m
ClickHouseNoActiveReplica critical 3m
ClickHouseReplicaNearlyLost warning 5m 0.5
ClickHouseReplicaLost critical 10m
ClickHouseLastGoodReplica warning 10m
ClickHouseAllReplicasLost critical 1m
ClickHouseReplicaLagging warning 10m 5m
ClickHouseQueueBacklog warning 15m 100
ClickHouseQueueStuck warning 5m 30m
ClickHouseNoLeader warning 5m
ClickHouseReplicationErrors warning 15m
ClickHouseZeroCopyStaleLocks warning 0s
ClickHouseZeroCopyMissingLocks critical 0s
ClickHouseZeroCopyDisabledWhileShared critical 0s
ClickHouseZeroCopyMergeLockStuck warning 0s 1h
ClickHouseObjectStoreErrors critical 3m 0.2
ClickHouseObjectStoreUnavailable warning 3m
ClickHouseObjectStoreDegraded warning 10m 2s
ClickHouseObjectsMissing critical 0s
ClickHouseObjectsOrphaned info 0s
ClickHouseBucketUnversioned info 0s
ClickHousePartsLost critical 0s 1day
ClickHouseBrokenParts warning 0s 1day
ClickHouseMutationStuck warning 5m 30m
ClickHouseReplicationLogPinned warning 15m 2
ClickHouseMetadataMismatch warning 15m
ClickHouseSplitBrain critical 10m
ClickHouseDDLStuck warning 0s 30m
ClickHouseDatabaseReplicaUnhealthy warning 10m 10m
ClickHouseReplicasDiverged critical 0s
ClickHouseRowsDetached warning 0s 1day
ClickHouseSchemaDrift warning 10m 10m
ClickHouseShardsOverlap warning 10m
ClickHouseInsertsRefused critical 3m
ClickHouseTooManyParts warning 15m 0.5
ClickHouseDiskFilling warning 15m 1day
ClickHouseDistributedSendsStuck warning 15m
ClickHouseTableNotLoaded critical 3m
ClickHouseTooManyZnodes warning 0s 20000
ClickHouseRecoveryUnfinished warning 1h";

#[test]
fn the_defaults_are_the_published_ones() {
    assert_eq!(ALL.len(), PUBLISHED.lines().count());
    for (rule, published) in ALL.iter().zip(PUBLISHED.lines()) {
        let threshold = match rule.threshold {
            Some(Threshold::Duration(duration)) => format!(" {}", humantime::format_duration(duration)),
            Some(Threshold::Number(number)) => format!(" {number}"),
            None => String::new(),
        };
        let hold = humantime::format_duration(rule.hold);
        assert_eq!(format!("{} {} {hold}{threshold}", rule.name, rule.severity), published);
    }
}

const BACKLOG: &str = "ClickHouseQueueBacklog";

fn queue_of(entries: u32, settings: &str) -> Fixture {
    let yaml = format!("alerts:\n  rules:\n    {BACKLOG}: {settings}\n");
    Fixture::unread(&yaml).after(POLLS, |world| world.r2.state.queue_size = entries)
}

#[test]
fn the_first_matching_table_wins_and_inherits_what_it_leaves_unset() {
    let settings = "{threshold: 10, severity: critical, for: 2m, tables: [\
        {match: 'other', enabled: false}, {match: 'd.t*', threshold: 50, for: 1m}, {match: 'd', threshold: 1}]}";
    assert!(alert(BACKLOG, R2).find(&queue_of(50, settings)).is_none());
    let finding = alert(BACKLOG, R2).expect_in(&queue_of(51, settings));
    assert_eq!((finding.severity, finding.hold), (Severity::Critical, Duration::from_mins(1)));
}

#[test]
fn a_table_that_nothing_matches_has_the_rules_own_settings() {
    let fixture = queue_of(11, "{threshold: 10, tables: [{match: 'd.other', threshold: 50, for: 1m}]}");
    let finding = alert(BACKLOG, R2).expect_in(&fixture);
    assert_eq!((finding.severity, finding.hold), (Severity::Warning, Duration::from_mins(15)));
}

#[test]
fn disabling_a_rule_resolves_it_and_one_table_can_opt_back_in() {
    let opted_in = queue_of(500, "{enabled: false, tables: [{match: 'd.t', enabled: true}]}");
    let finding = alert(BACKLOG, R2).expect_in(&opted_in);
    assert!(has_ended(&finding, &queue_of(500, "{enabled: false}")));
    assert!(has_ended(&finding, &queue_of(500, "{tables: [{match: 'd.t', enabled: false}]}")));
}

#[test]
fn excluding_a_table_resolves_it_before_anything_is_read() {
    let finding = alert(BACKLOG, R2).expect_in(&queue_of(500, "{enabled: true}"));
    assert!(has_ended(&finding, &Fixture::unread("    tables: {exclude: ['d.t']}\n")));
}
