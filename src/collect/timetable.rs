//! When one collector next polls one target: its period, its retries, and what a trigger may bring forward.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::failure::Cause;

/// After a costly poll, a trigger waits this many times as long as the poll took.
const REST_FACTOR: u32 = 9;

/// A poll that has ended.
#[derive(Clone, Copy)]
pub struct Attempt {
    /// The tick that it belongs to.
    pub tick_at: Instant,
    pub ended: Instant,
    pub took: Duration,
    pub was_costly: bool,
    /// Why it has to be made again.
    pub shortfall: Option<Cause>,
}

pub struct Timetable {
    tick: Duration,
    period: Duration,
    due: Instant,
    /// No costly poll begins before this, whatever asks for it.
    rests_until: Instant,
    /// In a row, since the last costly poll.
    cheap_failures: u32,
    /// In a row. A cheap poll in between says nothing of them.
    costly_failures: u32,
}

impl Timetable {
    pub fn new(now: Instant, tick: Duration, period: Duration) -> Self {
        Self { tick, period, due: now, rests_until: now, cheap_failures: 0, costly_failures: 0 }
    }

    pub fn is_due(&self, tick_at: Instant, is_triggered: bool, is_costly: bool) -> bool {
        let is_wanted = is_triggered || tick_at >= self.due;
        // An audit that could not even begin is made as soon as it can.
        if is_costly {
            (is_wanted || self.cheap_failures > 0) && tick_at >= self.rests_until
        } else {
            is_wanted
        }
    }

    /// Whether the last poll went well, and the next regular one is yet to come.
    pub fn is_between_polls(&self, tick_at: Instant) -> bool {
        tick_at < self.due && self.cheap_failures == 0 && self.costly_failures == 0
    }

    pub fn record(&mut self, attempt: Attempt) {
        let Attempt { tick_at, ended, took, was_costly, shortfall } = attempt;
        self.due = tick_at + self.period;
        match (was_costly, shortfall) {
            (false, None) => self.cheap_failures = 0,
            (false, Some(cause)) => {
                self.cheap_failures = self.cheap_failures.saturating_add(1);
                self.due = tick_at + retry_after(cause, self.cheap_failures, self.tick, self.period);
            }
            (true, None) => {
                (self.cheap_failures, self.costly_failures) = (0, 0);
                self.rests_until = self.due.min(ended + (took * REST_FACTOR).min(self.period / 2));
            }
            (true, Some(cause)) => {
                (self.cheap_failures, self.costly_failures) = (0, self.costly_failures.saturating_add(1));
                self.due = self.due.min(ended + self.costly_retry_after(cause));
                self.rests_until = self.due;
            }
        }
    }

    /// Once soon, so that one failed query pages nobody. After that, the audit itself may be what fails the server.
    fn costly_retry_after(&self, cause: Cause) -> Duration {
        let share_of_period = match self.costly_failures {
            // The same work would meet the same limit.
            _ if cause == Cause::Limit => self.period,
            1 => Duration::ZERO,
            2 => self.period / 16,
            3 => self.period / 4,
            _ => self.period,
        };
        share_of_period.max(self.tick * 4)
    }
}

/// A target that struggles is asked less often. One that refuses connections is spared nothing by that.
fn retry_after(cause: Cause, failures: u32, tick: Duration, period: Duration) -> Duration {
    let struggling = matches!(cause, Cause::Timeout | Cause::Throttled | Cause::Limit | Cause::Panic);
    let longest = if struggling { period.max(tick * 4) } else { period };
    tick.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The seconds at which costly polls begin, in two periods of 1,600 s. Each takes `took` seconds.
    fn costly_polls(
        took: u32,
        is_triggered: bool,
        is_costly: impl Fn(u32) -> bool,
        shortfall: impl Fn(u32) -> Option<Cause>,
    ) -> Vec<u32> {
        let (start, took) = (Instant::now(), SECOND * took);
        let (mut timetable, mut polls) = (Timetable::new(start, SECOND, SECOND * 1600), Vec::new());
        for second in 0..3200 {
            let (tick_at, was_costly) = (start + SECOND * second, is_costly(second));
            if timetable.is_due(tick_at, is_triggered, was_costly) {
                let (ended, shortfall) = (tick_at + took, shortfall(second));
                timetable.record(Attempt { tick_at, ended, took, was_costly, shortfall });
                polls.extend(was_costly.then_some(second));
            }
        }
        polls
    }

    #[test]
    fn a_failing_audit_backs_off_by_its_period_whatever_triggers_it() {
        for cause in [Cause::Throttled, Cause::Unreachable] {
            for is_triggered in [false, true] {
                assert_eq!(costly_polls(0, is_triggered, |_| true, |_| Some(cause)), [0, 4, 104, 504, 2104]);
            }
        }
        assert_eq!(costly_polls(0, false, |_| true, |_| Some(Cause::Limit)), [0, 1600]);
    }

    #[test]
    fn a_server_that_dies_of_each_audit_does_not_reset_the_back_off() {
        let polls = costly_polls(0, true, |second| second.is_multiple_of(2), |_| Some(Cause::Unreachable));
        assert_eq!(polls, [0, 4, 104, 504, 2104]);
    }

    #[test]
    fn one_failed_query_is_made_up_for_soon() {
        let polls = costly_polls(0, false, |_| true, |second| (second == 0).then_some(Cause::Throttled));
        assert_eq!(polls, [0, 4, 1604]);
    }

    #[test]
    fn an_audit_that_could_not_begin_is_made_as_soon_as_it_can() {
        let outage = |second: u32| (second < 700).then_some(Cause::Unreachable);
        assert_eq!(costly_polls(0, false, |second| second >= 700, outage), [700, 2300]);
    }

    #[test]
    fn triggers_keep_an_audit_busy_for_a_tenth_of_the_time_at_most() {
        assert_eq!(costly_polls(80, true, |_| true, |_| None), [0, 800, 1600, 2400]);
    }

    #[test]
    fn only_a_struggling_target_is_asked_less_often() {
        let waits =
            |cause, period| [1, 2, 3, 40].map(|n| retry_after(cause, n, SECOND, SECOND * period).as_secs());
        assert_eq!(waits(Cause::Timeout, 1), [1, 2, 4, 4]);
        assert_eq!(waits(Cause::Unreachable, 1), [1, 1, 1, 1]);
        assert_eq!(waits(Cause::Unreachable, 60), [1, 2, 4, 60]);
    }
}
