//! The events in memory, within their bounds. The file mirrors them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use super::event::Event;
use crate::config::Retention;

/// It clones cheaply.
#[derive(Clone, Default)]
pub struct Log {
    /// Oldest first.
    pub events: Arc<Vec<Arc<Event>>>,
    /// Each event's row in the file. They rise, and none is used twice.
    pub numbers: Arc<Vec<i64>>,
    last_number: i64,
}

impl Log {
    pub fn of(rows: Vec<(i64, Arc<Event>)>) -> Self {
        let last_number = rows.last().map_or(0, |(number, _)| *number);
        let (numbers, events) = rows.into_iter().unzip();
        Self { events: Arc::new(events), numbers: Arc::new(numbers), last_number }
    }

    pub fn push(&mut self, event: Arc<Event>) {
        self.last_number = self.last_number.saturating_add(1);
        Arc::make_mut(&mut self.events).push(event);
        Arc::make_mut(&mut self.numbers).push(self.last_number);
    }

    /// Adds events that may be older than the latest here.
    pub fn merge(&mut self, mut events: Vec<Arc<Event>>) {
        let ends = self.events.last().zip(events.first());
        if ends.is_some_and(|(last, first)| first.unix_millis < last.unix_millis) {
            events = [self.events.as_slice(), &events].concat();
            events.sort_by_key(|event| event.unix_millis);
            (self.events, self.numbers) = Default::default();
        }
        events.into_iter().for_each(|event| self.push(event));
    }

    pub fn prune(&mut self, retention: Retention, now_unix_millis: i64) {
        let max_age = i64::try_from(retention.max_age.as_millis()).unwrap_or(i64::MAX);
        let is_recent = |event: &Event| now_unix_millis.saturating_sub(event.unix_millis) <= max_age;
        if !self.events.iter().all(|event| is_recent(event)) {
            self.keep(&Vec::from_iter(self.events.iter().map(|event| is_recent(event))));
        }
        if self.events.len() > retention.max_events {
            self.keep(&survivors(&self.events, self.events.len() - retention.max_events));
        }
    }

    fn keep(&mut self, is_kept: &[bool]) {
        let (mut of_events, mut of_numbers) = (is_kept.iter(), is_kept.iter());
        Arc::make_mut(&mut self.events).retain(|_| of_events.next() == Some(&true));
        Arc::make_mut(&mut self.numbers).retain(|_| of_numbers.next() == Some(&true));
    }
}

/// The oldest of the most numerous sort go first, so a flood of one alert pushes out only its own like. All events
/// of an alert are of one sort, so none loses its end and keeps its start.
fn survivors(events: &[Arc<Event>], excess: usize) -> Vec<bool> {
    let mut sorts = HashMap::<_, Vec<usize>>::new();
    for (index, event) in events.iter().enumerate() {
        let name = event.alert().map_or(event.kind(), |alert| &alert.alert);
        sorts.entry((event.cluster.as_deref(), name)).or_default().push(index);
    }
    let mut largest: BinaryHeap<_> =
        sorts.values().map(|sort| (sort.len(), Reverse(sort.as_slice()))).collect();
    let mut is_kept = vec![true; events.len()];
    for _ in 0..excess {
        if let Some((_, Reverse([oldest, rest @ ..]))) = largest.pop() {
            is_kept[*oldest] = false;
            largest.push((rest.len(), Reverse(rest)));
        }
    }
    is_kept
}
