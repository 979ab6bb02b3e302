//! A MergeTree, a Replacing and a Summing table that get the same inserts, and the rows that each must end with.
//!
//! The columns are `(a UInt64, n UInt64)`, partitioned by `a % 2` and ordered by `a`. Each insert has a key of its own
//! and one that its whole partition shares, so merges fold rows, and a part that is lost, doubled or reordered shows.

use std::collections::BTreeMap;

use xtask::{Cluster, wait_for_ok};

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Plain,
    /// `n` is the version.
    Replacing,
    /// With no version, so the order of the blocks decides.
    ReplacingByOrder,
    Summing,
}

impl Engine {
    pub const USUAL: [Self; 3] = [Self::Plain, Self::Replacing, Self::Summing];

    fn suffix(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Replacing => "replacing",
            Self::ReplacingByOrder => "ordered",
            Self::Summing => "summing",
        }
    }

    /// With no `path`, the server's default applies.
    pub fn clause(self, path: Option<&str>) -> String {
        let family = match self {
            Self::Plain => "",
            Self::Replacing | Self::ReplacingByOrder => "Replacing",
            Self::Summing => "Summing",
        };
        let place = path.map(|path| format!("'{path}', '{{replica}}'"));
        let arguments: Vec<_> =
            place.into_iter().chain((self == Self::Replacing).then(|| "n".to_owned())).collect();
        format!(
            "ENGINE = Replicated{family}MergeTree({}) PARTITION BY a % 2 ORDER BY a",
            arguments.join(", ")
        )
    }

    /// What is left of `rows` once everything is merged.
    fn fold(self, rows: &[(u64, u64)]) -> Vec<(u64, u64)> {
        if self == Self::Plain {
            return rows.to_vec();
        }
        let mut folded = BTreeMap::new();
        for &(key, n) in rows {
            let value: &mut u64 = folded.entry(key).or_default();
            *value = if self == Self::Summing { *value + n } else { n };
        }
        folded.into_iter().collect()
    }
}

pub struct Table {
    pub engine: Engine,
    pub database: String,
    pub name: String,
    /// In ZooKeeper.
    pub path: String,
}

impl Table {
    /// One that exists already, with the columns above.
    pub fn existing(cluster: &Cluster, engine: Engine, database: &str, name: &str) -> Self {
        let replica = format!("FROM system.replicas WHERE database = '{database}' AND table = '{name}'");
        let path = cluster.sql(0, &format!("SELECT zookeeper_path {replica}"));
        for (index, server) in cluster.servers.iter().enumerate() {
            cluster.wait_until(index, &format!("SELECT NOT is_readonly {replica}"));
            // A replica that is stopped before its first clone ends stays marked as lost.
            let flag = format!("{path}/replicas/{}/is_lost", server.replica);
            xtask::wait_for(&format!("{flag} to be 0"), || cluster.zk().get(&flag) == "0");
        }
        Self { engine, database: database.to_owned(), name: name.to_owned(), path }
    }

    pub fn quoted(&self) -> String {
        format!("{}.`{}`", self.database, self.name)
    }
}

pub struct Engines<'a> {
    pub cluster: &'a Cluster,
    pub tables: Vec<Table>,
    /// `(a, n)`, in the order of their inserts. A test that drops rows removes them here too.
    pub rows: Vec<(u64, u64)>,
    inserts: u64,
}

impl<'a> Engines<'a> {
    /// `d.<prefix>_plain`, `_replacing` and `_summing`, on every server and empty. `settings` may be empty.
    pub fn create(cluster: &'a Cluster, prefix: &str, settings: &str) -> Self {
        Self::of(cluster, &Engine::USUAL, prefix, settings)
    }

    pub fn of(cluster: &'a Cluster, engines: &[Engine], prefix: &str, settings: &str) -> Self {
        let settings = if settings.is_empty() { String::new() } else { format!("SETTINGS {settings}") };
        let create = |&engine: &Engine| {
            let name = format!("{prefix}_{}", engine.suffix());
            let clause = engine.clause(Some(&cluster.table_path(0, &name)));
            cluster
                .sql_everywhere(&format!("CREATE TABLE d.{name} (a UInt64, n UInt64) {clause} {settings}"));
            Table::existing(cluster, engine, "d", &name)
        };
        Self::over(cluster, engines.iter().map(create).collect())
    }

    /// For empty tables that the test has made itself.
    pub fn over(cluster: &'a Cluster, tables: Vec<Table>) -> Self {
        Self { cluster, tables, rows: Vec::new(), inserts: 0 }
    }

    /// Runs a statement once for each table, for which `@` stands.
    #[track_caller]
    pub fn sql(&self, server: usize, statement: &str) {
        for table in &self.tables {
            self.cluster.sql(server, &statement.replace('@', &table.quoted()));
        }
    }

    /// Adds `parts` parts of two rows, no two alike, to partition 0 or 1 of each table.
    #[track_caller]
    pub fn insert(&mut self, server: usize, partition: u64, parts: usize) {
        for _ in 0..parts {
            self.inserts += 1;
            self.insert_rows(
                server,
                &[(partition, self.inserts), (self.inserts * 2 + partition, self.inserts)],
            );
        }
    }

    /// One insert, even if it equals an earlier one. For one key, `n` must not fall.
    #[track_caller]
    pub fn insert_rows(&mut self, server: usize, rows: &[(u64, u64)]) {
        let values: Vec<_> = rows.iter().map(|row| format!("{row:?}")).collect();
        self.sql(
            server,
            &format!("INSERT INTO @ SETTINGS insert_deduplicate = 0 VALUES {}", values.join(", ")),
        );
        self.rows.extend(rows);
    }

    /// Waits until every running server is writable and has worked off its queues.
    #[track_caller]
    pub fn sync(&self) {
        for server in self.cluster.servers.iter().filter(|server| server.is_running()) {
            for table in &self.tables {
                let statement = format!("SYSTEM SYNC REPLICA {}", table.quoted());
                wait_for_ok(&format!("{statement} on {}", server.replica), || server.try_sql(&statement));
            }
        }
    }

    /// Every running server has exactly the right rows, at this moment.
    #[track_caller]
    pub fn assert_rows(&self) {
        const CHECKSUM: &str = "SELECT count(), sum(n), sum(cityHash64(a, n)) FROM";
        for table in &self.tables {
            let rows = format!("CAST({:?}, 'Array(Tuple(UInt64, UInt64))')", table.engine.fold(&self.rows));
            let expected =
                format!("{CHECKSUM} (SELECT row.1 AS a, row.2 AS n FROM (SELECT arrayJoin({rows}) AS row))");
            let merged = if table.engine == Engine::Plain { "" } else { "FINAL" };
            for server in self.cluster.servers.iter().filter(|server| server.is_running()) {
                let found = server.sql(&format!("{CHECKSUM} {} {merged}", table.quoted()));
                assert_eq!(found, server.sql(&expected), "{} on {}", table.quoted(), server.replica);
            }
        }
    }

    /// The rows are right, and a write on each running server reaches the others.
    #[track_caller]
    pub fn assert_recovered(&mut self) {
        self.assert_rows();
        for server in 0..self.cluster.servers.len() {
            if self.cluster.servers[server].is_running() {
                self.insert(server, 1, 1);
            }
        }
        self.sync();
        self.assert_rows();
    }
}
