//! One watched cluster: its configuration, its connections and its snapshot.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use indicatif::ProgressBar;
use tokio::sync::watch::Sender;

use super::buckets::Buckets;
use super::recalled::Recalled;
use super::server_clients::ServerClients;
use crate::base::clock::Now;
use crate::base::failure::{Cause, Failure};
use crate::base::hash::hash;
use crate::base::mutex::lock;
use crate::config::{self, DEFAULT_ENSEMBLE, TablePattern};
use crate::model::reading::Readings;
use crate::model::server::{Address, ServerInfo};
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::model::task_key;
use crate::model::topology::SharedEntries;
use crate::model::view::{Server, Table, View};
use crate::sources::clickhouse::ClickHouse;
use crate::sources::keeper::{Budget, Direct, Gateway, Meter, Route, ViaClickHouse, Znodes};

pub struct Watch {
    pub setup: Setup,
    pub snapshot: Sender<Snapshot>,
    /// Long scans report here. It is hidden unless a command runs on a terminal.
    pub progress: ProgressBar,
    /// Otherwise a scan keeps only examples of the locks that cannot alert.
    pub lists_every_lock: bool,
    /// The task keys of tables that differed a moment ago. A merge across the gap may since have hidden that.
    pub suspects: Vec<String>,
    pub recalled: Arc<Mutex<Recalled>>,
    pub(super) buckets: Buckets,
    pub cluster_entries: Mutex<SharedEntries>,
    /// The one table that a command is about. The costly reads skip the others.
    focus: OnceLock<(String, String)>,
    /// Likewise, for a command that is about several.
    focus_pattern: OnceLock<TablePattern>,
    /// Retired servers, by name, which a command does without though they are still listed.
    left_out: OnceLock<Vec<String>>,
    clients: Mutex<ServerClients>,
    ensembles: Mutex<BTreeMap<String, EnsembleAccess>>,
}

#[derive(Clone)]
struct EnsembleAccess {
    budget: Arc<Budget>,
    direct: Option<Arc<Direct>>,
}

impl Watch {
    /// `earlier` is what a watch of the same cluster knew, so that a reload forgets no dead server's tables.
    pub fn new(setup: Setup, mut earlier: Snapshot) -> Self {
        earlier.configured = setup.cluster.clickhouse.urls.iter().map(Address::from).collect();
        Self {
            setup,
            snapshot: Sender::new(earlier),
            progress: ProgressBar::hidden(),
            lists_every_lock: false,
            suspects: Vec::new(),
            recalled: Arc::default(),
            buckets: Buckets::default(),
            cluster_entries: Mutex::default(),
            focus: OnceLock::new(),
            focus_pattern: OnceLock::new(),
            left_out: OnceLock::new(),
            clients: Mutex::default(),
            ensembles: Mutex::default(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshot.borrow().clone()
    }

    pub fn view<'a>(&'a self, snapshot: &'a Snapshot) -> View<'a> {
        View::new(&self.setup, snapshot, Now::read())
    }

    pub fn focus_on(&self, table: &(String, String)) {
        self.focus.get_or_init(|| table.clone());
    }

    pub fn focus_on_matches(&self, pattern: &TablePattern) {
        self.focus_pattern.get_or_init(|| pattern.clone());
    }

    pub fn leave_out(&self, servers: &[String]) {
        self.left_out.get_or_init(|| servers.to_vec());
        self.snapshot
            .send_modify(|snapshot| snapshot.configured.retain(|address| !self.is_left_out(address)));
    }

    pub fn is_left_out(&self, address: &Address) -> bool {
        self.left_out.get().is_some_and(|servers| servers.contains(&address.name))
    }

    pub fn is_suspect(&self, table: &Table<'_>) -> bool {
        !self.suspects.is_empty() && self.suspects.contains(&task_key::of_table(table.ensemble, table.path))
    }

    pub fn has_focus(&self) -> bool {
        self.focus.get().is_some()
    }

    /// Whether a command has asked about one table or several.
    pub fn is_asked_about_tables(&self) -> bool {
        self.has_focus() || self.focus_pattern.get().is_some()
    }

    pub fn is_in_focus(&self, database: &str, table: &str) -> bool {
        self.focus.get().is_none_or(|focus| (focus.0.as_str(), focus.1.as_str()) == (database, table))
            && self.focus_pattern.get().is_none_or(|pattern| {
                // Its view's name may match.
                let is_inner = table.starts_with(".inner") && pattern.database.matches(database);
                is_inner || pattern.matches(database, table)
            })
    }

    pub fn znode_reads(&self) -> Vec<(String, u64)> {
        lock(&self.ensembles).iter().map(|(name, access)| (name.clone(), access.budget.total())).collect()
    }

    /// Closes the connections to addresses that are no longer watched.
    pub fn forget_unwatched_servers(&self) {
        let snapshot = self.snapshot.borrow();
        lock(&self.clients).forget_all_but(snapshot.addresses());
    }

    /// Access to the sources. Two polls with the same `reader` and `target` must not run at once.
    pub fn poll<'a>(&'a self, reader: &'a str, target: &'a str) -> Poll<'a> {
        Poll { watch: self, setup: &self.setup, reader, target }
    }
}

