//! Decides what to tell one Alertmanager. It does no I/O and reads no clock.
//!
//! The latest push wins, whoever sent it. So a daemon reads before it pushes, ends only a page whose fault it saw end
//! and no twin still sees, and brings a page back only for a fault that it sees.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::page::{Delivery, Knowledge, LIFETIME, Page, Times};
use super::wire::WireAlert;
use super::witnesses::Witnesses;
use crate::alerts::{Alert, State};
use crate::base::clock::{Moment, Now};
use crate::base::labels::{CLUSTER, HEARTBEAT, Labels};
use crate::config::{Config, Severity};
use crate::diagnosis::condition::Kind;
use crate::rules::finding::Finding;
use crate::rules::of_kind;

/// In resend intervals: how long having seen a fault end entitles a daemon to resolve its alert.
const END_LIFETIME: u32 = 5;

/// An alert's id, and its severity, which is a label.
type Key = (u64, Severity);
type AlertsById<'a> = HashMap<u64, &'a Arc<Alert>>;

pub struct Round {
    /// To send in this order.
    pub push: Vec<WireAlert>,
    /// Findings and their starts, for `Monitor::adopt`. One that the next call's alerts lack counts as ended.
    pub adopted: Vec<(Finding, i64)>,
    /// What this daemon cannot see and a twin has resolved, for `Monitor::end_as_a_twin_did`.
    pub ended_by_a_twin: Vec<Finding>,
}

pub struct Outbox {
    daemon: u32,
    pages: BTreeMap<Key, Page>,
    /// By cluster. A later start shows that Alertmanager has lost its alerts meanwhile.
    heartbeat_starts: HashMap<String, i64>,
    /// When Alertmanager said that it started, which shows the same where there is no heartbeat.
    started_at: Option<String>,
    has_read: bool,
    delivered_at: Option<Moment>,
    last_round_failed: bool,
}

impl Outbox {
    /// `daemon` tells this process from its twins and its predecessors.
    pub fn new(daemon: u32) -> Self {
        let (pages, heartbeat_starts) = Default::default();
        Self {
            daemon,
            pages,
            heartbeat_starts,
            started_at: None,
            has_read: false,
            delivered_at: None,
            last_round_failed: false,
        }
    }

    /// Whether anything has changed, the last round failed, or a resend is due.
    pub fn is_due(&self, config: &Config, alerts: &[Arc<Alert>], now: Now) -> bool {
        let current = by_id(alerts.iter());
        self.last_round_failed
            || self.delivered_at.is_none_or(|at| now.moment.since(at) >= config.alerts.resend_interval)
            || alerts
                .iter()
                .any(|alert| fires(alert, config) && !self.pages.contains_key(&key(&alert.finding)))
            || self.pages.iter().any(|(key, page)| knowledge(*key, &current, config) != page.knowledge)
    }

    /// With the heartbeat off, call this before each `plan`. `None` if Alertmanager does not say when it started.
    pub fn notice_start(&mut self, config: &Config, started_at: Option<String>, now: Now) {
        let may_have_expired = self
            .delivered_at
            .is_some_and(|at| now.moment.since(at) >= config.alerts.resend_interval * LIFETIME);
        if may_have_expired || started_at.is_none() || started_at != self.started_at {
            self.owe_again(|_| true);
        }
        self.started_at = started_at;
    }

