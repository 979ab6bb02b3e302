//! How one storage policy's free space has moved over a day, and when that leaves none.
//!
//! A merge gives its space back, so only the most that was free counts. A backup takes its space and stops, so only
//! a like loss in every quarter of a window counts. TTL gives space back in teeth, so after a recovery only the loss
//! beyond the earlier low counts.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::Moment;

const BUCKET: Duration = Duration::from_secs(5 * 60);
const DAY: Duration = Duration::from_hours(24);
/// A daily tooth may come late.
const MEMORY: Duration = Duration::from_hours(26);
const SHORT_WINDOW: Duration = Duration::from_hours(1);
/// An hour's pace says nothing of the time beyond this.
const SHORT_HORIZON: Duration = Duration::from_hours(2);
const LONG_WINDOW: Duration = Duration::from_hours(6);
/// A quarter that loses more than this many times as much as another holds an event, and shows no pace.
const UNEVENNESS: f64 = 3.0;
/// A low that lasts for fewer buckets than this, an hour and a half, may be a merge.
const BUCKETS_OF_A_LOW: usize = 18;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FreeSpace {
    /// Oldest first: when each bucket began, and the most that was free in it.
    buckets: VecDeque<(Moment, u64)>,
    read_at: Moment,
    free_bytes: u64,
    has_two_readings: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    pub left: Duration,
    pub bytes_an_hour: u64,
    /// For how long that pace has held.
    pub window: Duration,
}

impl FreeSpace {
    pub(super) fn add(&mut self, at: Moment, free_bytes: u64) {
        let is_first = self.buckets.is_empty();
        if !is_first && at <= self.read_at {
            return;
        }
        (self.read_at, self.free_bytes, self.has_two_readings) = (at, free_bytes, !is_first);
        match self.buckets.back_mut() {
            Some((began, most)) if at.since(*began) < BUCKET => *most = free_bytes.max(*most),
            _ => self.buckets.push_back((at, free_bytes)),
        }
        while self.buckets.front().is_some_and(|(began, _)| at.since(*began) > MEMORY) {
            self.buckets.pop_front();
        }
    }

    /// One from before the clock was set back would take no reading until that time came again.
    pub(super) fn is_older_than(&self, now: Moment) -> bool {
        self.read_at <= now
    }

    pub(super) fn is_forgotten(&self, now: Moment) -> bool {
        now.since(self.read_at) > MEMORY
    }

    /// Known only while space is being lost steadily.
    pub fn forecast(&self) -> Option<Forecast> {
        let short = self.steady_forecast(SHORT_WINDOW).filter(|forecast| forecast.left <= SHORT_HORIZON);
        short.into_iter().chain(self.steady_forecast(LONG_WINDOW)).min_by_key(|forecast| forecast.left)
    }

    /// Whether the space lasts for `span` even at its average pace, steady or not. `false` if it is too early to say.
    pub fn surely_lasts(&self, span: Duration) -> bool {
        // A short look is easily fooled, so it has to leave a margin.
        let (window, span) = match self.quarters(LONG_WINDOW) {
            Some(_) => (LONG_WINDOW, span),
            None => (SHORT_WINDOW, span.saturating_mul(2)),
        };
        let lasts = |window: Duration, span: Duration| {
            let Some([first, .., last]) = self.quarters(window) else { return false };
            let average = (first - last) / (window.as_secs_f64() * 0.75);
            self.beyond_earlier_low(average, first, window) * span.as_secs_f64() <= last
        };
        lasts(window, span) && (window == SHORT_WINDOW || lasts(SHORT_WINDOW, span.min(SHORT_HORIZON)))
    }

    /// Whether as much is free as at any time in the last hour, or since the first reading.
    pub(super) fn has_lost_nothing(&self) -> bool {
        let mut recent = self.aged().take_while(|(age, _)| *age < SHORT_WINDOW);
        self.has_two_readings && recent.all(|(_, most)| most <= self.free_bytes)
    }

    /// Newest first.
    fn aged(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.buckets.iter().rev().map(|&(began, most)| (self.read_at.since(began), most))
    }

