//! Turns findings into alerts over time: pending, firing, inhibited, resolved.

mod engine;
mod grouping;
mod inhibit;
mod namesakes;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Serialize;

pub use self::engine::{Absence, Engine};
pub use self::grouping::{Group, by_cause, root_causes};
use crate::rules::finding::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Pending,
    Firing,
    /// Another alert explains it. It is shown, and not sent.
    Inhibited,
}

#[derive(Clone)]
pub struct Alert {
    /// The latest finding, with the highest severity that it has had while firing.
    pub finding: Finding,
    pub state: State,
    pub inhibited_by: Option<&'static str>,
    /// The `Finding::id` of that alert, which may have resolved within `inhibit_hold`.
    pub inhibitor_id: Option<u64>,
    /// When it began to hold, or for an adopted alert, Alertmanager's `startsAt`.
    pub starts_at_unix_millis: i64,
    /// Its fault is unknown at present, so it stays as it was.
    pub out_of_sight: bool,
    /// Its fault was last seen to be absent. It fires on for a quiet spell, in case that comes back.
    pub has_cleared: bool,
}

/// An alert's change of state. It is `None` before the alert begins, and once it has resolved.
#[derive(Clone)]
pub struct Transition {
    pub alert: Arc<Alert>,
    pub from: Option<State>,
    pub to: Option<State>,
}

impl Alert {
    /// An alert that an earlier process left firing.
    pub fn adopted(finding: Finding, starts_at_unix_millis: i64) -> Self {
        Self { state: State::Firing, out_of_sight: true, ..Self::pending(finding, starts_at_unix_millis) }
    }

    fn pending(finding: Finding, starts_at_unix_millis: i64) -> Self {
        let (out_of_sight, has_cleared) = (false, false);
        Self {
            finding,
            state: State::Pending,
            inhibited_by: None,
            inhibitor_id: None,
            starts_at_unix_millis,
            out_of_sight,
            has_cleared,
        }
    }

    /// Its fault is seen right now.
    pub fn holds(&self) -> bool {
        !self.out_of_sight && !self.has_cleared
    }
}
