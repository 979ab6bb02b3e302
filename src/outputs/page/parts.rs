//! Pieces that the pages share.

use maud::{Markup, html};
use url::form_urlencoded::Serializer;

pub use super::sentence::sentence;
use crate::base::clock::Moment;
use crate::base::text;
use crate::cluster_report::ClusterReport;
use crate::config::Severity;

/// The most that one list shows at a time.
pub const PAGE_ROWS: usize = 100;

/// From best to worst. Each has a sign as well as a colour, and stands beside a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Ok,
    Info,
    Unknown,
    Warning,
    Critical,
}

impl Tone {
    pub fn class(self) -> &'static str {
        self.into()
    }

    pub fn sign(self) -> &'static str {
        match self {
            Self::Ok => "✓",
            Self::Info => "i",
            Self::Unknown => "?",
            Self::Warning => "!",
            Self::Critical => "✕",
        }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Info,
            Severity::Warning => Self::Warning,
            Severity::Critical => Self::Critical,
        }
    }
}

pub fn badge(tone: Tone, word: &str) -> Markup {
    html! { span class={ "badge " (tone.class()) } { span.sign aria-hidden="true" { (tone.sign()) } (word) } }
}

/// The clusters are named only if there are several.
pub fn section(
    title: &str,
    clusters: &[ClusterReport<'_>],
    body: impl Fn(&ClusterReport<'_>) -> Markup,
) -> Markup {
    html! {
        section data-key=(title) {
            h2 { (title) }
            @for cluster in clusters {
                div data-key=(cluster.view.cluster()) {
                    @if clusters.len() > 1 { h3 { (cluster.view.cluster()) } }
                    (body(cluster))
                }
            }
        }
    }
}

pub fn and_more(total: usize, shown: usize) -> Markup {
    html! { @if total > shown { p.more { "and " (total - shown) " more" } } }
}

/// Leads to the list at `route`, which has every page.
pub fn see_all(route: &str, cluster: &str, search: &str) -> Markup {
    html! { p.more { a href=(url(route, &[("cluster", cluster), ("q", search)])) { "See the whole list" } } }
}

/// A list of `li`s, of which all but the first `shown` are folded away. `id` keeps it open through a refresh.
pub fn folded(id: &str, shown: usize, mut items: impl Iterator<Item = Markup>) -> Markup {
    let (first, rest) = (Vec::from_iter(items.by_ref().take(shown)), Vec::from_iter(items));
    html! {
        ul.items { @for item in first { (item) } }
        @if !rest.is_empty() { (fold(id, rest.len(), html! { ul.items { @for item in rest { (item) } } })) }
    }
}

pub fn fold(id: &str, hidden: usize, content: Markup) -> Markup {
    html! { details.fold id=(id) { summary { "and " (hidden) " more" } (content) } }
}

pub fn command(line: &str) -> Markup {
    html! { div.command { pre { code { (text::printable(line)) } } button.copy type="button" { "Copy" } } }
}

pub fn table_url(cluster: &str, database: &str, table: &str) -> String {
    url("table", &[("cluster", cluster), ("database", database), ("table", table)])
}

pub fn server_url(cluster: &str, server: &str) -> String {
    url("server", &[("cluster", cluster), ("server", server)])
}

pub fn server_link(cluster: &str, server: &str) -> Markup {
    html! { a href=(server_url(cluster, server)) { code { (server) } } }
}

pub fn url(route: &str, pairs: &[(&str, &str)]) -> String {
    format!("{route}?{}", Serializer::new(String::new()).extend_pairs(pairs).finish())
}

pub fn ago(then: Moment) -> String {
    match Moment::now().since(then) {
        age if age.as_secs() == 0 => "just now".to_owned(),
        age => format!("{} ago", text::span(age)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(
            table_url("a&b", "d", "<script>#"),
            "table?cluster=a%26b&database=d&table=%3Cscript%3E%23"
        );
        assert!(badge(Tone::Unknown, "<script>").into_string().contains("?</span>&lt;script&gt;"));
    }
}
