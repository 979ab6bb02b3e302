use std::time::Duration;

use super::{Bench, INHIBIT_HOLD, finding};
use crate::alerts::Absence;
use crate::alerts::State::{Firing, Inhibited, Pending};
use crate::base::clock::{Moment, Now};
use crate::base::labels::Labels;
use crate::rules;
use crate::rules::finding::Finding;

const OUTAGE: &str = "ClickHouseKeeperUnavailable";
const READ_ONLY: &str = "ClickHouseReplicaReadOnly";

/// Cause, symptom, and the symptom's own cause.
const EXPLAINED: [(&str, &str, &str); 7] = [
    (OUTAGE, READ_ONLY, "session_expired"),
    ("ClickHouseNodeUnreachable", "ClickHouseReplicaInactive", "server_down"),
    ("ClickHouseAllReplicasLost", READ_ONLY, "all_replicas_lost"),
    ("ClickHouseAllReplicasLost", "ClickHouseReplicaLost", "log_outran_replica"),
    ("ClickHouseReplicaLost", "ClickHouseReplicaNearlyLost", ""),
    ("ClickHouseReplicaLost", "ClickHouseLastGoodReplica", ""),
    ("ClickHouseObjectStoreErrors", "ClickHouseQueueStuck", "storage_error"),
];

fn outage_and_symptom() -> (Finding, Finding) {
    (finding(OUTAGE, ""), finding(READ_ONLY, "session_expired"))
}

#[test]
fn a_symptom_is_inhibited_and_names_its_cause() {
    for (cause_name, symptom_name, why) in EXPLAINED {
        let (cause, symptom) = (finding(cause_name, ""), finding(symptom_name, why));
        let bench = Bench::after_an_hour_of(&[&cause, &symptom]);
        let alert = bench.alert(&symptom).unwrap();
        assert_eq!((alert.state, alert.inhibited_by), (Inhibited, Some(cause_name)), "{symptom_name}");
        assert_eq!(bench.state(&cause), Some(Firing), "{cause_name}");
    }
}

#[test]
fn a_cause_explains_nothing_of_another_table_server_or_ensemble() {
    for (cause_name, symptom_name, why) in EXPLAINED {
        let elsewhere = Finding {
            labels: Labels::new([("zookeeper_path", "/other"), ("replica", "r2")]),
            server: Some("ch3:8123".to_owned()),
            ensemble: Some("auxiliary".to_owned()),
            ..finding(symptom_name, why)
        };
        let bench = Bench::after_an_hour_of(&[&finding(cause_name, ""), &elsewhere]);
        assert_eq!(bench.state(&elsewhere), Some(Firing), "{cause_name} inhibits {symptom_name}");
    }
}

#[test]
fn one_lost_replica_does_not_explain_the_next() {
    let labels = Labels::new([("zookeeper_path", "/t"), ("replica", "r3")]);
    let next = Finding { labels, ..finding("ClickHouseReplicaNearlyLost", "") };
    let bench = Bench::after_an_hour_of(&[&finding("ClickHouseReplicaLost", ""), &next]);
    assert_eq!(bench.state(&next), Some(Firing));
}

#[test]
fn no_outage_inhibits_a_warning_of_data_loss() {
    let outages = [
        OUTAGE,
        READ_ONLY,
        "ReplwatchBlind",
        "ClickHouseKeeperDegraded",
        "ClickHouseNodeUnreachable",
        "ClickHouseClusterUnreachable",
        "ClickHouseReplicaInactive",
        "ClickHouseNoActiveReplica",
        "ClickHouseObjectStoreErrors",
        "ClickHouseObjectStoreUnavailable",
    ];
    let warnings = [
        ("ClickHouseReplicaNearlyLost", ""),
        ("ClickHouseReplicaLost", "log_outran_replica"),
        ("ClickHouseLastGoodReplica", ""),
        ("ClickHouseAllReplicasLost", ""),
        ("ClickHousePartsLost", ""),
        ("ClickHouseBrokenParts", ""),
        ("ClickHouseObjectsMissing", ""),
        ("ClickHouseZeroCopyMissingLocks", ""),
        ("ClickHouseZeroCopyDisabledWhileShared", ""),
        ("ClickHouseSplitBrain", "different_paths"),
        ("ClickHouseQueueStuck", "no_replica_has_part"),
        ("ClickHouseDatabaseReplicaUnhealthy", "nearly_lost"),
    ];
    for outage in outages {
        for (name, why) in warnings {
            let warning = finding(name, why);
            let bench = Bench::after_an_hour_of(&[&finding(outage, ""), &warning]);
            assert_eq!(bench.state(&warning), Some(Firing), "{outage} inhibits {name}");
        }
    }
}

