//! The record as outputs see it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event::Event;

/// It clones cheaply.
#[derive(Clone, Default)]
pub struct RecordState {
    /// Oldest first.
    pub events: Arc<Vec<Arc<Event>>>,
    pub health: RecordHealth,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordHealth {
    /// Whether `state_dir` is set. Without it, the events begin at the daemon's start.
    pub has_state_dir: bool,
    /// Whole sentences: why the record is kept only in memory at present, and what to do.
    pub trouble: Option<String>,
}

/// The reply of `/api/v1/events`.
#[derive(Debug, Serialize, Deserialize)]
pub struct EventList {
    /// Oldest first.
    pub events: Vec<Arc<Event>>,
    /// Older events that match too, and were past the limit.
    pub left_out: usize,
    pub record: RecordHealth,
}