/// What one poll of one target may use.
#[derive(Clone, Copy)]
pub struct Poll<'a> {
    pub watch: &'a Watch,
    pub setup: &'a Setup,
    pub target: &'a str,
    reader: &'a str,
}

/// A server that answered its latest poll.
#[derive(Clone)]
pub struct Connection {
    pub name: String,
    pub client: ClickHouse,
    pub info: ServerInfo,
}

impl Poll<'_> {
    /// A client for any address, whether or not it answers.
    pub fn client(&self, address: &Address) -> Result<ClickHouse, Failure> {
        static INSTANCE: LazyLock<u32> = LazyLock::new(|| fastrand::u32(..));
        let key = hash((&self.setup.cluster.name, self.target, &address.name));
        let query_id = format!("replwatch-{:08x}-{}-{key:x}", *INSTANCE, self.reader);
        Ok(lock(&self.watch.clients).client(self.setup, address)?.with_query_id(query_id))
    }

    /// For a long poll whose first results should not wait for its last.
    pub fn show_early<T>(&self, readings: fn(&mut Snapshot) -> &mut Readings<T>, value: T) {
        self.watch.snapshot.send_modify(|snapshot| {
            if let Some(reading) = readings(snapshot).0.get_mut(self.target) {
                reading.revise(value);
            }
        });
    }

    /// For a target that has never been read: what an earlier daemon knew of it.
    pub fn recall<T>(&self, readings: fn(&mut Snapshot) -> &mut Readings<T>, value: T) {
        self.watch.snapshot.send_modify(|snapshot| {
            if let Some(reading) = readings(snapshot).0.get_mut(self.target) {
                reading.recall(value);
            }
        });
    }

    pub fn address(&self, server: &str) -> Result<Address, Failure> {
        let snapshot = self.watch.snapshot.borrow();
        let found = lock(&self.watch.clients).find(snapshot.addresses(), server).cloned();
        found.ok_or_else(|| Failure::new(Cause::Other, format!("{server} is no longer watched")))
    }

    /// The target, if it is up. A server that is down or hung is asked only by the `server` collector.
    pub fn server(&self) -> Result<Connection, Failure> {
        self.server_named(self.target)
    }

    pub fn server_named(&self, name: &str) -> Result<Connection, Failure> {
        let info = {
            let snapshot = self.watch.snapshot.borrow();
            let unanswered = || Failure::new(Cause::Timeout, "the server has not answered yet");
            let failure = || snapshot.server.failure(name).cloned().unwrap_or_else(unanswered);
            snapshot.server.current(name).cloned().ok_or_else(failure)?
        };
        Ok(Connection { name: name.to_owned(), client: self.client(&self.address(name)?)?, info })
    }

    /// Every server that is up, and never none.
    pub fn servers(&self) -> Result<Vec<Connection>, Failure> {
        let up: Vec<_> =
            self.watch.snapshot.borrow().servers().filter_map(|server| self.connect(server)).collect();
        if up.is_empty() { Err(Failure::new(Cause::Unreachable, "no server answers")) } else { Ok(up) }
    }

    /// Like `server_named`, for a caller that holds the snapshot.
    fn connect(&self, server: Server<'_>) -> Option<Connection> {
        let info = server.info()?.clone();
        Some(Connection { name: server.name().to_owned(), client: self.client(server.address).ok()?, info })
    }

    /// Reads of an ensemble that wait for urgent ones.
    pub fn znodes(&self, ensemble: &str) -> Znodes {
        self.znodes_with(ensemble, false)
    }

    /// All other reads of the ensemble wait until this is dropped.
    pub fn urgent_znodes(&self, ensemble: &str) -> Znodes {
        self.znodes_with(ensemble, true)
    }

    pub fn meter(&self, ensemble: &str) -> Meter {
        Meter::new(self.access(ensemble).budget, false)
    }

    fn access(&self, ensemble: &str) -> EnsembleAccess {
        let direct = |config: &config::Ensemble| Arc::new(Direct::new(config.clone(), self.setup.timeout));
        let new = || EnsembleAccess {
            budget: Arc::new(Budget::new(self.setup.cluster.zookeeper.max_reads_per_second)),
            direct: self.setup.ensemble(ensemble).map(direct),
        };
        lock(&self.watch.ensembles).entry(ensemble.to_owned()).or_insert_with(new).clone()
    }

    fn znodes_with(&self, ensemble: &str, urgent: bool) -> Znodes {
        let EnsembleAccess { budget, direct } = self.access(ensemble);
        let snapshot = self.watch.snapshot.borrow();
        // When servers mean different ensembles by one name, nobody knows which one `hosts` is.
        let route = match direct.filter(|_| !snapshot.is_split(ensemble)) {
            Some(direct) => Route::Direct(direct),
            None => Route::ViaClickHouse(self.through_servers(&snapshot, ensemble)),
        };
        Znodes { route, meter: Meter::new(budget, urgent) }
    }

    /// A server without a session is left alone: its `system.zookeeper` would retry for a minute.
    fn through_servers(&self, snapshot: &Snapshot, ensemble: &str) -> ViaClickHouse {
        let name = snapshot.zookeeper_name(ensemble);
        let with_session = snapshot.servers().filter(|server| server.session(ensemble) == Some(true));
        let connections = with_session.filter_map(|server| self.connect(server));
        let gateways = connections.filter_map(|server| server.gateway(name)).collect();
        ViaClickHouse::new(gateways, (name != DEFAULT_ENSEMBLE).then(|| name.to_owned()))
    }
}

impl Connection {
    /// For an audit, to which a hidden table's locks and objects would look ownerless.
    pub fn require_every_table(&self) -> Result<(), Failure> {
        let sees_all = self.info.hidden_scopes.is_empty();
        if sees_all { Ok(()) } else { Err(Failure::new(Cause::MissingGrant, "its tables are hidden")) }
    }

    /// `None` if this server cannot show that ensemble's znodes.
    pub fn gateway(self, zookeeper_name: &str) -> Option<Gateway> {
        let schema = &self.info.schema;
        // No column tells whether `path IN` works, but every server with `system.errors` takes it.
        let takes_path_lists = schema.has_table("errors");
        let reaches = zookeeper_name == DEFAULT_ENSEMBLE || schema.has("zookeeper", "zookeeperName");
        reaches.then_some(Gateway { name: self.name, client: self.client, takes_path_lists })
    }
}
