use std::time::Duration;

use super::{Bench, finding};
use crate::alerts::State::{Firing, Pending};
use crate::config::Severity;
use crate::model::cause::FaultCause;
use crate::rules::finding::Finding;

/// Its `for` is 180 seconds.
fn read_only() -> Finding {
    finding("ClickHouseReplicaReadOnly", "unknown")
}

#[test]
fn an_alert_is_pending_then_fires_then_resolves() {
    let (mut bench, problem) = (Bench::default(), read_only());
    bench.see(10, &[&problem]);
    bench.see(179, &[&problem]);
    assert_eq!(bench.state(&problem), Some(Pending));
    bench.see(1, &[&problem]);
    assert_eq!(bench.state(&problem), Some(Firing));
    assert_eq!(bench.alert(&problem).unwrap().starts_at_unix_millis, 10_000);
    bench.see(15, &[]);
    bench.see(179, &[]);
    assert!(bench.alert(&problem).is_some_and(|alert| alert.state == Firing && alert.has_cleared));
    bench.see(1, &[]);
    assert_eq!(bench.state(&problem), None);
    bench.see(15, &[&problem]);
    assert_eq!(bench.state(&problem), Some(Pending));
}

#[test]
fn without_a_for_it_fires_at_once() {
    let (mut bench, problem) = (Bench::default(), finding("ClickHousePartsLost", ""));
    bench.see(0, &[&problem]);
    assert_eq!(bench.state(&problem), Some(Firing));
}

#[test]
fn unknown_keeps_a_firing_alert() {
    let problem = read_only();
    let mut bench = Bench::after_an_hour_of(&[&problem]);
    bench.go_blind(15);
    bench.go_blind(86_400);
    let alert = bench.alert(&problem).unwrap();
    assert_eq!((alert.state, alert.out_of_sight), (Firing, true));
    bench.see(15, &[&problem]);
    let alert = bench.alert(&problem).unwrap();
    assert_eq!((alert.state, alert.out_of_sight, alert.starts_at_unix_millis), (Firing, false, 0));
}

#[test]
fn unknown_pauses_a_pending_alerts_clock() {
    let (mut bench, problem) = (Bench::default(), read_only());
    bench.see(0, &[&problem]);
    bench.see(120, &[&problem]);
    bench.go_blind(3600);
    assert_eq!(bench.state(&problem), Some(Pending));
    bench.see(3600, &[&problem]);
    bench.see(59, &[&problem]);
    assert_eq!(bench.state(&problem), Some(Pending));
    bench.see(1, &[&problem]);
    assert_eq!(bench.state(&problem), Some(Firing));
}

#[test]
fn one_incident_keeps_its_highest_severity_while_its_cause_changes() {
    let mild = Finding { severity: Severity::Warning, ..read_only() };
    let mut bench = Bench::after_an_hour_of(&[&mild]);
    bench.see(15, &[&read_only()]);
    bench.see(15, &[&Finding { cause: FaultCause::named("metadata_missing"), ..mild.clone() }]);
    let alert = bench.alert(&mild).unwrap();
    assert_eq!(bench.engine.alerts().len(), 1);
    assert_eq!(
        (alert.state, alert.finding.severity, alert.starts_at_unix_millis),
        (Firing, Severity::Critical, 0)
    );
    assert_eq!(alert.finding.cause.map(<&str>::from), Some("metadata_missing"));

    bench.see_a_quiet_hour();
    bench.see(15, &[&mild]);
    assert_eq!(bench.alert(&mild).unwrap().finding.severity, Severity::Warning);
}

#[test]
fn an_adopted_alert_fires_on_until_its_check_says_otherwise() {
    let (mut bench, problem) = (Bench::default(), read_only());
    bench.engine.adopt(problem.clone(), 42);
    bench.go_blind(15);
    assert_eq!(bench.state(&problem), Some(Firing));
    bench.see(15, &[&problem]);
    let alert = bench.alert(&problem).unwrap();
    assert_eq!((alert.state, alert.starts_at_unix_millis), (Firing, 42));
    bench.see_a_quiet_hour();
    assert_eq!(bench.state(&problem), None);
}

#[test]
fn adoption_that_comes_late_ends_the_wait_of_a_pending_alert() {
    let (mut bench, problem) = (Bench::default(), read_only());
    bench.see(15, &[&problem]);
    bench.engine.adopt(problem.clone(), 42);
    bench.see(15, &[&problem]);
    let alert = bench.alert(&problem).unwrap();
    assert_eq!((alert.state, alert.starts_at_unix_millis), (Firing, 42));
}

/// Steps every 15 s for two hours, in a cycle of so many steps with the fault and so many without. Returns when the
/// alert started and stopped firing, in seconds.
fn wavering(hold_seconds: u64, with: u64, without: u64) -> Vec<u64> {
    let problem = Finding { hold: Duration::from_secs(hold_seconds), ..read_only() };
    let (mut bench, mut changes) = (Bench::default(), Vec::new());
    bench.engine.interval = Duration::from_secs(15);
    for step in 0..480 {
        bench.see(15, &Vec::from_iter((step % (with + without) < with).then_some(&problem)));
        if (bench.state(&problem) == Some(Firing)) != (changes.len() % 2 == 1) {
            changes.push(step * 15);
        }
    }
    changes
}

#[test]
fn a_fault_that_holds_half_of_the_time_fires_once_within_three_times_its_for() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let hold_steps = random.u64(4..=60);
        let without = random.u64(1..=hold_steps);
        let with = without + random.u64(0..3);
        let changes = wavering(hold_steps * 15, with, without);
        let (earliest, latest) = (hold_steps * 15, hold_steps * 45);
        assert!(
            matches!(changes[..], [fired] if (earliest..=latest).contains(&fired)),
            "seed {seed}: {changes:?}"
        );
    }
}

#[test]
fn brief_faults_that_are_rare_do_not_keep_an_alert_firing() {
    let problem = Finding { hold: Duration::from_mins(10), ..read_only() };
    let mut bench = Bench::after_an_hour_of(&[&problem]);
    bench.engine.interval = Duration::from_secs(15);
    for step in 1..100 {
        bench.see(15, &Vec::from_iter((step % 30 == 0).then_some(&problem)));
    }
    assert_eq!(bench.state(&problem), None);
}

#[test]
fn an_alert_that_a_twin_has_ended_must_earn_its_page_again() {
    let problem = read_only();
    let mut bench = Bench::after_an_hour_of(&[&problem]);
    bench.go_blind(15);
    bench.engine.end_as_a_twin_did(problem.id());
    bench.go_blind(15);
    bench.see(15, &[&problem]);
    assert_eq!(bench.state(&problem), Some(Pending));
}

#[test]
fn brief_faults_that_are_rare_never_add_up() {
    assert_eq!(wavering(180, 8, 32), [0; 0]);
}

#[test]
fn an_outage_that_pauses_for_longer_than_a_short_for_is_one_page() {
    assert_eq!(wavering(60, 10, 10), [60]);
}

#[test]
fn unknown_stops_the_quiet_spell_too() {
    let problem = read_only();
    let mut bench = Bench::after_an_hour_of(&[&problem]);
    bench.see(15, &[]);
    bench.go_blind(3600);
    bench.see(3600, &[]);
    assert_eq!(bench.state(&problem), Some(Firing));
}
