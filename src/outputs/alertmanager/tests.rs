//! One or two outboxes against an Alertmanager in which the latest push wins.

use std::sync::Arc;
use std::time::Duration;

use super::{Outbox, WireAlert};
use crate::alerts::{Alert, State};
use crate::base::clock::{Moment, Now};
use crate::base::labels::{CLUSTER, HEARTBEAT, Labels};
use crate::config::{self, Config, Severity};
use crate::rules;
use crate::rules::finding::Finding;

const LOST: &str = "ClickHouseReplicaLost";
const CONFIG: &str = "\
clusters:
  - {name: prod, clickhouse: {urls: ['http://ch1:8123']}}
  - {name: test, clickhouse: {urls: ['http://ch2:8123']}}
";

struct Site {
    config: Config,
    now: Now,
    daemons: [Outbox; 2],
    /// How far Alertmanager's clock is ahead of the daemons'.
    clock_ahead_millis: i64,
    lists_alerts: bool,
    held: Vec<WireAlert>,
    /// Each change of whether Alertmanager has the page.
    changes: Vec<bool>,
    adoptions: usize,
    /// Of Alertmanager, as its status would tell.
    restarts: u32,
}

impl Site {
    fn new() -> Self {
        Self {
            config: config::from_yaml(CONFIG),
            now: Now { moment: Moment::default(), unix_millis: 1_800_000_000_000 },
            daemons: [Outbox::new(1), Outbox::new(2)],
            clock_ahead_millis: 0,
            lists_alerts: true,
            held: Vec::new(),
            changes: Vec::new(),
            adoptions: 0,
            restarts: 0,
        }
    }

    /// Each daemon that is given its alert, or `None` for having none, takes a turn every 15 s.
    fn run(&mut self, minutes: u32, alerts: &[Option<Alert>]) {
        for _ in 0..minutes * 4 {
            self.now.moment = self.now.moment + Duration::from_secs(15);
            self.now.unix_millis += 15_000;
            for (daemon, alert) in alerts.iter().enumerate() {
                let own: Vec<_> = alert.iter().cloned().map(Arc::new).collect();
                self.turn(daemon, &own);
            }
        }
    }

    fn turn(&mut self, daemon: usize, alerts: &[Arc<Alert>]) {
        self.expire();
        let outbox = &mut self.daemons[daemon];
        if outbox.is_due(&self.config, alerts, self.now) {
            if !self.config.alerts.is_enabled(HEARTBEAT) {
                outbox.notice_start(&self.config, Some(self.restarts.to_string()), self.now);
            }
            let held = self.lists_alerts.then_some(self.held.as_slice());
            let round = outbox.plan(&self.config, alerts, held, self.clock_ahead_millis, self.now);
            outbox.delivered(self.now);
            self.adoptions += round.adopted.len();
            for pushed in round.push {
                assert!(pushed.starts_at_unix_millis() <= self.now.unix_millis + self.clock_ahead_millis);
                self.held.retain(|held| held.labels() != pushed.labels());
                self.held.push(pushed);
            }
            self.expire();
        }
    }

    fn expire(&mut self) {
        let now = self.now.unix_millis + self.clock_ahead_millis;
        self.held.retain(|held| held.ends_at_unix_millis() > now);
        let is_paging = !self.label_of(LOST, "severity").is_empty();
        if is_paging != self.changes.last().copied().unwrap_or(false) {
            self.changes.push(is_paging);
        }
    }

    fn label_of(&self, alert: &str, label: &str) -> Vec<&str> {
        let named = self.held.iter().filter(|held| held.labels()["alertname"] == alert);
        named.map(|held| held.labels()[label].as_str()).collect()
    }
}

fn blind() -> Option<Alert> {
    let finding = Finding {
        rule: rules::named(LOST)?,
        severity: Severity::Warning,
        hold: Duration::ZERO,
        labels: Labels::new([(CLUSTER, "prod"), ("replica", "r2")]),
        cause: None,
        summary: "r2 is lost.".to_owned(),
        server: None,
        ensemble: None,
    };
    Some(Alert::adopted(finding, 1_800_000_000_000))
}

fn seen() -> Option<Alert> {
    blind().map(|alert| Alert { out_of_sight: false, ..alert })
}

fn inhibited() -> Option<Alert> {
    blind().map(|alert| Alert { state: State::Inhibited, ..alert })
}

#[test]
fn a_blind_or_inhibiting_daemon_ends_no_page_and_keeps_none_alive() {
    for twin in [blind(), inhibited()] {
        let mut site = Site::new();
        site.run(2, &[seen(), seen()]);
        site.run(20, &[seen(), twin.clone()]);
        assert_eq!(site.changes, [true]);
        site.run(1, &[None, twin.clone()]);
        assert_eq!(site.changes, [true, false]);
        site.run(20, &[None, twin]);
        assert_eq!(site.changes, [true, false]);
    }
}

#[test]
fn the_last_daemon_to_see_a_fault_resolves_it() {
    for between in [[None, seen()], [seen(), None]] {
        let mut site = Site::new();
        site.run(2, &[seen(), seen()]);
        site.run(20, &between);
        assert_eq!(site.changes, [true]);
        site.run(1, &[None, None]);
        assert_eq!(site.changes, [true, false]);
    }
}

