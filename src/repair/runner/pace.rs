//! Backing off. What one task finds out about a struggling cluster slows them all.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::failure::{Cause, Failure};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Pace {
    pause: Cell<Duration>,
    quiet_until: Cell<Option<Instant>>,
}

/// Whether the same request may well succeed a little later.
pub fn may_pass(failure: &Failure) -> bool {
    matches!(failure.cause, Cause::Unreachable | Cause::Timeout | Cause::Throttled | Cause::NoSession)
}

impl Pace {
    /// Returns the pause, which doubles with each call.
    pub fn back_off(&self) -> Duration {
        let pause = (self.pause.get() * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.pause.set(pause);
        self.quiet_until.set(Some(Instant::now() + pause));
        pause
    }

    pub fn recover(&self) {
        self.pause.set(self.pause.get() / 2);
    }

    pub async fn wait(&self) {
        if let Some(until) = self.quiet_until.get().filter(|until| *until > Instant::now()) {
            tokio::time::sleep_until(until).await;
        }
    }
}
