//! An application's inserts and queries through a Distributed table, and the routing that a drain changes.
//!
//! Servers 0 and 1 are the first shard, and 2 and 3 the second. Batch `n` is the rows `2n` and `2n + 1`, one for each.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, RwLock};
use std::thread;
use std::time::Duration;

use xtask::{Cluster, wait_for};

/// Only so that two cores can keep up.
const PACE: Duration = Duration::from_millis(250);

pub struct Traffic<'a> {
    cluster: &'a Cluster,
    /// Of its table, and of its entry in `remote_servers`.
    name: &'static str,
    /// Held during each statement, so that a change waits for those in flight, as a load balancer's drain does.
    pub routing: RwLock<Routing>,
    acknowledged: AtomicU64,
    queries: AtomicU64,
    has_ended: AtomicBool,
    pub problems: Mutex<Vec<String>>,
}

pub struct Routing {
    /// For each shard.
    preferred: [usize; 2],
    pub holds_inserts: bool,
    /// Queries need have only so many batches.
    pub vouched_for: Option<u64>,
}

impl<'a> Traffic<'a> {
    pub fn new(cluster: &'a Cluster, name: &'static str) -> Self {
        let traffic = Self {
            cluster,
            name,
            routing: RwLock::new(Routing { preferred: [0, 2], holds_inserts: false, vouched_for: None }),
            acknowledged: AtomicU64::new(0),
            queries: AtomicU64::new(0),
            has_ended: AtomicBool::new(false),
            problems: Mutex::default(),
        };
        traffic.route_around(1);
        cluster.create_table(name, "");
        cluster.sql_everywhere(&format!(
            "CREATE TABLE d.{name}_all AS d.{name} ENGINE = Distributed({name}, d, {name}, a)"
        ));
        traffic
    }

    /// The drain that the manual describes.
    pub fn route_around(&self, drained: usize) {
        let mut routing = self.routing.write().unwrap();
        routing.preferred[drained / 2] = drained ^ 1;
        let replica = |server: usize| {
            let port = self.cluster.servers[server].tcp_port;
            let priority = if routing.preferred.contains(&server) { 1 } else { 2 };
            format!(
                "<replica><host>127.0.0.1</host><port>{port}</port><priority>{priority}</priority></replica>"
            )
        };
        let shards = [0, 2].map(|first| {
            let replicas = replica(first) + &replica(first + 1);
            format!("<shard><internal_replication>true</internal_replication>{replicas}</shard>")
        });
        let (name, shards) = (self.name, shards.concat());
        for server in &self.cluster.servers {
            server.write_config(name, &format!("<remote_servers><{name}>{shards}</{name}></remote_servers>"));
            server.sql("SYSTEM RELOAD CONFIG");
        }
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(SeqCst)
    }

    pub fn keep_inserting(&self) {
        self.repeat(|routing, server| {
            if !routing.holds_inserts {
                let (name, first) = (self.name, self.acknowledged() * 2);
                let rows = format!("SELECT number, 'row' FROM numbers({first}, 2)");
                let settings = "SETTINGS distributed_foreground_insert = 1";
                self.cluster.try_sql(server, &format!("INSERT INTO d.{name}_all {settings} {rows}"))?;
                self.acknowledged.fetch_add(1, SeqCst);
            }
            Ok(())
        });
    }

    pub fn keep_querying(&self) {
        self.repeat(|routing, server| {
            let (name, due) = (self.name, routing.vouched_for.unwrap_or(self.acknowledged()) * 2);
            let query =
                format!("SELECT count() FROM d.{name}_all WHERE a < {due} SETTINGS use_hedged_requests = 0");
            let found = self.cluster.try_sql(server, &query)?;
            self.queries.fetch_add(1, SeqCst);
            if found == due.to_string() {
                Ok(())
            } else {
                Err(format!("a query found {found} rows of {due}"))
            }
        });
    }

    /// Sends it to the preferred server of each shard in turn.
    fn repeat(&self, statement: impl Fn(&Routing, usize) -> Result<(), String>) {
        for shard in [0, 1].into_iter().cycle().take_while(|_| !self.has_ended.load(SeqCst)) {
            let routing = self.routing.read().unwrap();
            let server = routing.preferred[shard];
            if let Err(problem) = statement(&routing, server) {
                self.problems
                    .lock()
                    .unwrap()
                    .push(format!("{} on server {server}: {problem:.300}", self.name));
            }
            drop(routing);
            thread::sleep(PACE);
        }
    }

    pub fn wait_for_more(&self, statements: u64) {
        let counters = [&self.acknowledged, &self.queries].map(|counter| (counter, counter.load(SeqCst)));
        wait_for("more inserts and queries", || {
            let problems = self.problems.lock().unwrap().clone();
            assert!(problems.is_empty(), "{problems:#?}");
            counters.iter().all(|(counter, before)| counter.load(SeqCst) >= before + statements)
        });
    }

    /// How many of the first `batches` the server itself has.
    pub fn held_by(&self, server: usize, batches: u64) -> u64 {
        let query = format!("SELECT count() FROM d.{} WHERE a < {}", self.name, batches * 2);
        self.cluster.sql(server, &query).parse().unwrap()
    }
}

/// Ends the traffic, in a panic too, so that its threads can be joined.
pub struct EndOnDrop<'a>(pub [&'a Traffic<'a>; 2]);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|traffic| traffic.has_ended.store(true, SeqCst));
    }
}
