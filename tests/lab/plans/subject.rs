//! A table that remembers which rows it must have, and the faults that several tests give it.

use std::ops::Range;

use serde_json::Value;
use xtask::{Cluster, Operator, SHORT_LOG, carry_out, wait_for};

use super::NO_MERGES;

pub const EVEN: u64 = 0;
pub const ODD: u64 = 1;

pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
    /// As SQL and `explain` take it.
    pub quoted: String,
    pub path: String,
    /// The keys of the rows that every replica must end up with.
    pub keys: Vec<u64>,
    servers: Range<usize>,
    inserts: u64,
}

impl<'a> Subject<'a> {
    /// On every server, with one row in each of its two partitions.
    pub fn new(cluster: &'a Cluster, name: &str, settings: &str) -> Self {
        Self::on(cluster, 0..cluster.servers.len(), name, settings)
    }

    pub fn on(cluster: &'a Cluster, servers: Range<usize>, name: &str, settings: &str) -> Self {
        let path = cluster.create_table_on(&servers.clone().collect::<Vec<_>>(), name, settings);
        let quoted = format!("d.`{}`", name.replace('`', "\\`"));
        let mut table =
            Self { cluster, name: name.to_owned(), quoted, path, keys: Vec::new(), servers, inserts: 0 };
        table.insert(0, EVEN, 1);
        table.insert(0, ODD, 1);
        cluster.sync(name);
        table
    }

    /// Runs a statement in which `@` stands for the table.
    #[track_caller]
    pub fn sql(&self, server: usize, statement: &str) -> String {
        self.cluster.sql(server, &statement.replace('@', &self.quoted))
    }

    /// One part and one log entry for each row.
    pub fn insert(&mut self, server: usize, partition: u64, rows: usize) {
        for _ in 0..rows {
            self.inserts += 1;
            let key = self.inserts * 2 + partition;
            self.sql(server, &format!("INSERT INTO @ VALUES ({key}, 'row {key}')"));
            self.keys.push(key);
        }
    }

    pub fn znode(&self, server: usize, leaf: &str) -> String {
        format!("{}/{leaf}", self.cluster.replica_path(server, &self.name))
    }

    pub fn detach(&self, server: usize) {
        self.sql(server, "DETACH TABLE @ SYNC");
        let is_active = self.znode(server, "is_active");
        wait_for(&format!("{is_active} to go"), || !self.cluster.zk().exists(&is_active));
    }

    pub fn attach(&self, server: usize) {
        self.sql(server, "ATTACH TABLE @");
    }

    /// Waits until ClickHouse itself marks the replica.
    pub fn wait_lost(&self, server: usize) {
        let flag = self.znode(server, "is_lost");
        wait_for(&format!("{flag} to be 1"), || self.cluster.zk().get(&flag) == "1");
    }

    /// Once the other replicas, all detached, are lost, marks `last` too and starts them all.
    pub fn lose_all(&self, last: usize) {
        self.servers.clone().filter(|&server| server != last).for_each(|server| self.wait_lost(server));
        self.detach(last);
        self.cluster.zk().set(&self.znode(last, "is_lost"), "1");
        self.servers.clone().for_each(|server| self.attach(server));
    }

    /// All are lost. Only r1 has 20 rows, and only r2 has 15, most of which the log no longer tells r1 of.
    pub fn lost_with_rows_on_both_sides(cluster: &'a Cluster, name: &str) -> Self {
        let mut table = Self::new(cluster, name, &format!("{SHORT_LOG}, {NO_MERGES}"));
        for server in table.servers.clone().skip(1) {
            table.sql(server, "SYSTEM STOP FETCHES @");
        }
        table.insert(0, ODD, 20);
        table.servers.clone().filter(|&server| server != 1).for_each(|server| table.detach(server));
        table.insert(1, EVEN, 15);
        table.lose_all(1);
        table
    }

    /// Waits until the server shows something of this table in a system table.
    #[track_caller]
    pub fn wait_shown(&self, server: usize, system_table: &str, condition: &str) {
        let name = self.name.replace('\'', "\\'");
        let query =
            format!("SELECT count() > 0 FROM system.{system_table} WHERE table = '{name}' AND {condition}");
        self.cluster.wait_until(server, &query);
    }

    /// The one shard's explanation. It is asked for once, as an operator would, so the fault must be there by now.
    #[track_caller]
    pub fn explained(&self, operator: &Operator, is_expected: impl Fn(&Value) -> bool) -> Value {
        let shard = operator.explain(&self.quoted)["shards"][0].take();
        assert!(is_expected(&shard), "not the expected explanation of {}: {shard:#}", self.name);
        shard
    }

    /// Carries out the plan, and checks that every replica is well and has exactly the right rows.
    #[track_caller]
    pub fn repair(&mut self, operator: &Operator, is_expected: impl Fn(&Value) -> bool) -> Value {
        let plan = self.explained(operator, is_expected);
        carry_out(self.cluster, &plan);
        self.assert_recovered(&format!("{plan:#}"));
        plan
    }

    /// As `repair`, for a plan that must trust this replica.
    #[track_caller]
    pub fn repair_from(&mut self, operator: &Operator, source: &str) -> Value {
        let plan = self.repair(operator, |shard| shard["source_replica"].is_string());
        assert_eq!(plan["source_replica"], source, "{plan:#}");
        plan
    }

    /// A write on each replica shows that they all replicate again.
    #[track_caller]
    pub fn assert_recovered(&mut self, context: &str) {
        for server in self.servers.clone() {
            self.cluster.wait_healthy(server, &self.name);
            self.insert(server, ODD, 1);
        }
        self.cluster.sync(&self.name);
        for server in self.servers.clone() {
            self.assert_rows(server, context);
        }
    }

    #[track_caller]
    pub fn assert_rows(&self, server: usize, context: &str) {
        let rows =
            format!("SELECT toUInt64(arrayJoin({:?})) AS a, concat('row ', toString(a)) AS b", self.keys);
        let expected =
            self.cluster.sql(server, &format!("SELECT count(), sum(cityHash64(a, b)) FROM ({rows})"));
        assert_eq!(
            self.cluster.checksum(server, &self.name),
            expected,
            "{} on server {server}: {context}",
            self.name
        );
    }
}
