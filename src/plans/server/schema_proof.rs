//! Proves that a rebuilt server has its objects, that its views are fed, and that its replicas are its own.

use std::collections::BTreeSet;

use super::membership::Membership;
use super::removal::NAMES_PER_QUERY;
use super::vacancy::Vacancy;
use crate::base::text::literals;
use crate::model::catalog::Object;
use crate::model::definitions::Name;
use crate::plans::builder::Plan;

/// Queries that return 1 if `from` has each row, whose first value is a database.
fn all_present<const N: usize>(from: &str, columns: &str, rows: &[[&str; N]]) -> Vec<String> {
    let query = |rows: &[[&str; N]]| {
        // Without this filter, system.tables contacts external databases.
        let databases: BTreeSet<_> = rows.iter().filter_map(|row| row.first()).collect();
        let tuples: Vec<_> = rows.iter().map(|row| format!("({})", literals(row))).collect();
        format!(
            "SELECT count() = {} FROM {from} WHERE database IN ({}) AND ({columns}) IN ({})",
            rows.len(),
            literals(databases),
            tuples.join(", ")
        )
    };
    rows.chunks(NAMES_PER_QUERY).map(query).collect()
}

pub fn existence_queries(objects: &[(&Name, &Object)]) -> Vec<String> {
    let rows: Vec<_> = objects
        .iter()
        .map(|(name, object)| [name.0.as_str(), name.1.as_str(), object.engine.as_str()])
        .collect();
    all_present("system.tables", "database, name, engine", &rows)
}

pub fn add(plan: &mut Plan, vacancy: &Vacancy<'_>, objects: &[(&Name, &Object)], tables: &[&Membership<'_>]) {
    let (server, name) = (vacancy.server, vacancy.server.name());
    for query in existence_queries(objects) {
        plan.prove(&server, format!("Prove that {name} has each table, view and dictionary."), query);
    }
    let sourced = objects.iter().filter_map(|(view, _)| Some((*vacancy.template.sources.get(view)?, *view)));
    let feeds: Vec<_> =
        sourced.map(|(source, view)| [&source.0, &source.1, &view.0, &view.1].map(String::as_str)).collect();
    let fed = format!(
        "{} ARRAY JOIN dependencies_database AS view_database, dependencies_table AS view_name",
        sources_table(&feeds)
    );
    for query in all_present(&fed, "database, name, view_database, view_name", &feeds) {
        plan.prove(&server, format!("Prove that inserts on {name} reach each view."), query);
    }
    let replicas: Vec<_> = tables
        .iter()
        .map(|joined| {
            [joined.name.0.as_str(), joined.name.1.as_str(), joined.table.path, joined.replica.as_str()]
        })
        .collect();
    for query in all_present("system.replicas", "database, table, zookeeper_path, replica_name", &replicas) {
        plan.prove(&server, format!("Prove that {name} has its own replica on each table's path."), query);
    }
}

/// A filter does not pass through ARRAY JOIN on every version.
fn sources_table(feeds: &[[&str; 4]]) -> String {
    let databases: BTreeSet<_> = feeds.iter().map(|feed| feed[0]).collect();
    format!(
        "(SELECT database, name, dependencies_database, dependencies_table FROM system.tables WHERE database IN ({}))",
        literals(databases)
    )
}
