//! How one value has moved over the latest polls.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::clock::Moment;

/// How far back a trend reaches, in intervals.
pub const WINDOW: u32 = 20;

#[derive(Clone)]
pub struct Trend {
    first_at: Moment,
    changed_at: Option<Moment>,
    fell_at: Option<Moment>,
    rose_at: Option<Moment>,
    /// Oldest first. Never empty.
    points: VecDeque<(Moment, f64)>,
    interval: Duration,
    /// The latest step that had a value for it.
    pub(super) seen_at: Moment,
}

impl Trend {
    pub(super) fn new(at: Moment, value: f64, interval: Duration) -> Self {
        let points = VecDeque::from([(at, value)]);
        Self { first_at: at, changed_at: None, fell_at: None, rose_at: None, points, interval, seen_at: at }
    }

    pub(super) fn latest(&self) -> (Moment, f64) {
        self.points.back().copied().unwrap_or_default()
    }

    /// The change over the last `intervals`, or over as much of them as was seen. `None` with one reading.
    pub fn change(&self, intervals: u32) -> Option<f64> {
        let (at, value) = self.latest();
        let earlier = self.points.iter().rev().skip(1);
        let within =
            earlier.clone().take_while(|(then, _)| at.since(*then) <= self.interval * intervals).last();
        within.or(earlier.clone().next()).map(|(_, then)| value - then)
    }

    /// A fall over the window that is steady, or large and to a new low. A value that only wavers has neither.
    pub fn is_falling(&self) -> Option<bool> {
        let (fall, half) = (-self.change(WINDOW)?, self.points.len() / 2);
        let values = || self.points.iter().map(|(_, value)| *value);
        let steady = values().skip(half).fold(0.0, f64::max) <= values().take(half).fold(f64::MAX, f64::min);
        let (earlier, later) = (|| values().take(half), || values().skip(half));
        let mean = |sum: f64, count: usize| sum / count as f64;
        let is_large = mean(later().sum(), self.points.len() - half) < 0.9 * mean(earlier().sum(), half)
            && later().fold(f64::MAX, f64::min) < earlier().fold(f64::MAX, f64::min);
        Some(fall > 0.0 && (steady || is_large))
    }

    /// How long it takes to rise by `amount`, at its pace over the window. Less than an interval shows no pace.
    pub fn time_to_rise_by(&self, amount: f64) -> Option<Duration> {
        let (&(first_at, first), (at, value)) = (self.points.front()?, self.latest());
        let seen_for =
            Some(at.since(first_at)).filter(|seen_for| *seen_for >= self.interval && value > first)?;
        Duration::try_from_secs_f64(seen_for.as_secs_f64() * amount / (value - first)).ok()
    }

    pub fn covers(&self, span: Duration) -> bool {
        self.latest().0.since(self.first_at) >= span
    }

    pub fn rose_within(&self, span: Duration) -> Option<bool> {
        self.happened_within(self.rose_at, span)
    }

    pub fn fell_within(&self, span: Duration) -> Option<bool> {
        self.happened_within(self.fell_at, span)
    }

    pub fn changed_within(&self, span: Duration) -> Option<bool> {
        self.happened_within(self.changed_at, span)
    }

    fn happened_within(&self, when: Option<Moment>, span: Duration) -> Option<bool> {
        let at = self.latest().0;
        (at > self.first_at).then(|| when.is_some_and(|when| at.since(when) <= span))
    }

    pub(super) fn add(&mut self, at: Moment, value: f64) {
        let (last_at, last) = self.latest();
        if at <= last_at {
            return;
        }
        if value != last {
            self.changed_at = Some(at);
            *(if value < last { &mut self.fell_at } else { &mut self.rose_at }) = Some(at);
        }
        if self.points.len() > WINDOW as usize {
            self.points.pop_front();
        }
        self.points.push_back((at, value));
    }
}
