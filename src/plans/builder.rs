//! A plan under construction, and the steps that several families use.

use super::case::Case;
use super::explanation::PartElsewhere;
use super::step::{Action, Step};
use super::znode_change::{ZnodeChange, ZnodeOp};
use crate::base::text::{identifier, literal, some_of};
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::view::{Replica, Server, View};

#[derive(Default)]
pub struct Plan {
    /// What the evidence adds to the conditions.
    pub remarks: Vec<String>,
    pub source_replica: Option<String>,
    pub parts_only_elsewhere: Vec<PartElsewhere>,
    pub steps: Vec<Step>,
    removals: Vec<Step>,
}

/// Where a statement runs.
pub trait Node {
    /// The server's URL, as configured.
    fn node(&self) -> &str;
}

impl Node for Replica<'_> {
    fn node(&self) -> &str {
        node(self)
    }
}

impl Node for Server<'_> {
    fn node(&self) -> &str {
        &self.address.shown
    }
}

impl<T: Node> Node for &T {
    fn node(&self) -> &str {
        T::node(self)
    }
}

pub fn node<'a>(replica: &Replica<'a>) -> &'a str {
    replica.server.map_or("an unknown server", |server| server.address.shown.as_str())
}

/// The table as SQL names it on this replica's server.
pub fn table(replica: &Replica<'_>) -> String {
    format!("{}.{}", identifier(replica.local_name.0), identifier(replica.local_name.1))
}

/// Picks the table's rows from a system table.
pub fn of_table(replica: &Replica<'_>) -> String {
    format!("database = {} AND table = {}", literal(replica.local_name.0), literal(replica.local_name.1))
}

/// `ALTER TABLE`, which returns once this replica has taken it. In a Replicated database it goes through the DDL log,
/// reaches every server, and would else wait for one that is down. FREEZE and what moves partitions do not need this.
pub fn alter(replica: &Replica<'_>, clause: &str) -> String {
    let settings = replica.server.and_then(|server| server.settings());
    let is_local = settings.is_some_and(|settings| !settings.definitions.is_replicated(replica.local_name.0));
    let no_waiting = if is_local { "" } else { " SETTINGS distributed_ddl_task_timeout = 0" };
    format!("ALTER TABLE {} {clause}{no_waiting}", table(replica))
}

