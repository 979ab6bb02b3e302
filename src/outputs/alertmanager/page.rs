//! One page, and what to say of it in one round.

use std::sync::Arc;

use super::wire::WireAlert;
use super::witnesses::Witnesses;
use crate::alerts::Alert;
use crate::base::clock::{Moment, Now};
use crate::base::labels::Labels;
use crate::config::Config;

/// In resend intervals: how long a firing alert outlives its last push.
pub const LIFETIME: u32 = 4;
/// How long a daemon counts as seeing a fault after it last said so.
const WITNESS_LIFETIME: u32 = 2;

/// What this daemon knows of a page's fault.
#[derive(Clone, Copy, PartialEq)]
pub enum Knowledge {
    /// It holds, and nothing explains it.
    Firing,
    /// It is in sight, but explained by another or in its quiet spell.
    Watched,
    Unknown,
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    /// Alertmanager never had it, or has lost it.
    Owed,
    Active,
    Resolved,
}

/// An alert that has fired. It stays a page until its fault ends, even if it comes to be inhibited.
pub struct Page {
    pub alert: Arc<Alert>,
    /// As it went out. A twin or an earlier process may have blamed another server than the alert does, or none.
    pub labels: Labels,
    pub knowledge: Knowledge,
    pub delivery: Delivery,
    pub ended_at: Option<Moment>,
    pub has_sent_resolution: bool,
}

/// One round's times, by Alertmanager's clock.
#[derive(Clone, Copy)]
pub struct Times {
    pub clock_ahead: i64,
    pub now: i64,
    witness_expires: i64,
    pub alert_expires: i64,
}

impl Page {
    /// `own` is the alert in this daemon's words, and `held` as Alertmanager lists it.
    pub fn message(
        &mut self,
        own: WireAlert,
        held: Option<&WireAlert>,
        daemon: u32,
        times: Times,
    ) -> Option<WireAlert> {
        let own_start = self.alert.starts_at_unix_millis.saturating_add(times.clock_ahead);
        let start = held.map_or(own_start, WireAlert::starts_at_unix_millis).min(times.now);
        let mut witnesses = held.map(|held| Witnesses::of(held, times.now)).unwrap_or_default();
        let was_witness = witnesses.remove(daemon);
        let alert = match (self.knowledge, self.delivery) {
            (Knowledge::Ended, Delivery::Active) if witnesses.is_empty() => {
                self.has_sent_resolution = true;
                return Some(witnesses.written_on(own).lasting(start, times.now));
            }
            // The last to see it resolves it.
            (Knowledge::Ended, _) => {
                self.has_sent_resolution = false;
                held.filter(|_| was_witness)?.clone()
            }
            (Knowledge::Watched | Knowledge::Unknown, Delivery::Resolved) => return None,
            // A twin's summary may be newer.
            (Knowledge::Unknown, _) => held.cloned().unwrap_or(own),
            (Knowledge::Firing | Knowledge::Watched, _) => {
                witnesses.add(daemon, times.witness_expires);
                own
            }
        };
        Some(witnesses.written_on(alert).lasting(start, times.alert_expires))
    }
}

impl Times {
    pub fn new(config: &Config, clock_ahead: i64, now: Now) -> Self {
        let now = now.unix_millis.saturating_add(clock_ahead);
        let after = |periods: u32| {
            now.saturating_add((config.alerts.resend_interval * periods).as_millis().try_into().unwrap_or(0))
        };
        Self { clock_ahead, now, witness_expires: after(WITNESS_LIFETIME), alert_expires: after(LIFETIME) }
    }
}
