//! Which tables and conditions a plan for several tables is about.

use super::names::Names;
use crate::cluster_report::ClusterReport;
use crate::config::TablePattern;
use crate::diagnosis::condition::{Condition, Kind};
use crate::diagnosis::subject::Subject;
use crate::model::view::{Table, View};

pub struct Reach<'a> {
    pub report: &'a ClusterReport<'a>,
    pub pattern: Option<&'a TablePattern>,
    /// As `find_server` gives it.
    pub server: Option<&'a str>,
    pub(super) names: Names<'a>,
}

impl<'a> Reach<'a> {
    pub fn new(
        report: &'a ClusterReport<'a>,
        pattern: Option<&'a TablePattern>,
        server: Option<&'a str>,
    ) -> Self {
        Self { report, pattern, server, names: Names::of(&report.view) }
    }

    /// An empty `table` stands for the database itself.
    pub(super) fn wants(&self, database: &str, table: &str) -> bool {
        self.pattern.is_none_or(|pattern| {
            pattern.matches(database, table)
                || self
                    .report
                    .view
                    .view_of(database, table)
                    .is_some_and(|view| pattern.matches(database, view))
        })
    }

    /// Like `wants`, in a database whose replica on the named server is not right.
    pub(super) fn wants_database_of(&self, database: &str, table: &str) -> bool {
        let is_troubled_on = |server| {
            self.report.diagnosis.conditions.iter().any(|Condition { subject, .. }| {
                matches!(subject, Subject::DatabaseReplica { database: own, .. } if *own == database)
                    && is_about(subject, server)
            })
        };
        self.wants(database, table) && self.server.is_none_or(is_troubled_on)
    }

    pub fn tables(&self) -> Vec<&'a Table<'a>> {
        let is_wanted = |table: &&Table<'_>| {
            let mut names = table.replicas.iter().map(|replica| replica.local_name);
            (self.wants(table.database, table.name) || names.any(|name| self.wants(name.0, name.1)))
                && self.server.is_none_or(|server| belongs_on(self.report, table, server))
        };
        self.report.view.tables.iter().filter(is_wanted).collect()
    }

    /// `tables` are those in reach.
    pub(super) fn has(&self, condition: &Condition<'_>, tables: &[&Table<'_>]) -> bool {
        let (view, subject) = (&self.report.view, &condition.subject);
        let is_on_server = self.server.is_none_or(|server| is_about(subject, server));
        let is_named = match *subject {
            Subject::DatabaseReplica { database, .. } | Subject::LocalTable { database, table: "", .. } => {
                self.pattern.is_none_or(|pattern| pattern.database.matches(database))
            }
            _ => match subject.table_name() {
                // Such a table hides all others of its server.
                Some((database, table)) => {
                    self.wants(database, table) || condition.kind == Kind::TableNotLoaded
                }
                None => self.pattern.is_none() || self.server.is_some(),
            },
        };
        let is_own = matches!(subject, Subject::Table(_) | Subject::Replica { .. });
        is_named && is_on_server || !is_own && tables.iter().any(|table| subject.concerns(view, table))
    }
}

/// Whether the server has a replica of the table, or is found to lack one.
pub fn belongs_on(report: &ClusterReport<'_>, table: &Table<'_>, server: &str) -> bool {
    let view = &report.view;
    let mut holders =
        table.replicas.iter().map(|replica| replica.server.map_or(replica.name, |server| server.name()));
    holders.any(|holder| holder == server)
        || report
            .diagnosis
            .conditions
            .iter()
            .any(|condition| is_about(&condition.subject, server) && condition.subject.concerns(view, table))
}

fn is_about(subject: &Subject<'_>, server: &str) -> bool {
    subject.server() == Some(server)
        || matches!(subject, Subject::DatabaseReplica { name, server: None, .. }
            if name.split_once('|').is_some_and(|(_, replica)| replica == server))
}

/// Why there may be tables that no entry tells of.
pub fn unlisted(view: &View<'_>, server: Option<&str>) -> Option<String> {
    let is_listed = |name: &str| view.snapshot.replicas.remembered(name).is_some();
    let is_whole = match server {
        Some(name) => is_listed(name) || view.servers.iter().all(|server| server.name() != name),
        None => view.lists_every_table(),
    };
    let whose = server.unwrap_or("some server");
    (!is_whole).then(|| format!("The tables of {whose} could not be listed. `replwatch doctor` says why."))
}
