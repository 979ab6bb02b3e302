//! Pieces that the pages share.

use maud::{Markup, html};
use url::form_urlencoded::Serializer;

use crate::base::clock::Moment;
use crate::base::text;
use crate::cluster_report::ClusterReport;
use crate::config::Severity;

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
        section {
            h2 { (title) }
            @for cluster in clusters {
                @if clusters.len() > 1 { h3 { (cluster.view.cluster()) } }
                (body(cluster))
            }
        }
    }
}

pub fn and_more(total: usize, shown: usize) -> Markup {
    html! { @if total > shown { p.more { "and " (total - shown) " more" } } }
}

pub fn command(line: &str) -> Markup {
    html! { div.command { pre { code { (text::printable(line)) } } button.copy type="button" { "Copy" } } }
}

pub fn table_url(cluster: &str, database: &str, table: &str) -> String {
    let pairs = [("cluster", cluster), ("database", database), ("table", table)];
    format!("table?{}", Serializer::new(String::new()).extend_pairs(pairs).finish())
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
