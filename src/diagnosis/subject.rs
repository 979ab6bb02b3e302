//! What a condition is about. The subject gives an alert its labels, and says which tables the condition bears on.

use crate::config::DEFAULT_ENSEMBLE;
use crate::model::collector::Scope;
use crate::model::locks::TableLocks;
use crate::model::recovery::{Patient, Recovery};
use crate::model::view::{Table, View};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject<'a> {
    Cluster,
    Server(&'a str),
    Ensemble(&'a str),
    Store(&'a str),
    /// A collector's target.
    Target {
        name: &'a str,
        scope: Scope,
        ensemble: Option<&'a str>,
    },
    Table(TableId<'a>),
    Replica {
        table: TableId<'a>,
        name: &'a str,
        server: Option<&'a str>,
    },
    /// Every shard of the table with this name.
    AllShards {
        database: &'a str,
        table: &'a str,
    },
    /// A table of any engine, as one server has it or lacks it. `table` is empty for a whole database.
    LocalTable {
        server: &'a str,
        database: &'a str,
        table: &'a str,
    },
    Objects {
        store: &'a str,
        database: &'a str,
        table: &'a str,
    },
    DatabaseReplica {
        database: &'a str,
        name: &'a str,
        server: Option<&'a str>,
    },
    /// `home` is the server that has its mark.
    Recovery {
        home: &'a str,
        recovery: &'a Recovery,
    },
}

/// One shard of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableId<'a> {
    pub ensemble: &'a str,
    pub path: &'a str,
    /// Empty for a table that only its locks still tell of.
    pub database: &'a str,
    pub name: &'a str,
    /// See `Table::has_namesake`.
    pub has_namesake: bool,
}

impl<'a> TableId<'a> {
    pub fn of(table: &Table<'a>) -> Self {
        let Table { ensemble, path, database, name, has_namesake, .. } = *table;
        Self { ensemble, path, database, name, has_namesake }
    }

    pub fn of_locks(view: &View<'_>, ensemble: &'a str, locks: &'a TableLocks) -> Self {
        let has_namesake = view.locks_have_namesake(ensemble, locks);
        Self { ensemble, path: &locks.path, database: &locks.database, name: &locks.table, has_namesake }
    }

    pub fn labels(self) -> [(&'static str, &'a str); 4] {
        let ensemble = ("ensemble", if self.has_namesake { self.ensemble } else { "" });
        [("database", self.database), ("table", self.name), ("zookeeper_path", self.path), ensemble]
    }
}

impl<'a> Subject<'a> {
    /// Those that it lacks are empty.
    pub fn labels(&self) -> [(&'static str, &'a str); 5] {
        self.labels_with(|table| table.has_namesake)
    }

    /// Its labels without and with a table's ensemble. An earlier alert may have either.
    pub fn possible_labels(&self) -> [[(&'static str, &'a str); 5]; 2] {
        [self.labels_with(|_| false), self.labels_with(|_| true)]
    }

    fn labels_with(&self, names_ensemble: fn(TableId<'a>) -> bool) -> [(&'static str, &'a str); 5] {
        const NONE: (&str, &str) = ("", "");
        let of_table = |id: TableId<'a>, replica: &'a str| {
            let [database, table, path, ensemble] =
                TableId { has_namesake: names_ensemble(id), ..id }.labels();
            [database, table, path, ensemble, ("replica", replica)]
        };
        match *self {
            Self::Cluster => [NONE; 5],
            Self::Server(name) => [("server", name), NONE, NONE, NONE, NONE],
            Self::Ensemble(name) => [("ensemble", name), NONE, NONE, NONE, NONE],
            Self::Store(name) => [("store", name), NONE, NONE, NONE, NONE],
            Self::Target { name, .. } => [("target", name), NONE, NONE, NONE, NONE],
            Self::Table(table) => of_table(table, ""),
            Self::Replica { table, name, .. } => of_table(table, name),
            Self::AllShards { database, table } => {
                [("database", database), ("table", table), NONE, NONE, NONE]
            }
            Self::LocalTable { server, database, table } => {
                [("server", server), ("database", database), ("table", table), NONE, NONE]
            }
            Self::Objects { store, database, table } => {
                [("store", store), ("database", database), ("table", table), NONE, NONE]
            }
            Self::DatabaseReplica { database, name, .. } => {
                [("database", database), ("replica", name), NONE, NONE, NONE]
            }
            Self::Recovery { home, recovery } => match &recovery.patient {
                Patient::Table { database, name, .. } => {
                    [("server", home), ("database", database), ("table", name), NONE, NONE]
                }
                Patient::Database(name) => [("server", home), ("database", name), NONE, NONE, NONE],
                Patient::Server(name) => [("server", home), ("target", name), NONE, NONE, NONE],
            },
        }
    }

    /// Its database and table.
    pub fn table_name(&self) -> Option<(&'a str, &'a str)> {
        match *self {
            Self::Table(table) | Self::Replica { table, .. } => Some((table.database, table.name)),
            Self::AllShards { database, table }
            | Self::LocalTable { database, table, .. }
            | Self::Objects { database, table, .. } => Some((database, table)),
            Self::Recovery { recovery, .. } => match &recovery.patient {
                Patient::Table { database, name, .. } => Some((database, name)),
                Patient::Database(_) | Patient::Server(_) => None,
            },
            _ => None,
        }
    }

    /// The server that it is, or depends on.
    pub fn server(&self) -> Option<&'a str> {
        match *self {
            Self::Server(name) | Self::Target { name, scope: Scope::Address | Scope::Server, .. } => {
                Some(name)
            }
            Self::LocalTable { server, .. } | Self::Recovery { home: server, .. } => Some(server),
            Self::Replica { server, .. } | Self::DatabaseReplica { server, .. } => server,
            _ => None,
        }
    }

    /// The ensemble that it is, or depends on.
    pub fn ensemble(&self) -> Option<&'a str> {
        match *self {
            Self::Ensemble(name) => Some(name),
            Self::Target { ensemble, .. } => ensemble,
            Self::Table(table) | Self::Replica { table, .. } => Some(table.ensemble),
            Self::DatabaseReplica { .. } => Some(DEFAULT_ENSEMBLE),
            _ => None,
        }
    }

    pub fn concerns(&self, view: &View<'_>, shard: &Table<'_>) -> bool {
        let replicas = || shard.replicas.iter();
        // A view or a Distributed table bears on the table that holds its rows.
        if let Self::AllShards { database, table } | Self::LocalTable { database, table, .. } = *self
            && replicas().any(|replica| {
                let settings = replica.server.and_then(|server| server.settings());
                let behind = settings.and_then(|settings| settings.definitions.table_behind(database, table));
                behind == Some(replica.local_name)
            })
        {
            return true;
        }
        match *self {
            Self::Cluster | Self::Target { scope: Scope::Cluster, .. } => true,
            Self::Server(name) | Self::Target { name, scope: Scope::Address | Scope::Server, .. } => {
                // A server that has never listed its tables may have any replica that no other has.
                let is_unread =
                    view.snapshot.replicas.get(name).is_some_and(|read| read.remembered().is_none());
                replicas().any(|replica| replica.server.map_or(is_unread, |server| server.name() == name))
            }
            Self::Ensemble(_) | Self::Target { scope: Scope::Ensemble | Scope::Member, .. } => {
                self.ensemble() == Some(shard.ensemble)
            }
            Self::Store(_) | Self::Target { scope: Scope::Store, .. } => {
                replicas().any(|replica| replica.settings().is_some_and(|settings| settings.remote.is_some()))
            }
            Self::Table(table) | Self::Replica { table, .. } => {
                (table.ensemble, table.path) == (shard.ensemble, shard.path)
            }
            Self::AllShards { database, table } | Self::Objects { database, table, .. } => {
                replicas().any(|replica| replica.local_name == (database, table))
            }
            Self::LocalTable { database, table, .. } => replicas().any(|replica| {
                replica.local_name.0 == database && (table.is_empty() || replica.local_name.1 == table)
            }),
            Self::DatabaseReplica { database, .. } => database == shard.database,
            Self::Recovery { recovery, .. } => recovery.patient.includes(view, shard),
        }
    }
}