/// The probe's credentials and route are not ClickHouse's.
#[test]
fn the_daemons_own_store_probe_inhibits_nothing_of_clickhouse() {
    let labels = Labels::new([("store", "s3")]);
    let probe = Finding { labels, ..finding("ClickHouseObjectStoreUnavailable", "denied") };
    for rule in rules::ALL {
        let other = finding(rule.name, "storage_error");
        assert_eq!(Bench::after_an_hour_of(&[&probe, &other]).state(&other), Some(Firing), "{}", rule.name);
    }
}

#[test]
fn inhibition_holds_for_a_while_after_its_cause_clears() {
    let (cause, symptom) = outage_and_symptom();
    let mut bench = Bench::after_an_hour_of(&[&cause, &symptom]);
    bench.see(1, &[&symptom]);
    bench.see(INHIBIT_HOLD.as_secs() - 2, &[&symptom]);
    assert_eq!((bench.state(&cause), bench.state(&symptom)), (None, Some(Inhibited)));
    bench.see(2, &[&symptom]);
    let alert = bench.alert(&symptom).unwrap();
    assert_eq!((alert.state, alert.inhibited_by), (Firing, None));
}

#[test]
fn a_firing_cause_inhibits_while_it_is_out_of_sight() {
    let (cause, symptom) = outage_and_symptom();
    let mut bench = Bench::after_an_hour_of(&[&cause, &symptom]);
    bench.step(3600, &[&symptom], false);
    assert_eq!((bench.state(&cause), bench.state(&symptom)), (Some(Firing), Some(Inhibited)));
}

#[test]
fn a_cause_that_never_fired_withdraws_no_page_and_leaves_no_hold() {
    let (cause, symptom) = outage_and_symptom();
    let mut bench = Bench::after_an_hour_of(&[&symptom]);
    bench.see(15, &[&cause, &symptom]);
    assert_eq!((bench.state(&cause), bench.state(&symptom)), (Some(Pending), Some(Firing)));

    let mut bench = Bench::default();
    bench.see(0, &[&symptom]);
    bench.see(170, &[&cause, &symptom]);
    bench.see(15, &[&symptom]);
    assert_eq!(bench.state(&symptom), Some(Firing));
}

#[test]
fn an_adopted_cause_inhibits_from_the_start() {
    let (cause, symptom) = outage_and_symptom();
    let mut bench = Bench::default();
    bench.engine.adopt(cause, 0);
    bench.step(15, &[&symptom], false);
    assert_eq!(bench.state(&symptom), Some(Inhibited));
}

#[test]
fn a_long_outage_does_not_make_a_later_blip_page() {
    let (outage, symptom) = outage_and_symptom();
    let mut bench = Bench::after_an_hour_of(&[&outage, &symptom]);
    // The outage ends, and the symptom is out of sight until its inhibition has lapsed.
    for seconds in [15, 600] {
        bench.seconds += seconds;
        let moment = Moment::default() + Duration::from_secs(bench.seconds);
        let why_absent =
            |earlier: &Finding| if earlier.rule.name == OUTAGE { Absence::Cleared } else { Absence::Unknown };
        bench.engine.step(Vec::new(), why_absent, Now { moment, unix_millis: 0 }, INHIBIT_HOLD);
    }
    assert_eq!(bench.state(&symptom), Some(Pending));
    bench.see_a_quiet_hour();
    bench.see(15, &[&symptom]);
    assert_eq!(bench.state(&symptom), Some(Pending));
}
