//! One simulated day, and the properties that it must have.

use fastrand::Rng;

use super::cluster::{Cluster, Injection};
use super::daemon::{Alertmanager, Daemon};
use super::faults::FAULTS;
use super::{HOUR, MINUTE, TICK};
use crate::rules;

/// For slow and failed polls, and for trends to show.
const SLACK: u32 = 8 * TICK;
/// The longest that a trend remembers a fault, and that Alertmanager keeps an alert which nobody resolves.
const ECHO: u32 = 10 * MINUTE;
/// A daemon that is cut off says so, rightly.
const CUT_OFF: &str = "ClickHouseClusterUnreachable";

/// One fault, from its start to its resolution.
pub struct Episode {
    /// In `FAULTS`.
    pub fault: usize,
    pub wavers: bool,
    pub has_blind_twin: bool,
}

#[derive(Default)]
pub struct Summary {
    pub episodes: Vec<Episode>,
    pub steps: u32,
    pub daemon_restarts: u32,
}

#[derive(Clone, Copy)]
enum Phase {
    Routine { until: u32 },
    Unpaged,
    Paged { until: u32 },
    Mended { alert: &'static str, deadline: u32 },
}

pub struct Day {
    seed: u64,
    rng: Rng,
    second: u32,
    cluster: Cluster,
    daemons: Vec<Daemon>,
    alertmanager: Alertmanager,
    phase: Phase,
    /// For how many ticks in a row the fault has held.
    held_ticks: u32,
    summary: Summary,
}

impl Day {
    /// Days with an odd seed have faults, and every second pair of days has two daemons.
    pub fn run(seed: u64) -> Result<Summary, String> {
        let mut rng = Rng::with_seed(seed);
        let daemons = (0..=seed / 2 % 2).map(|_| Daemon::new(&mut rng)).collect();
        let phase = Phase::Routine { until: if seed % 2 == 1 { HOUR / 2 } else { u32::MAX } };
        let (cluster, alertmanager, summary) = (Cluster::new(), Alertmanager::default(), Summary::default());
        let mut day =
            Self { seed, rng, second: 0, cluster, daemons, alertmanager, phase, held_ticks: 0, summary };
        while day.second < 24 * HOUR || !matches!(day.phase, Phase::Routine { .. }) {
            day.tick().map_err(|broken| day.describe(&broken))?;
        }
        day.summary.daemon_restarts = day.daemons.iter().map(|daemon| daemon.restarts).sum();
        Ok(day.summary)
    }

    fn tick(&mut self) -> Result<(), String> {
        self.second += TICK;
        let may_begin = matches!(self.phase, Phase::Routine { until } if self.second < until);
        let world = self.cluster.advance(self.second, may_begin, &mut self.rng);
        self.alertmanager.expire(self.second);
        for daemon in &mut self.daemons {
            daemon.advance(&world, &mut self.alertmanager, self.second, &mut self.rng);
            self.summary.steps += u32::from(self.second >= daemon.started);
        }
        for (alert, began) in std::mem::take(&mut self.alertmanager.changes) {
            self.notify(&alert, began)?;
        }
        self.check_status()?;
        self.move_on()
    }

    /// The only notifications are one page for the fault, and one resolution after its end.
    fn notify(&mut self, alert: &str, began: bool) -> Result<(), String> {
        let expected = self.cluster.injection.as_ref().map(|injection| injection.fault.alert);
        let has_blind_twin = self.summary.episodes.last().is_some_and(|episode| episode.has_blind_twin);
        match (self.phase, began) {
            (_, true) if alert == "ReplwatchHeartbeat" => {}
            (Phase::Unpaged, true) if expected == Some(alert) => self.page(),
            (Phase::Mended { alert: mended, .. }, false) if mended == alert => {
                let twin_is_back =
                    self.daemons.iter().map(|daemon| daemon.cut_off_until + ECHO).max().unwrap_or(0);
                self.phase =
                    Phase::Routine { until: self.second.max(twin_is_back) + self.rng.u32(20 * MINUTE..HOUR) };
            }
            _ if alert == CUT_OFF && has_blind_twin => {}
            (_, true) => return Err(format!("{alert} pages, and should not")),
            (_, false) => return Err(format!("{alert} resolves, and should not")),
        }
        Ok(())
    }

