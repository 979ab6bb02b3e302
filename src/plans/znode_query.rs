//! How a step's query reads znodes.

use super::case::Case;
use crate::base::text::literal;
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::view::View;

/// `FROM ... WHERE ...`, with a row for each child of `path`.
pub fn children(view: &View<'_>, ensemble: &str, path: &str) -> String {
    let from = format!("FROM system.zookeeper WHERE path = {}", literal(path));
    match view.snapshot.zookeeper_name(ensemble) {
        DEFAULT_ENSEMBLE => from,
        name => format!("{from} AND zookeeperName = {}", literal(name)),
    }
}

/// Why a plan cannot check the table's znodes with a query, if it cannot.
pub fn obstacle(case: &Case<'_>) -> Option<&'static str> {
    let is_default = case.view.snapshot.zookeeper_name(case.table.ensemble) == DEFAULT_ENSEMBLE;
    let mut servers = case.table.replicas.iter().filter_map(|replica| replica.server?.info());
    if !case.is_modern() {
        Some("this version of ClickHouse is too old for the plan's checks")
    } else if is_default || servers.all(|info| info.schema.has("zookeeper", "zookeeperName")) {
        None
    } else {
        Some("this version of ClickHouse cannot show the znodes of an auxiliary ensemble")
    }
}
