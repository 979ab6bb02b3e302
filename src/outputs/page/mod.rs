//! The status page, rendered whole by the server: the script only fetches it again, so there is one renderer.
//!
//! Every list is capped and says what it leaves out. Links are relative, so a proxy may add a path prefix.

mod alerts;
mod grid;
pub mod history;
mod layout;
mod marks;
mod parts;
mod plan;
mod runbooks;
pub mod server;
mod sources;
mod table;

use maud::html;
use serde::Deserialize;

use self::layout::Page;
pub use self::runbooks::runbooks;
pub use self::table::{Fresh, table, unknown_table};
use super::state::{ClusterState, DaemonState};
use crate::cluster_report::ClusterReport;

/// Path, content type and content.
pub const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/page.css", "text/css; charset=utf-8", include_str!("page.css")),
    ("/assets/page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

/// The query of a table's page.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct TableName {
    /// May be left out if only one is watched.
    #[serde(default)]
    pub cluster: String,
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn cluster_in<'a>(&self, state: &'a DaemonState) -> Option<&'a ClusterState> {
        match state.clusters.as_slice() {
            [only] if self.cluster.is_empty() => Some(only),
            all => all.iter().find(|cluster| cluster.name() == self.cluster),
        }
    }
}

/// `/`: what is wrong now, the tables that match `search`, then what they depend on.
pub fn status(state: &DaemonState, search: &str) -> String {
    let clusters: Vec<ClusterReport<'_>> = state.clusters.iter().map(ClusterState::report).collect();
    let search = search.trim();
    let tables = parts::section("Tables", &clusters, |cluster| grid::tables(cluster, search));
    let problems = parts::section("What is wrong now", &clusters, |cluster| alerts::problems(state, cluster));
    let content = html! {
        @if search.is_empty() { (problems) (tables) } @else { (tables) (problems) }
        div.columns {
            (parts::section("Servers", &clusters, sources::servers))
            (parts::section("Ensemble", &clusters, sources::ensembles))
        }
        (parts::section("Object stores", &clusters, sources::stores))
        (parts::section("Collectors", &clusters, sources::collectors))
    };
    Page { title: "Status", state: Some(state), search, content }.render()
}
