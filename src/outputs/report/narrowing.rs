//! Narrows a report to some tables. What they depend on stays, and so does all that could not be seen.

use std::collections::HashSet;

use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::{Condition, Kind};
use crate::diagnosis::subject::Subject;
use crate::model::view::{Table, TableKey, View};
use crate::outputs::overview::Overview;

/// Drops the conditions that bear on no table whose database and name it `wants`, and gives the overview of the rest.
pub fn narrow(report: &mut ClusterReport<'_>, wants: &dyn Fn(&str, &str) -> bool) -> Overview {
    let view = &report.view;
    let wants = |database: &str, table: &str| {
        wants(database, table) || view.view_of(database, table).is_some_and(|name| wants(database, name))
    };
    let is_wanted = |table: &&Table<'_>| {
        table.replicas.iter().any(|replica| wants(replica.local_name.0, replica.local_name.1))
    };
    let tables: Vec<&Table<'_>> = view.tables.iter().filter(is_wanted).collect();
    let matched = Matched::of(view, &tables);
    report.diagnosis.conditions.retain(|condition| {
        condition.subject.table_name().is_some_and(|(database, table)| wants(database, table))
            || matched.depends_on(condition)
    });
    Overview::within(report, &tables, &wants)
}

/// Indexed, since there may be as many conditions as tables.
struct Matched<'a> {
    view: &'a View<'a>,
    tables: &'a [&'a Table<'a>],
    keys: HashSet<TableKey<'a>>,
    /// As any server has them.
    names: HashSet<(&'a str, &'a str)>,
    databases: HashSet<&'a str>,
    /// A server that could not be read may hold tables that match.
    may_be_more: bool,
}

impl<'a> Matched<'a> {
    fn of(view: &'a View<'a>, tables: &'a [&'a Table<'a>]) -> Self {
        let replicas = tables.iter().flat_map(|table| &table.replicas);
        let names: HashSet<_> = replicas.map(|replica| replica.local_name).collect();
        let databases = names.iter().map(|(database, _)| *database).collect();
        let keys = tables.iter().map(|table| table.key()).collect();
        Self { view, tables, keys, names, databases, may_be_more: !view.lists_every_table() }
    }

    fn depends_on(&self, condition: &Condition<'_>) -> bool {
        let concerns_any =
            |subject: Subject<'_>| self.tables.iter().any(|table| subject.concerns(self.view, table));
        match condition.subject {
            // A table that failed to load hides all the others of its server.
            _ if matches!(condition.kind, Kind::Blind | Kind::TableNotLoaded) => true,
            Subject::Cluster => true,
            Subject::Table(id) | Subject::Replica { table: id, .. } => {
                self.keys.contains(&(id.ensemble, id.path))
            }
            Subject::DatabaseReplica { database, .. } | Subject::LocalTable { database, table: "", .. } => {
                self.databases.contains(database)
            }
            Subject::AllShards { database, table }
            | Subject::LocalTable { database, table, .. }
            | Subject::Objects { database, table, .. } => self.holds_the_rows_of(database, table),
            Subject::Server(_) | Subject::Ensemble(_) => self.may_be_more || concerns_any(condition.subject),
            Subject::Store(_) | Subject::Target { .. } | Subject::Recovery { .. } => {
                concerns_any(condition.subject)
            }
        }
    }

    /// A view or a Distributed table bears on the table behind it.
    fn holds_the_rows_of(&self, database: &str, table: &str) -> bool {
        let settings = self.view.servers.iter().filter_map(|server| server.settings());
        let mut behind = settings.filter_map(|settings| settings.definitions.table_behind(database, table));
        self.names.contains(&(database, table)) || behind.any(|name| self.names.contains(&name))
    }
}