    fn page(&mut self) {
        let until = self.second + self.rng.u32(20 * MINUTE..90 * MINUTE);
        self.phase = Phase::Paged { until };
        let (Some(injection), Some(episode)) =
            (&mut self.cluster.injection, self.summary.episodes.last_mut())
        else {
            unreachable!("a page is expected only for a fault")
        };
        injection.is_paged = true;
        // That page is the blind twin's own too.
        if let [_, twin] = &mut self.daemons[..]
            && injection.fault.alert != CUT_OFF
            && self.rng.bool()
        {
            twin.cut_off_until = until + self.rng.u32(0..HOUR) - 15 * MINUTE;
            episode.has_blind_twin = true;
        }
    }

    fn check_status(&mut self) -> Result<(), String> {
        let injection = self.cluster.injection.as_ref();
        let holds = injection
            .is_some_and(|fault| fault.holds_now && self.second > fault.started + fault.fault.ripens);
        self.held_ticks = if holds { self.held_ticks + 1 } else { 0 };
        let mut running = self.daemons.iter().filter(|daemon| self.second >= daemon.started);
        // A slow poll shows it late.
        if self.held_ticks > 4 && running.any(Daemon::says_ok) {
            return Err("the status is ok while the fault holds".to_owned());
        }
        let has_adopted = |daemon: &Daemon| self.second >= daemon.started + 2 * TICK;
        if matches!(self.phase, Phase::Paged { .. })
            && self.daemons.iter().all(|daemon| has_adopted(daemon) && daemon.says_ok())
        {
            return Err("the status is ok while the page is out".to_owned());
        }
        Ok(())
    }

    fn move_on(&mut self) -> Result<(), String> {
        // A pending alert does not outlive its daemon.
        let restarted = self.daemons.iter().map(|daemon| daemon.started).max().unwrap_or(0);
        let starts_quiet_spell_anew = |daemon: &Daemon| {
            let sees_since = daemon.started.max(daemon.cut_off_until);
            (sees_since.saturating_sub(MINUTE)..sees_since + HOUR / 2).contains(&self.second)
        };
        match (self.phase, &self.cluster.injection) {
            (Phase::Routine { until }, _)
                if self.second >= until.max(restarted + MINUTE) && self.cluster.is_at_rest(self.second) =>
            {
                self.inject()
            }
            (Phase::Unpaged, Some(Injection { fault, wavers, started, hold, .. })) => {
                let bound = fault.ripens + hold * if *wavers { 3 } else { 1 } + hold / 5 + SLACK;
                if self.second > restarted.max(*started) + bound {
                    return Err(format!("no page within {bound} s"));
                }
            }
            (Phase::Paged { until }, Some(injection))
                if self.second >= until && self.cluster.is_at_rest(self.second) =>
            {
                let deadline = (3 * injection.hold).min(injection.hold.max(20 * TICK)) + ECHO;
                self.phase = Phase::Mended { alert: injection.fault.alert, deadline: self.second + deadline };
                self.cluster.injection = None;
            }
            (Phase::Mended { alert, deadline }, _)
                if self.second > deadline && !self.daemons.iter().any(starts_quiet_spell_anew) =>
            {
                return Err(format!("{alert} outlives its fault"));
            }
            _ => {}
        }
        Ok(())
    }

    /// The days go through all faults in turn, steady and then wavering.
    fn inject(&mut self) {
        let turn = (self.seed / 4) as usize * 7 + self.summary.episodes.len();
        let (fault, wavers) = (turn % FAULTS.len(), turn / FAULTS.len() % 2 == 1);
        let hold = hold_of(FAULTS[fault].alert);
        self.cluster.injection = Some(Injection::new(&FAULTS[fault], wavers, self.second + TICK, hold));
        if FAULTS[fault].needs_memory() {
            for daemon in &mut self.daemons {
                daemon.next_trouble = daemon.next_trouble.max(self.second + FAULTS[fault].ripens + HOUR);
            }
        }
        self.summary.episodes.push(Episode { fault, wavers, has_blind_twin: false });
        self.phase = Phase::Unpaged;
    }

    fn describe(&self, broken: &str) -> String {
        let fault = self.summary.episodes.last().map_or("none".to_owned(), |episode| {
            let manner = if episode.wavers { "wavering" } else { "steady" };
            let since = self
                .cluster
                .injection
                .as_ref()
                .map_or("mended".to_owned(), |fault| format!("since {} s", fault.started));
            format!("{}, {manner}, {since}", FAULTS[episode.fault].alert)
        });
        let daemons = String::from_iter(self.daemons.iter().map(Daemon::describe));
        format!(
            "SIMULATOR_SEED={}: at {} s, {broken}. Latest fault: {fault}. Daemons:{daemons}",
            self.seed, self.second
        )
    }
}

fn hold_of(alert: &str) -> u32 {
    rules::named(alert).expect("a rule").hold.as_secs() as u32
}
