//! The engine on made-up findings and a made-up clock.

mod inhibition;
mod timing;

use std::time::Duration;

use super::{Absence, Alert, Engine, State};
use crate::base::clock::{Moment, Now};
use crate::base::labels::Labels;
use crate::model::cause::FaultCause;
use crate::rules;
use crate::rules::finding::Finding;

const INHIBIT_HOLD: Duration = Duration::from_mins(3);

/// A finding about one replica of one table, on one server and ensemble, so that any link can match.
fn finding(name: &str, cause: &str) -> Finding {
    let rule = rules::named(name).unwrap_or_else(|| panic!("{name} is no rule"));
    Finding {
        rule,
        severity: rule.severity,
        hold: rule.hold,
        labels: Labels::new([("zookeeper_path", "/t"), ("replica", "r2")]),
        cause: (!cause.is_empty())
            .then(|| FaultCause::named(cause).unwrap_or_else(|| panic!("{cause} is no cause"))),
        summary: String::new(),
        server: Some("ch2:8123".to_owned()),
        ensemble: Some("default".to_owned()),
    }
}

#[derive(Default)]
struct Bench {
    engine: Engine,
    seconds: u64,
}

impl Bench {
    /// So many seconds later, these hold and all else is over.
    fn see(&mut self, seconds: u64, findings: &[&Finding]) {
        self.step(seconds, findings, true);
    }

    /// Longer than any quiet spell.
    fn see_a_quiet_hour(&mut self) {
        self.see(15, &[]);
        self.see(3600, &[]);
    }

    /// So many seconds later, every check's answer is *unknown*.
    fn go_blind(&mut self, seconds: u64) {
        self.step(seconds, &[], false);
    }

    fn step(&mut self, seconds: u64, findings: &[&Finding], others_are_over: bool) {
        self.seconds += seconds;
        let moment = Moment::default() + Duration::from_secs(self.seconds);
        let now = Now { moment, unix_millis: self.seconds as i64 * 1000 };
        let findings = findings.iter().copied().cloned().collect();
        self.engine.step(
            findings,
            |_| if others_are_over { Absence::Cleared } else { Absence::Unknown },
            now,
            INHIBIT_HOLD,
        );
    }

    /// These have held for longer than any `for`.
    fn after_an_hour_of(findings: &[&Finding]) -> Self {
        let mut bench = Self::default();
        bench.see(0, findings);
        bench.see(3600, findings);
        bench
    }

    fn alert(&self, finding: &Finding) -> Option<Alert> {
        let alerts = self.engine.alerts();
        alerts.iter().find(|alert| alert.finding.id() == finding.id()).map(|alert| Alert::clone(alert))
    }

    fn state(&self, finding: &Finding) -> Option<State> {
        self.alert(finding).map(|alert| alert.state)
    }
}
