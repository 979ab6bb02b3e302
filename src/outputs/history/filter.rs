//! Which part of the record is wanted.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::time::Time;
use crate::base::text::{printable, table_name};
use crate::config::TablePattern;
use crate::record::event::{AlertChange, Change, Event};

#[derive(Clone, Default)]
pub struct Filter {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub cluster: Option<String>,
    /// Its `host:port`, or its replica's name.
    pub server: Option<String>,
    pub tables: Option<Tables>,
}

#[derive(Clone)]
pub enum Tables {
    Named { database: String, table: String },
    Matching(Box<TablePattern>),
}

impl Tables {
    /// A view's name stands for its inner table.
    fn has(&self, database: &str, table: &str, view: Option<&str>) -> bool {
        [table].into_iter().chain(view).any(|table| match self {
            Self::Named { database: wanted, table: name } => wanted == database && name == table,
            Self::Matching(pattern) => pattern.matches(database, table),
        })
    }
}

/// As the command line takes it.
impl fmt::Display for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named { database, table } => f.write_str(&table_name(database, table)),
            Self::Matching(pattern) => pattern.fmt(f),
        }
    }
}

impl Filter {
    /// `end` is `None` for what goes on.
    pub fn overlaps(&self, start: Time, end: Option<Time>) -> bool {
        self.until.is_none_or(|until| start <= until)
            && self.since.zip(end).is_none_or(|(since, end)| since <= end)
    }

    /// What concerns the daemon itself concerns every cluster.
    pub fn has_cluster(&self, cluster: Option<&str>) -> bool {
        self.cluster.as_deref().zip(cluster).is_none_or(|(wanted, cluster)| wanted == cluster)
    }

    /// Such as " of d.t on r2 in prod since 2026-01-31 14:00:00", or nothing.
    pub fn phrase(&self) -> String {
        let parts = [
            ("of", self.tables.as_ref().map(Tables::to_string)),
            ("on", self.server.clone()),
            ("in", self.cluster.clone()),
            ("since", self.since.map(|time| time.to_string())),
            ("until", self.until.map(|time| time.to_string())),
        ];
        let said =
            parts.into_iter().filter_map(|(word, value)| Some(format!(" {word} {}", printable(&value?))));
        said.collect()
    }
}

/// A filter's tables and server, with the addresses that the record shows a replica's name to stand for.
pub struct Subjects<'a> {
    tables: Option<&'a Tables>,
    server: Option<&'a str>,
    addresses: HashSet<&'a str>,
}

impl<'a> Subjects<'a> {
    pub fn new(filter: &'a Filter, events: &'a [Arc<Event>]) -> Self {
        let server = filter.server.as_deref();
        let names_it = |event: &&Arc<Event>| match &event.change {
            Change::Alert(alert) => label(alert, "replica") == server,
            Change::ReplicasChanged(change) => {
                change.replicas.iter().any(|name| Some(&*name.replica) == server)
            }
            _ => false,
        };
        let in_cluster =
            events.iter().filter(|event| server.is_some() && filter.has_cluster(event.cluster.as_deref()));
        let addresses =
            in_cluster.filter(names_it).filter_map(|event| event.server()).chain(server).collect();
        Self { tables: filter.tables.as_ref(), server, addresses }
    }

    pub fn has_alert(&self, alert: &AlertChange) -> bool {
        let servers = ["server", "target", "replica"].map(|name| label(alert, name));
        let table = label(alert, "database").zip(label(alert, "table"));
        self.has_server(servers.into_iter().chain([alert.server.as_deref()]))
            && self.tables.is_none_or(|tables| {
                table.is_some_and(|(database, table)| tables.has(database, table, alert.view.as_deref()))
            })
    }

    /// A restart concerns every table, and a reload every server too.
    pub fn has(&self, event: &Event) -> bool {
        match &event.change {
            Change::Alert(alert) => self.has_alert(alert),
            Change::ReplicasChanged(change) => {
                let names = change.replicas.iter().map(|name| Some(&*name.replica));
                let may_hold = |tables: &Tables| {
                    change.count > change.replicas.len()
                        || change
                            .replicas
                            .iter()
                            .any(|name| tables.has(&name.database, &name.table, name.view.as_deref()))
                };
                self.has_server(names.chain([event.server()])) && self.tables.is_none_or(may_hold)
            }
            _ => event.server().is_none() || self.has_server([event.server()]),
        }
    }

    fn has_server<'n>(&self, names: impl IntoIterator<Item = Option<&'n str>>) -> bool {
        self.server.is_none() || names.into_iter().flatten().any(|name| self.addresses.contains(name))
    }
}

pub fn label<'a>(alert: &'a AlertChange, name: &str) -> Option<&'a str> {
    alert.labels.get(name).map(String::as_str)
}
