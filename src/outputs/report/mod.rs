//! The result of `check` and `status`, and of `/api/v1/findings`.

mod daemon;
mod entry;
mod narrowing;
mod status;
mod text;

use serde::{Deserialize, Serialize};

pub use self::daemon::{Trouble, daemon_status, daemon_troubles};
pub use self::entry::Entry;
use self::entry::ListedFinding;
pub use self::narrowing::narrow;
pub use self::status::Status;
pub use self::text::unknown_text;
use super::overview::Overview;
use super::state::DaemonState;
use crate::base::text::printable;
use crate::bundle::Origin;

/// `status` reads it back from the daemon's JSON, so the text is made of nothing else.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub status: Status,
    findings: Vec<ListedFinding>,
    #[serde(flatten)]
    pub overview: Overview,
    /// Absent unless it is a daemon's report.
    #[serde(skip_serializing_if = "Option::is_none")]
    daemon_troubles: Option<Vec<Trouble>>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    bundle: Option<Origin>,
}

impl Report {
    pub fn new(entries: Vec<Entry>, overview: Overview) -> Self {
        let status = Status::of(entries.iter().map(Entry::finding), &overview);
        Self { status, findings: entry::list(entries), overview, daemon_troubles: None, bundle: None }
    }

    pub fn of_daemon(state: &DaemonState) -> Self {
        let (mut entries, mut overview) = (Vec::new(), Overview::default());
        for cluster in &state.clusters {
            entries.extend(cluster.monitor.alerts.iter().map(|alert| Entry::from(&**alert)));
            overview.merge(cluster.overview.clone());
        }
        Self::new(entries, overview).with_troubles(daemon_troubles(state))
    }

    pub fn of_silent_daemon(why: String) -> Self {
        Self::new(Vec::new(), Overview::default()).with_troubles(vec![Trouble::unreachable(why)])
    }

    pub fn replayed_from(self, origin: Origin) -> Self {
        Self { bundle: Some(origin), ..self }
    }

    pub fn is_of_a_daemon(&self) -> bool {
        self.daemon_troubles.is_some()
    }

    fn with_troubles(self, troubles: Vec<Trouble>) -> Self {
        let status = troubles.iter().map(|trouble| trouble.status).fold(self.status, Status::max);
        Self { status, daemon_troubles: Some(troubles), ..self }
    }

    /// Nagios takes whatever follows a `|`, on any line, for performance data. So there is none in it.
    pub fn text(&self) -> String {
        self.text_with("")
    }

    /// Like `text`, with Nagios performance data at the end of the first line.
    pub fn text_with_performance_data(&self) -> String {
        self.text_with(&format!(" | {}", text::performance_data(&self.findings, &self.overview)))
    }

    fn text_with(&self, first_line_end: &str) -> String {
        let troubles = self.daemon_troubles.as_deref().unwrap_or_default();
        let headline = text::headline(self.status, &self.findings, &self.overview, troubles);
        let origin = self.bundle.as_ref().map(|origin| printable(&origin.to_string()) + "\n");
        let body = origin.unwrap_or_default() + &text::body(&self.findings, &self.overview, troubles);
        let [headline, body] = [headline, body].map(|text| text::without_bars(&text));
        format!("{headline}{first_line_end}\n{body}")
    }
}