#[test]
fn a_dead_twin_delays_a_resolution_only_briefly() {
    let mut site = Site::new();
    site.run(2, &[seen(), seen()]);
    site.run(3, &[None]);
    assert_eq!(site.changes, [true, false]);
}

#[test]
fn a_lone_blind_daemon_keeps_its_page_even_if_alertmanager_loses_it() {
    for alert in [[blind()], [inhibited()]] {
        let mut site = Site::new();
        site.run(2, &[seen()]);
        site.run(20, &alert);
        assert_eq!(site.changes, [true]);
        site.held.clear();
        site.run(2, &alert);
        assert_eq!(site.changes, [true, false, true]);
    }
}

#[test]
fn a_twins_heartbeat_does_not_hide_a_restart_of_alertmanager() {
    let mut site = Site::new();
    site.run(1, &[None, None]);
    site.run(2, &[None, seen()]);
    site.held.clear();
    site.run(1, &[None]);
    site.turn(1, &[Arc::new(blind().unwrap())]);
    assert_eq!(site.changes, [true, false, true]);
}

#[test]
fn a_page_that_only_a_blind_twin_has_is_adopted_and_judged() {
    let mut site = Site::new();
    site.run(5, &[None, seen()]);
    assert_eq!(site.adoptions, 0);
    site.run(20, &[None, blind()]);
    assert_eq!((site.adoptions, site.changes), (1, vec![true, false]));
}

#[test]
fn a_higher_severity_replaces_the_page() {
    let mut site = Site::new();
    site.run(2, &[seen(), seen()]);
    let mut worse = seen().unwrap();
    worse.finding.severity = Severity::Critical;
    site.run(1, &[Some(worse.clone()), Some(worse)]);
    assert_eq!(site.label_of(LOST, "severity"), ["critical"]);
}

#[test]
fn a_page_starts_and_ends_whatever_the_clocks_and_with_no_list_of_alerts() {
    for (clock_ahead_millis, lists_alerts) in [(3_600_000, true), (-3_600_000, true), (0, false)] {
        let mut site = Site { clock_ahead_millis, lists_alerts, ..Site::new() };
        site.run(10, &[seen()]);
        site.run(10, &[blind()]);
        assert_eq!(site.changes, [true]);
        site.run(1, &[None]);
        assert_eq!(site.changes, [true, false]);
    }
}

#[test]
fn each_cluster_has_a_heartbeat() {
    let mut site = Site::new();
    site.run(1, &[None]);
    assert_eq!(site.label_of("ReplwatchHeartbeat", CLUSTER), ["prod", "test"]);
}

fn blaming(server: &str) -> Option<Alert> {
    let mut alert = seen()?;
    alert.finding.labels = Labels::new(alert.finding.labels.iter().chain([("server", server)]));
    Some(alert)
}

impl Site {
    fn blamed(&self) -> Vec<&str> {
        let pages = self.held.iter().filter(|held| held.labels()["alertname"] == LOST);
        pages.map(|held| held.labels().get("server").map_or("", String::as_str)).collect()
    }
}

#[test]
fn a_page_keeps_the_server_that_it_went_out_with() {
    for (first, later) in [("", "ch2"), ("ch2", ""), ("ch1", "ch2")] {
        let mut site = Site::new();
        site.run(2, &[blaming(first), blaming(later)]);
        assert_eq!(site.blamed(), [first], "beside a twin");
        site.daemons[0] = Outbox::new(3);
        site.run(20, &[blaming(later)]);
        assert_eq!((site.blamed(), &site.changes), (vec![first], &vec![true]), "after a restart");
        site.held.clear();
        site.run(2, &[blaming(later)]);
        assert_eq!(site.blamed(), [first], "after a restart of Alertmanager");
        site.run(1, &[None]);
        site.run(1, &[blaming(later)]);
        assert_eq!(site.blamed(), [later], "in the next incident");
    }
}

#[test]
fn the_pages_of_twins_that_raced_last_and_end_together() {
    let mut site = Site::new();
    site.run(1, &[blaming("ch1")]);
    let unaware = Outbox::new(2).plan(&site.config, &[Arc::new(blaming("ch2").unwrap())], None, 0, site.now);
    site.held.extend(unaware.push.into_iter().take(1));
    site.run(20, &[blaming("ch1")]);
    assert_eq!(site.blamed().len(), 2);
    site.run(1, &[None]);
    assert_eq!(site.changes, [true, false]);
}

#[test]
fn without_a_heartbeat_a_lost_page_is_still_told_from_a_resolved_one() {
    let config =
        config::from_yaml(&format!("{CONFIG}alerts: {{rules: {{ReplwatchHeartbeat: {{enabled: false}}}}}}"));
    let mut site = Site { config, ..Site::new() };
    site.run(2, &[seen(), seen()]);
    site.run(5, &[blind(), blind()]);
    assert_eq!(site.held.len(), 1);
    (site.held, site.restarts) = (Vec::new(), 1);
    site.run(2, &[blind(), blind()]);
    assert_eq!(site.changes, [true, false, true]);
    site.run(20, &[None, blind()]);
    assert_eq!(site.changes, [true, false, true, false]);
}
