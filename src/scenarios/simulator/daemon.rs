//! A daemon at default settings, with its troubles, and the Alertmanager that it pushes to.

use std::time::Duration;

use fastrand::Rng;

use super::{HOUR, MINUTE, TICK};
use crate::base::clock::{Moment, Now};
use crate::base::failure::Cause;
use crate::fixture::{Fixture, START_UNIX_MILLIS, World};
use crate::outputs::alertmanager::{Outbox, Round, WireAlert};
use crate::outputs::overview::Overview;
use crate::outputs::report::{Entry, Report, Status};

const CONFIG: &str = "\
clusters:
  - name: prod
    clickhouse: {urls: ['http://ch1:8123', 'http://ch2:8123']}
    zookeeper: {hosts: ['zk1:2181', 'zk2:2181', 'zk3:2181']}
    object_stores: [{name: s3, s3: {bucket: data, access_key_id: id, secret_access_key: key}}]
";
/// What a daemon loses that is cut off from the cluster, besides the servers and members themselves.
const THROUGH_THE_CLUSTER: [&str; 6] = ["znodes", "locks", "ddl", "databases", "origins", "object_sample"];
const OF_SERVERS: [&str; 10] = [
    "server",
    "replicas",
    "counters",
    "topology",
    "queue",
    "sessions",
    "settings",
    "mutations",
    "broken_parts",
    "loading",
];

/// The latest push of an alert wins.
#[derive(Default)]
pub struct Alertmanager {
    active: Vec<WireAlert>,
    /// Since they were last taken: alerts that began (`true`) and ended.
    pub changes: Vec<(String, bool)>,
}

impl Alertmanager {
    fn receive(&mut self, pushed: WireAlert, now: Now) {
        match self.active.iter_mut().find(|active| active.labels() == pushed.labels()) {
            Some(active) => *active = pushed,
            None if pushed.ends_at_unix_millis() > now.unix_millis => {
                self.changes.push((pushed.labels()["alertname"].clone(), true));
                self.active.push(pushed);
            }
            None => {}
        }
    }

    pub fn expire(&mut self, second: u32) {
        let ended =
            self.active.extract_if(.., |active| active.ends_at_unix_millis() <= at(second).unix_millis);
        self.changes.extend(ended.map(|alert| (alert.labels()["alertname"].clone(), false)));
    }
}

pub struct Daemon {
    fresh: Fixture,
    fixture: Fixture,
    outbox: Outbox,
    /// It is down until then.
    pub started: u32,
    pub cut_off_until: u32,
    /// A collector whose polls do not end, and until when.
    slow: Option<(&'static str, u32)>,
    pub next_trouble: u32,
    pub restarts: u32,
}

impl Daemon {
    pub fn new(rng: &mut Rng) -> Self {
        let fresh = Fixture::configured(CONFIG);
        let (fixture, outbox, next_trouble) = (fresh.clone(), Outbox::new(rng.u32(..)), rng.u32(0..2 * HOUR));
        Self { fresh, fixture, outbox, started: 0, cut_off_until: 0, slow: None, next_trouble, restarts: 0 }
    }

    pub fn advance(&mut self, world: &World, alertmanager: &mut Alertmanager, second: u32, rng: &mut Rng) {
        if second >= self.next_trouble.max(self.cut_off_until + 20 * MINUTE) {
            self.next_trouble = second + rng.u32(20 * MINUTE..2 * HOUR);
            if rng.bool() {
                (self.fixture, self.outbox) = (self.fresh.clone(), Outbox::new(rng.u32(..)));
                (self.started, self.restarts) = (second + rng.u32(0..MINUTE), self.restarts + 1);
            } else {
                self.cut_off_until = second + rng.u32(TICK..MINUTE);
            }
        }
        if second >= self.started {
            self.fixture.world = self.sight_of(world, second, rng);
            self.fixture.advance_to(at(second));
            self.push(alertmanager);
            alertmanager.expire(second);
        }
    }

    fn sight_of(&mut self, world: &World, second: u32, rng: &mut Rng) -> World {
        let mut seen = world.clone();
        let mut collectors = OF_SERVERS.into_iter().chain(THROUGH_THE_CLUSTER);
        let collector = collectors.nth(rng.usize(..OF_SERVERS.len() + THROUGH_THE_CLUSTER.len())).unwrap();
        match rng.u32(0..100) {
            0..3 => seen.fail(collector, Cause::Timeout),
            3..6 if self.slow.is_none() => self.slow = Some((collector, second + rng.u32(1..=2) * TICK)),
            _ => {}
        }
        self.slow = self.slow.filter(|&(_, until)| second < until);
        seen.slow = self.slow.map(|(collector, _)| collector);
        if second < self.cut_off_until {
            seen.on_both(|host| host.failure = Some(Cause::Unreachable));
            seen.members = [None, None, None];
            THROUGH_THE_CLUSTER.into_iter().for_each(|collector| seen.fail(collector, Cause::Unreachable));
        }
        seen
    }

    fn push(&mut self, alertmanager: &mut Alertmanager) {
        let (state, now) = (self.fixture.monitor.state(), self.fixture.now);
        if self.outbox.is_due(&state.config, &state.alerts, now) {
            let Round { push, adopted, ended_by_a_twin } =
                self.outbox.plan(&state.config, &state.alerts, Some(&alertmanager.active), 0, now);
            push.into_iter().for_each(|alert| alertmanager.receive(alert, now));
            self.outbox.delivered(now);
            ended_by_a_twin.iter().for_each(|finding| self.fixture.monitor.end_as_a_twin_did(finding));
            for (finding, starts_at) in adopted {
                self.fixture.monitor.adopt(finding, starts_at);
            }
        }
    }

    /// As its API would answer.
    pub fn says_ok(&self) -> bool {
        let entries =
            || self.fixture.monitor.state().alerts.iter().map(|alert| Entry::from(&**alert)).collect();
        // The second is costly, and can only be worse.
        Report::new(entries(), Overview::default()).status == Status::Ok
            && Report::new(entries(), Overview::of(&self.fixture.report())).status == Status::Ok
    }

    pub fn describe(&self) -> String {
        let alerts = self.fixture.monitor.state().alerts.iter().map(|alert| {
            let (state, is_seen) = (alert.state, alert.holds());
            format!(
                "\n    {} is {state:?}, holds: {is_seen}. {}",
                alert.finding.rule.name, alert.finding.summary
            )
        });
        format!(
            "\n  started at {} s, cut off until {} s{}",
            self.started,
            self.cut_off_until,
            String::from_iter(alerts)
        )
    }
}

fn at(second: u32) -> Now {
    let moment = Moment::default() + Duration::from_secs(second.into());
    Now { moment, unix_millis: START_UNIX_MILLIS + i64::from(second) * 1000 }
}