pub fn names(replicas: &[&Replica<'_>]) -> String {
    list(replicas.iter().map(|replica| replica.name))
}

/// The first few, for a sentence.
pub fn list(items: impl IntoIterator<Item: Into<String>>) -> String {
    some_of(items, 20)
}

impl Plan {
    pub fn say(&mut self, line: impl Into<String>) {
        self.remarks.push(line.into());
    }

    fn add(&mut self, description: impl Into<String>, action: Action) -> &mut Step {
        let index = self.steps.len();
        self.steps.push(Step::new(description, action));
        &mut self.steps[index]
    }

    pub fn advise(&mut self, description: impl Into<String>) -> &mut Step {
        self.add(description, Action::Manual)
    }

    /// Unless the statement does no harm when it is repeated, give the step a `done_if`.
    pub fn run(&mut self, on: &impl Node, description: impl Into<String>, sql: String) -> &mut Step {
        self.add(description, Action::Sql { node: on.node().to_owned(), sql, done_if: None })
    }

    pub fn wait(&mut self, on: &impl Node, description: impl Into<String>, query: String) -> &mut Step {
        self.add(description, Action::Wait { node: on.node().to_owned(), query })
    }

    pub fn require(&mut self, on: &impl Node, description: impl Into<String>, query: String) -> &mut Step {
        self.add(description, Action::Require { node: on.node().to_owned(), query })
    }

    pub fn prove(&mut self, on: &impl Node, description: impl Into<String>, query: String) -> &mut Step {
        self.add(description, Action::Prove { node: on.node().to_owned(), query })
    }

    /// Notes how to remove a copy or a leftover. `offer_clean_up` makes one offer of all that were noted.
    pub fn clean_up_later(
        &mut self,
        on: &impl Node,
        description: impl Into<String>,
        sql: String,
    ) -> &mut Step {
        let (action, index) =
            (Action::Sql { node: on.node().to_owned(), sql, done_if: None }, self.removals.len());
        self.removals.push(Step { destructive: true, ..Step::new(description, action) });
        &mut self.removals[index]
    }

    /// The removals that are noted after this are safe only if the query returns 1.
    pub fn require_before_clean_up(&mut self, on: &impl Node, description: impl Into<String>, query: String) {
        self.removals.push(Step::new(description, Action::Require { node: on.node().to_owned(), query }));
    }

    /// It follows the last proof.
    pub fn offer_clean_up(&mut self) {
        let then = std::mem::take(&mut self.removals);
        if !then.is_empty() {
            self.add(
                "The rows are proven. Remove the plan's copies and leftovers.",
                Action::CleanUp { then },
            );
        }
    }

    /// In place of `offer_clean_up`, where the copies may hold rows that the table does not.
    pub fn keep_copies(&mut self) {
        if !std::mem::take(&mut self.removals).is_empty() {
            self.advise("Keep the plan's copies, and the parts in detached/: they may hold rows that the table lacks.");
        }
    }

    /// Asks a person `decision`. The steps that `then` adds are taken only after a yes.
    pub fn confirm(&mut self, decision: impl Into<String>, then: impl FnOnce(&mut Self)) -> &mut Step {
        let first = self.steps.len();
        then(self);
        let then = self.steps.split_off(first);
        self.add(decision, Action::Confirm { needs_id: true, then })
    }

    /// Adds `steps` as they are if they give up no row, and else behind a decision that first says what is `lost`.
    pub fn confirm_any_loss(&mut self, lost: Option<String>, decision: &str, steps: impl FnOnce(&mut Self)) {
        match lost {
            Some(lost) => self.confirm(decision, steps).destructive(lost),
            None => steps(self),
        }
    }

    pub fn znode(
        &mut self,
        case: &Case<'_>,
        description: impl Into<String>,
        op: ZnodeOp,
        path: String,
    ) -> &mut Step {
        self.znode_in(case.view, case.table.ensemble, description, op, path)
    }

    /// `name` is the ensemble's.
    pub fn znode_in(
        &mut self,
        view: &View<'_>,
        name: &str,
        description: impl Into<String>,
        op: ZnodeOp,
        path: String,
    ) -> &mut Step {
        let zookeeper = &view.setup.cluster.zookeeper;

        // When servers mean different ensembles by one name, nobody knows which one is configured.
        let ensemble = zookeeper.named(name).filter(|_| !view.snapshot.is_split(name));
        let mut description = description.into();
        if name != DEFAULT_ENSEMBLE {
            description += &format!(" The znode is in the ensemble {name}.");
        }
        if ensemble.is_some_and(|ensemble| ensemble.digest.is_some() || ensemble.tls.is_some()) {
            description += " Give the client the ensemble's credentials and TLS options.";
        }
        let chroot = ensemble.and_then(|ensemble| ensemble.chroot.clone());
        let member = ensemble.and_then(|ensemble| ensemble.hosts.first().cloned());
        let znode = ZnodeChange { op, path, ensemble: name.to_owned(), chroot, member };
        self.add(description, Action::Znode { znode })
    }

    pub fn wait_writable(&mut self, replica: &Replica<'_>) -> &mut Step {
        self.wait(replica, format!("Wait until {} takes writes.", replica.name), is_writable_sql(replica))
    }

    pub fn require_writable(&mut self, replica: &Replica<'_>) {
        self.require(
            replica,
            format!("Check that {} still takes writes.", replica.name),
            is_writable_sql(replica),
        );
    }

    pub fn sync(&mut self, replica: &Replica<'_>) {
        let description =
            format!("Wait until {} has worked off its queue. Repeat this if it times out.", replica.name);
        self.run(replica, description, format!("SYSTEM SYNC REPLICA {}", table(replica)));
    }

    /// Once a replica is dropped, its peers put an empty part in place of each that they still wait for from it.
    pub fn require_nothing_to_fetch(&mut self, peer: &Replica<'_>) {
        let query = format!(
            "SELECT count() FROM system.replicas WHERE {} AND NOT is_readonly AND inserts_in_queue = 0 \
             AND (log_pointer > log_max_index OR log_max_index = 0)",
            of_table(peer)
        );
        self.require(
            peer,
            format!("Check that {} has read the log and waits for no part.", peer.name),
            query,
        );
    }

    pub fn drop_replica(&mut self, replica: &Replica<'_>, peer: &Replica<'_>) -> &mut Step {
        let description = format!("Remove the znodes of {}. Run this on {}.", replica.name, peer.name);
        self.run(peer, description, drop_replica_sql(replica, peer))
    }
}

fn is_writable_sql(replica: &Replica<'_>) -> String {
    format!("SELECT count() FROM system.replicas WHERE {} AND NOT is_readonly", of_table(replica))
}

pub fn drop_replica_sql(replica: &Replica<'_>, peer: &Replica<'_>) -> String {
    format!("SYSTEM DROP REPLICA {} FROM TABLE {}", literal(replica.name), table(peer))
}
