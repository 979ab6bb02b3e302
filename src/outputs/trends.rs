//! The last hour of each replica's delay, queue and headroom, for the charts of a table's page.
//!
//! Only changes are kept, so a quiet replica costs 40 bytes. Busy ones share a budget, and past it forget their oldest.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::base::clock::Moment;
use crate::base::hash::hash;
use crate::base::mutex::lock;
use crate::model::view::{Replica, Table, View};

pub const WINDOW_SECONDS: u32 = 3600;
/// Of 16 bytes each, besides each replica's latest.
const POINTS_IN_CLUSTER: usize = 100_000;
const POINTS_IN_SERIES: usize = 360;
/// Stands for `None`, which would double the size of a point.
const UNSEEN: u32 = u32::MAX;

/// More is worse in each.
#[derive(Clone, Copy)]
pub enum Measure {
    DelaySeconds,
    Queue,
    HeadroomUsedPercent,
}

/// It holds until the next one.
#[derive(Clone, Copy)]
pub struct Point {
    /// In seconds.
    pub at: u32,
    /// By `Measure`.
    values: [u32; 3],
}

impl Point {
    fn of(table: &Table<'_>, replica: &Replica<'_>, at: u32) -> Self {
        let delay = replica.state.and_then(|state| state.delay_seconds());
        let queue = replica.state.map(|state| state.queue_size.into());
        let used = match (replica.is_active(), replica.is_lost()) {
            (_, Some(true)) => Some(100),
            (Some(true), _) => Some(0),
            _ => table.headroom(replica).map(|headroom| (headroom.used() * 100.0).ceil().min(100.0) as u64),
        };
        let stored = |value: u64| u32::try_from(value).unwrap_or(UNSEEN).min(UNSEEN - 1);
        Self { at, values: [delay, queue, used].map(|value| value.map_or(UNSEEN, stored)) }
    }

    fn unseen(at: u32) -> Self {
        Self { at, values: [UNSEEN; 3] }
    }

    pub fn value(&self, measure: Measure) -> Option<u32> {
        Some(self.values[measure as usize]).filter(|&value| value != UNSEEN)
    }

    fn seen(&self) -> [bool; 3] {
        self.values.map(|value| value != UNSEEN)
    }
}

struct Series {
    key: u64,
    earlier: Box<[Point]>,
    latest: Point,
}

impl Series {
    /// Changes within `step` seconds share a point, which has the worst of them.
    fn add(&mut self, point: Point, step: u32) {
        if point.values == self.latest.values {
            return;
        }
        if point.seen() == self.latest.seen() && point.at.saturating_sub(self.latest.at) < step {
            self.latest.values = std::array::from_fn(|at| self.latest.values[at].max(point.values[at]));
        } else {
            self.earlier = self.points().collect();
            self.latest = point;
        }
    }

    fn points(&self) -> impl Iterator<Item = Point> {
        self.earlier.iter().copied().chain([self.latest])
    }

    fn trim(&mut self, start: u32, most: usize) {
        let ended = self.points().skip(1).take_while(|next| next.at <= start).count();
        if let dropped @ 1.. = ended.max(self.earlier.len().saturating_sub(most)) {
            self.earlier = self.earlier[dropped..].into();
        }
    }
}

#[derive(Default)]
struct Recorded {
    /// Sorted by key.
    series: Vec<Series>,
    until: u32,
}

/// Of one cluster. Clones share their points.
#[derive(Clone, Default)]
pub struct Trends(Arc<Mutex<Recorded>>);

impl Trends {
    pub fn record(&self, view: &View<'_>) {
        let (now, step) =
            (seconds_at(view.now.moment), seconds(view.setup.interval).max(1).saturating_mul(2));
        let Recorded { series, until } = &mut *lock(&self.0);
        // The daemon itself has stalled.
        if now.saturating_sub(*until) > step.saturating_mul(2).saturating_add(30) {
            series.iter_mut().for_each(|series| series.add(Point::unseen(*until), step));
        }
        *until = now;

        let mut is_listed = vec![false; series.len()];
        for (table, replica) in view.replicas() {
            let (key, point) = (key(table, replica), Point::of(table, replica, now));
            match series[..is_listed.len()].binary_search_by_key(&key, |series| series.key) {
                Ok(index) => {
                    series[index].add(point, step);
                    is_listed[index] = true;
                }
                Err(_) => series.push(Series { key, earlier: Box::default(), latest: point }),
            }
        }
        for (series, _) in series.iter_mut().zip(is_listed).filter(|(_, is_listed)| !is_listed) {
            series.add(Point::unseen(now), step);
        }
        forget_the_oldest(series, now.saturating_sub(WINDOW_SECONDS));
        series.sort_unstable_by_key(|series| series.key);
        series.shrink_to_fit();
    }

    /// Oldest first. Nothing is known from before the first.
    pub fn of(&self, table: &Table<'_>, replica: &Replica<'_>) -> Vec<Point> {
        let series = &lock(&self.0).series;
        let found = series.binary_search_by_key(&key(table, replica), |series| series.key);
        found.map(|index| series[index].points().collect()).unwrap_or_default()
    }
}

fn forget_the_oldest(series: &mut Vec<Series>, start: u32) {
    let busy = series.iter().filter(|series| !series.earlier.is_empty()).count();
    let most = (POINTS_IN_CLUSTER / busy.max(1)).min(POINTS_IN_SERIES);
    series.retain_mut(|series| {
        series.trim(start, most);
        !series.earlier.is_empty() || series.latest.seen().contains(&true)
    });
}

fn key(table: &Table<'_>, replica: &Replica<'_>) -> u64 {
    hash((table.key(), replica.name))
}

pub fn seconds_at(moment: Moment) -> u32 {
    seconds(moment.since(Moment::default()))
}

fn seconds(duration: Duration) -> u32 {
    duration.as_secs().try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(at: u32, entries: u32) -> Point {
        Point { at, values: [0, entries, 0] }
    }

    fn quiet(key: u64) -> Series {
        Series { key, earlier: Box::default(), latest: queue(0, 0) }
    }

    #[test]
    fn a_peak_and_a_gap_are_kept_however_short() {
        let mut series = quiet(0);
        for point in [queue(40, 0), queue(50, 9), queue(55, 2), Point::unseen(60), queue(61, 0), queue(99, 0)]
        {
            series.add(point, 30);
        }
        let kept = |series: &Series| {
            Vec::from_iter(series.points().map(|point| (point.at, point.value(Measure::Queue))))
        };
        assert_eq!(kept(&series), [(0, Some(0)), (50, Some(9)), (60, None), (61, Some(0))]);
        series.trim(55, 10);
        assert_eq!(kept(&series), [(50, Some(9)), (60, None), (61, Some(0))]);
    }

    #[test]
    fn busy_replicas_stay_within_the_budget_and_dropped_ones_are_forgotten() {
        assert_eq!((size_of::<Series>(), size_of::<Point>()), (40, 16));
        let mut all: Vec<_> = (0..30_000).map(quiet).collect();
        for round in 1..10 {
            all.iter_mut().for_each(|series| series.add(queue(round * 30, round), 30));
            forget_the_oldest(&mut all, 0);
            assert!(all.iter().map(|series| series.earlier.len()).sum::<usize>() <= POINTS_IN_CLUSTER);
        }
        all[1..].iter_mut().for_each(|series| series.add(Point::unseen(400), 30));
        forget_the_oldest(&mut all, 400);
        assert_eq!(all.len(), 1);
    }
}
