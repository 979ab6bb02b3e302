//! What ClickHouse 25.8 really shows in each state. A real-server test keeps the file true.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::base::row::flag;
use crate::fixture::Host;

pub static REPLIES: LazyLock<Replies> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../../tests/recorded/replies.json")).unwrap());

#[derive(Deserialize)]
pub struct Replies {
    pub writable: Flags,
    pub session_expired: Flags,
    pub starting: Flags,
    pub fetch_postponed: Entry,
    pub fetch_fails: Entry,
    pub merge_postponed: Entry,
    pub mutation_fails: Thrown,
}

/// Of `system.replicas`.
#[derive(Deserialize)]
pub struct Flags {
    #[serde(deserialize_with = "flag")]
    is_leader: bool,
    #[serde(deserialize_with = "flag")]
    is_readonly: bool,
    #[serde(deserialize_with = "flag")]
    is_session_expired: bool,
    #[serde(deserialize_with = "flag")]
    delay_is_unix_time: bool,
}

/// Of `system.replication_queue`.
#[derive(Deserialize)]
pub struct Entry {
    kind: String,
    exception: String,
    postponed_because: String,
}

#[derive(Deserialize)]
pub struct Thrown {
    pub exception: String,
}

impl Flags {
    pub fn show_on(&self, host: &mut Host, unix_seconds: i64) {
        let state = &mut host.state;
        (state.is_leader, state.is_readonly) = (self.is_leader, self.is_readonly);
        state.is_session_expired = self.is_session_expired;
        if self.delay_is_unix_time {
            state.absolute_delay = unix_seconds as u64;
        }
        host.znodes.is_active = !self.is_readonly;
    }
}

impl Entry {
    pub fn show_on(&self, host: &mut Host, age_seconds: u32) {
        host.enqueue(&self.kind, age_seconds, &self.exception, &self.postponed_because);
    }
}
