//! Which daemons can see an alert's fault. Alertmanager keeps only the latest push, so each push names them all.

use std::collections::BTreeMap;

use super::wire::WireAlert;

/// `DAEMON:UNTIL` for each, or `none`.
const ANNOTATION: &str = "seen_by";
/// Bounds what a daemon in a crash loop leaves behind.
const MOST: usize = 16;

/// Until when each daemon's word counts, by Alertmanager's clock.
#[derive(Default)]
pub struct Witnesses(BTreeMap<u32, i64>);

impl Witnesses {
    pub fn of(alert: &WireAlert, now_unix_millis: i64) -> Self {
        let parse = |word: &str| -> Option<(u32, i64)> {
            let (daemon, until) = word.split_once(':')?;
            Some((u32::from_str_radix(daemon, 16).ok()?, until.parse().ok()?))
        };
        let words = alert.annotations().get(ANNOTATION).map_or("", String::as_str).split(' ');
        Self(words.filter_map(parse).filter(|(_, until)| *until > now_unix_millis).take(MOST).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, daemon: u32, until_unix_millis: i64) {
        self.0.insert(daemon, until_unix_millis);
    }

    /// True if it was one.
    pub fn remove(&mut self, daemon: u32) -> bool {
        self.0.remove(&daemon).is_some()
    }

    pub fn written_on(&self, alert: WireAlert) -> WireAlert {
        let words: Vec<_> = self.0.iter().map(|(daemon, until)| format!("{daemon:x}:{until}")).collect();
        alert.annotated(ANNOTATION, if words.is_empty() { "none".to_owned() } else { words.join(" ") })
    }
}