    /// `held` is what Alertmanager lists as active just now, or `None` if it takes alerts and does not list them.
    /// Its clock is `clock_ahead_millis` ahead of `now`.
    pub fn plan(
        &mut self,
        config: &Config,
        alerts: &[Arc<Alert>],
        held: Option<&[WireAlert]>,
        clock_ahead_millis: i64,
        now: Now,
    ) -> Round {
        let times = Times::new(config, clock_ahead_millis, now);
        let adopted = held.map(|held| self.adopt(config, alerts, held, times)).unwrap_or_default();
        self.follow(config, alerts, &adopted, now.moment);
        self.last_round_failed = true;
        let heartbeats = self.heartbeats(config, held, times);

        // Twins that page at the same instant may blame different servers. Both copies then last, and end together.
        let mut listed: HashMap<Key, Vec<(Labels, &WireAlert)>> = HashMap::new();
        for copy in held.into_iter().flatten() {
            if let Some(finding) = copy.finding(config) {
                listed.entry(key(&finding)).or_default().push((finding.labels, copy));
            }
        }

        let (mut push, mut ended_by_a_twin) = (Vec::new(), Vec::new());
        self.pages.retain(|key, page| {
            let copies = listed.remove(key).unwrap_or_default();
            if let Some((labels, _)) = copies.first() {
                // A twin has seen the fault come back, so the end that this daemon saw is out of date.
                let was_over = page.knowledge == Knowledge::Ended && page.delivery == Delivery::Resolved;
                if was_over && copies.iter().any(|(_, copy)| !Witnesses::of(copy, times.now).is_empty()) {
                    return false;
                }
                page.labels.clone_from(labels);
                page.delivery = Delivery::Active;
            } else if held.is_some() && page.delivery == Delivery::Active {
                page.delivery = Delivery::Resolved;
            }
            if (page.knowledge, page.delivery) == (Knowledge::Unknown, Delivery::Resolved) {
                ended_by_a_twin.push(page.alert.finding.clone());
            }
            let unlisted = copies.is_empty().then(|| (page.labels.clone(), None));
            for (labels, copy) in
                copies.into_iter().map(|(labels, copy)| (labels, Some(copy))).chain(unlisted)
            {
                let own = WireAlert::of(&page.alert.finding, &labels, config);
                push.extend(page.message(own, copy, self.daemon, times));
            }
            true
        });
        // Last, so that a heartbeat vouches for all that came before it.
        push.extend(heartbeats);
        Round {
            push,
            ended_by_a_twin,
            adopted: adopted
                .iter()
                .map(|alert| (alert.finding.clone(), alert.starts_at_unix_millis))
                .collect(),
        }
    }

    fn heartbeats(&mut self, config: &Config, held: Option<&[WireAlert]>, times: Times) -> Vec<WireAlert> {
        let mut heartbeats = Vec::new();
        for cluster in config.clusters.iter().filter(|_| config.alerts.is_enabled(HEARTBEAT)) {
            let heartbeat = WireAlert::heartbeat(&cluster.name, config);
            let copy = held.into_iter().flatten().find(|copy| copy.labels() == heartbeat.labels());
            let start = copy.map(WireAlert::starts_at_unix_millis);
            if held.is_some() {
                self.notice_loss(&cluster.name, start, times);
            }
            heartbeats.push(heartbeat.lasting(start.unwrap_or(times.now), times.alert_expires));
        }
        heartbeats
    }

    /// Alertmanager has taken all of the latest round.
    pub fn delivered(&mut self, now: Now) {
        (self.delivered_at, self.last_round_failed) = (Some(now.moment), false);
        for page in self.pages.values_mut() {
            match (page.knowledge, page.delivery) {
                (Knowledge::Ended, _) if page.has_sent_resolution => page.delivery = Delivery::Resolved,
                (Knowledge::Ended, _) => {}
                (Knowledge::Firing, _) | (_, Delivery::Owed) => page.delivery = Delivery::Active,
                _ => {}
            }
        }
    }

    /// At first, all that daemons like this one have pushed. Later, the pages whose faults no daemon can see and this
    /// one has no alert for: otherwise a blind twin would keep them firing.
    fn adopt(
        &mut self,
        config: &Config,
        alerts: &[Arc<Alert>],
        held: &[WireAlert],
        times: Times,
    ) -> Vec<Arc<Alert>> {
        let is_first = !std::mem::replace(&mut self.has_read, true);
        let current = by_id(alerts.iter());
        let adopt = |alert: &WireAlert| {
            let finding = alert.finding(config)?;
            let cluster = finding.labels.get(CLUSTER)?;
            let is_wanted = config.clusters.iter().any(|watched| watched.name == cluster)
                && finding.severity >= config.alerts.min_severity
                && !self.pages.contains_key(&key(&finding))
                && (is_first || !current.contains_key(&finding.id()));
            let starts_at = alert.starts_at_unix_millis().saturating_sub(times.clock_ahead);
            is_wanted.then(|| Arc::new(Alert::adopted(finding, starts_at)))
        };
        held.iter()
            .filter(|alert| is_first || Witnesses::of(alert, times.now).is_empty())
            .filter_map(adopt)
            .collect()
    }

