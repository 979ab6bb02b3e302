//! Whole lists, a page at a time, for what the status page has no room for.

use maud::{Markup, html};
use serde::Deserialize;

use super::layout::Page;
use super::parts::{PAGE_ROWS, section, url};
use super::{alerts, grid, not_found, sources};
use crate::base::text::count;
use crate::cluster_report::ClusterReport;
use crate::outputs::state::DaemonState;

/// The query of a list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    /// Empty for all of them.
    pub cluster: String,
    pub q: String,
    /// From 1.
    pub page: usize,
}

impl Listing {
    /// A page past the end is the last, since lists shrink while they are read.
    fn paged<T>(&self, route: &str, cluster: &str, all: &[T], show: impl Fn(&[T]) -> Markup) -> Markup {
        let pages = all.len().div_ceil(PAGE_ROWS).max(1);
        let page = self.page.clamp(1, pages);
        let link =
            |page: usize| url(route, &[("cluster", cluster), ("q", &self.q), ("page", &page.to_string())]);
        let pager = html! {
            @if pages > 1 {
                div.choices {
                    span.muted { "Page " (page) " of " (pages) }
                    @if page > 1 { a href=(link(page - 1)) { "Previous" } }
                    @if page < pages { a href=(link(page + 1)) { "Next" } }
                }
            }
        };
        html! { @if let Some(rows) = all.chunks(PAGE_ROWS).nth(page - 1) { (pager) div.card { (show(rows)) } (pager) } }
    }

    /// The error is a page too.
    fn render(
        &self,
        state: &DaemonState,
        title: &str,
        search: &str,
        body: impl Fn(&ClusterReport<'_>) -> Markup,
    ) -> Result<String, String> {
        let wanted =
            state.clusters.iter().filter(|cluster| ["", cluster.name()].contains(&self.cluster.as_str()));
        let clusters: Vec<_> = wanted.map(|cluster| cluster.report()).collect();
        if clusters.is_empty() {
            return Err(not_found(state, title, "The address names no cluster that is watched."));
        }
        let title =
            if self.cluster.is_empty() { title.to_owned() } else { format!("{title} on {}", self.cluster) };
        Ok(Page { title: &title, state: Some(state), search, content: section(&title, &clusters, body) }
            .render())
    }
}

/// `/tables`: those that match the search, the worst first.
pub fn table_list(state: &DaemonState, listing: &Listing) -> Result<String, String> {
    let search = listing.q.trim();
    listing.render(state, "Tables", search, |cluster| {
        let found = grid::Found::of(cluster, search);
        html! {
            (found.caption())
            (listing.paged("tables", cluster.view.cluster(), &found.rows, |rows| found.show(rows)))
        }
    })
}

/// `/alerts`: those of one name, or all.
pub fn alert_list(state: &DaemonState, listing: &Listing) -> Result<String, String> {
    let name = listing.q.as_str();
    listing.render(state, if name.is_empty() { "Alerts" } else { name }, "", |cluster| {
        let all = cluster.alerts.iter().map(|alert| &**alert);
        let named: Vec<_> = all.filter(|alert| ["", alert.finding.rule.name].contains(&name)).collect();
        html! {
            p.muted { (count(named.len(), "alert")) "." }
            (listing.paged("alerts", cluster.view.cluster(), &named, |rows| alerts::entries(state, rows)))
        }
    })
}

/// `/collectors`
pub fn collector_list(state: &DaemonState, listing: &Listing) -> Result<String, String> {
    listing.render(state, "Collectors", "", |cluster| {
        let view = &cluster.view;
        listing.paged("collectors", view.cluster(), &sources::polls(view), |rows| {
            sources::poll_table(view, rows)
        })
    })
}
