use std::time::Duration;

use super::{Bench, finding};
use crate::alerts::State::{self, Firing, Pending};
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

    bench.see(15, &[]);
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
    bench.see(15, &[]);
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    Holds,
    DoesNotHold,
    Unknown,
}

/// Time counts only between two evaluations in a row that hold, and only *does not hold* takes it back.
fn modelled(past: &[(u64, Answer)], hold_seconds: u64) -> Option<State> {
    let incident = past.rsplit(|(_, answer)| *answer == Answer::DoesNotHold).next()?;
    incident.iter().find(|(_, answer)| *answer == Answer::Holds)?;
    let holding = incident.windows(2).filter(|pair| pair.iter().all(|(_, answer)| *answer == Answer::Holds));
    Some(if holding.map(|pair| pair[1].0).sum::<u64>() >= hold_seconds { Firing } else { Pending })
}

#[test]
fn timing_agrees_with_a_simple_model() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let hold_seconds = random.u64(0..8) * 15;
        let problem = Finding { hold: Duration::from_secs(hold_seconds), ..read_only() };
        let (mut bench, mut past) = (Bench::default(), Vec::new());
        for _ in 0..80 {
            let seconds = random.u64(0..4) * 15;
            let answer = match random.u8(0..10) {
                0 => Answer::DoesNotHold,
                1..=3 => Answer::Unknown,
                _ => Answer::Holds,
            };
            match answer {
                Answer::Holds => bench.see(seconds, &[&problem]),
                Answer::DoesNotHold => bench.see(seconds, &[]),
                Answer::Unknown => bench.go_blind(seconds),
            }
            past.push((seconds, answer));
            assert_eq!(
                bench.state(&problem),
                modelled(&past, hold_seconds),
                "seed {seed}, for {hold_seconds}s: {past:?}"
            );
        }
    }
}