    /// Brings the pages up to date with this daemon's alerts.
    fn follow(&mut self, config: &Config, alerts: &[Arc<Alert>], adopted: &[Arc<Alert>], now: Moment) {
        for alert in adopted.iter().chain(alerts).filter(|alert| fires(alert, config)) {
            let key = key(&alert.finding);
            let earlier = self.pages.remove(&key);
            let delivery = earlier.as_ref().map_or(Delivery::Owed, |page| page.delivery);
            let is_out = |page: &Page| page.ended_at.is_none() || page.delivery == Delivery::Active;
            let labels =
                earlier.filter(is_out).map_or_else(|| alert.finding.labels.clone(), |page| page.labels);
            let (alert, knowledge) = (alert.clone(), Knowledge::Unknown);
            let page =
                Page { alert, labels, knowledge, delivery, ended_at: None, has_sent_resolution: false };
            self.pages.insert(key, page);
        }
        let current = by_id(adopted.iter().chain(alerts));
        self.pages.retain(|key, page| {
            page.knowledge = knowledge(*key, &current, config);
            if page.knowledge == Knowledge::Ended {
                now.since(*page.ended_at.get_or_insert(now)) < config.alerts.resend_interval * END_LIFETIME
            } else {
                // A fault that has come back has yet to earn its page.
                page.ended_at.is_none()
            }
        });
    }

    /// After a restart of Alertmanager, or a silence in which all expired, a missing alert was not resolved by a twin.
    fn notice_loss(&mut self, cluster: &str, heartbeat_start: Option<i64>, times: Times) {
        let known = self.heartbeat_starts.insert(cluster.to_owned(), heartbeat_start.unwrap_or(times.now));
        if heartbeat_start.is_none_or(|start| known.is_some_and(|known| start > known)) {
            self.owe_again(|page| page.labels.get(CLUSTER) == Some(cluster));
        }
    }

    fn owe_again(&mut self, may_be_lost: impl Fn(&Page) -> bool) {
        for page in self.pages.values_mut() {
            if page.delivery == Delivery::Active && may_be_lost(page) {
                page.delivery = Delivery::Owed;
            }
        }
    }
}

fn key(finding: &Finding) -> Key {
    (finding.id(), finding.severity)
}

/// Of two with one id, the later.
fn by_id<'a>(alerts: impl Iterator<Item = &'a Arc<Alert>>) -> AlertsById<'a> {
    alerts.map(|alert| (alert.finding.id(), alert)).collect()
}

fn fires(alert: &Alert, config: &Config) -> bool {
    alert.state == State::Firing && alert.finding.severity >= config.alerts.min_severity
}

fn knowledge((id, severity): Key, current: &AlertsById<'_>, config: &Config) -> Knowledge {
    match current.get(&id).filter(|_| severity >= config.alerts.min_severity) {
        None => Knowledge::Ended,
        // The page of its new severity takes over.
        Some(alert) if fires(alert, config) && alert.finding.severity > severity => Knowledge::Ended,
        Some(alert) if alert.out_of_sight => Knowledge::Unknown,
        // This daemon may be the one that is cut off.
        Some(alert) if alert.inhibited_by == Some(of_kind(Kind::ClusterUnreachable).name) => {
            Knowledge::Unknown
        }
        Some(alert)
            if alert.state == State::Firing && alert.holds() && alert.finding.severity == severity =>
        {
            Knowledge::Firing
        }
        Some(_) => Knowledge::Watched,
    }
}