    /// The most that was free in each quarter of the window, oldest first. `None` unless all of it was seen.
    fn quarters(&self, window: Duration) -> Option<[f64; 4]> {
        if self.read_at.since(self.buckets.front()?.0) + BUCKET < window {
            return None;
        }
        let mut most = [None::<u64>; 4];
        for (age, free) in self.aged().take_while(|(age, _)| *age < window) {
            let quarter = &mut most[3 - (age.as_secs() * 4 / window.as_secs()) as usize];
            *quarter = (*quarter).max(Some(free));
        }
        Some([most[0]?, most[1]?, most[2]?, most[3]?].map(|free| free as f64))
    }

    fn steady_forecast(&self, window: Duration) -> Option<Forecast> {
        let quarters = self.quarters(window)?;
        let losses = || quarters.windows(2).map(|pair| pair[0] - pair[1]);
        let least_loss = losses().fold(f64::MAX, f64::min);
        if least_loss <= 0.0 || losses().any(|loss| loss > least_loss * UNEVENNESS) {
            return None;
        }
        let quarter_seconds = window.as_secs_f64() / 4.0;
        let pace = self.beyond_earlier_low(least_loss / quarter_seconds, quarters[0], window);
        // The last quarter was at its most when it began. A merge that runs now makes the latest reading too low.
        let free = (quarters[3] - pace * quarter_seconds).max(self.free_bytes as f64);
        let left = Duration::try_from_secs_f64(free / pace).ok().filter(|_| pace > 0.0)?;
        Some(Forecast { left, bytes_an_hour: (pace * 3600.0) as u64, window })
    }

    /// `pace` is in bytes a second. What is imminent is never put down to a tooth.
    fn beyond_earlier_low(&self, pace: f64, free_at_start: f64, window: Duration) -> f64 {
        if window == SHORT_WINDOW || pace <= 0.0 {
            return pace;
        }
        let earlier: Vec<u64> =
            self.aged().skip_while(|(age, _)| *age < window).map(|(_, most)| most).collect();
        let low = earlier.chunks(BUCKETS_OF_A_LOW).filter_map(|chunk| chunk.iter().copied().max()).min();
        let has_recovered = |low: &f64| free_at_start - low > pace * window.as_secs_f64() / 2.0;
        let daily = |low: f64| (low - self.free_bytes as f64) / DAY.as_secs_f64();
        low.map(|low| low as f64).filter(has_recovered).map_or(pace, |low| pace.min(daily(low)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minutes at which a disk with so many gigabytes free is forecast to be full within a day.
    fn warned_at(minutes: u64, gigabytes: impl Fn(u64) -> u64) -> Vec<u64> {
        let mut space = FreeSpace::default();
        let is_warned = |&minute: &u64| {
            space.add(Moment::default() + Duration::from_secs(minute * 60), gigabytes(minute) << 30);
            space.forecast().is_some_and(|forecast| forecast.left <= DAY)
        };
        (0..minutes).filter(is_warned).collect()
    }

    #[test]
    fn a_steady_loss_is_told_through_its_merges() {
        let merge = |minute: u64| if minute % 40 > 30 { 100 } else { 0 };
        let warned = warned_at(600, |minute| 1400 - minute - merge(minute));
        assert_eq!(warned.first(), Some(&355));
        assert_eq!(warned.len(), 245);
    }

    #[test]
    fn a_fast_loss_is_told_within_an_hour() {
        assert_eq!(warned_at(100, |minute| 1500 - minute * 10).first(), Some(&55));
    }

    #[test]
    fn merges_a_backup_and_a_short_burst_are_no_pace() {
        assert_eq!(warned_at(900, |minute| 500 - minute % 45 * 10), [0; 0]);
        assert_eq!(warned_at(900, |minute| 500 - minute.saturating_sub(400).min(120) * 2), [0; 0]);
        assert_eq!(warned_at(30, |minute| 500 - minute * 15), [0; 0]);
    }

    #[test]
    fn a_sawtooth_is_no_pace_once_a_tooth_has_been_seen() {
        let warned = warned_at(4 * 1440, |minute| 1800 - (minute + 1300) % 1440);
        assert_eq!(warned, [0; 0]);
    }
}
