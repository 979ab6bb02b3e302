//! Replicated tables in the database `d`, and the faults that many tests need. Tables go by their bare name.

use std::sync::atomic::Ordering;

use super::{Cluster, Version};
use crate::wait::{wait_for, wait_for_ok};

macro_rules! quick_cleanup {
    () => {
        "old_parts_lifetime = 1, cleanup_delay_period = 1, cleanup_delay_period_random_add = 0, \
         max_cleanup_delay_period = 1"
    };
}

/// Table settings: outdated parts and the log are cleaned up every second.
pub const QUICK_CLEANUP: &str = quick_cleanup!();
/// Table settings: `QUICK_CLEANUP`, and a stopped replica is lost after 10 log entries.
pub const SHORT_LOG: &str =
    concat!("min_replicated_logs_to_keep = 2, max_replicated_logs_to_keep = 10, ", quick_cleanup!());
/// Table settings: zero-copy replication on MinIO.
pub const ZERO_COPY: &str = "storage_policy = 's3', allow_remote_fs_zero_copy_replication = 1";

impl Cluster {
    /// Creates `d.<name> (a UInt64, b String)`, partitioned by `a % 2`, on every server, with comma-separated
    /// settings. Returns its ZooKeeper path in the first server's shard.
    #[track_caller]
    pub fn create_table(&self, name: &str, settings: &str) -> String {
        self.create_table_on(&(0..self.servers.len()).collect::<Vec<_>>(), name, settings)
    }

    #[track_caller]
    pub fn create_table_on(&self, servers: &[usize], name: &str, settings: &str) -> String {
        for &server in servers {
            let is_old = self.servers[server].version == Version::V18_16;
            let settings: Vec<&str> = settings
                .split(',')
                .map(str::trim)
                .filter(|setting| !setting.is_empty())
                .filter(|setting| !(is_old && setting.starts_with("max_cleanup_delay_period")))
                .collect();
            let statement = format!(
                "CREATE TABLE {} (a UInt64, b String) ENGINE = ReplicatedMergeTree({}, '{{replica}}') \
                 PARTITION BY a % 2 ORDER BY a {} {}",
                qualified(name),
                quoted('\'', &self.table_path(server, name)),
                if settings.is_empty() { "" } else { "SETTINGS" },
                settings.join(", "),
            );
            self.sql(server, &statement);
        }
        // A replica that is stopped before its first clone ends stays marked as lost.
        for &server in servers {
            self.wait_healthy(server, name);
        }
        self.table_path(servers[0], name)
    }

    /// The table's ZooKeeper path in this server's shard.
    pub fn table_path(&self, server: usize, table: &str) -> String {
        format!("/clickhouse/tables/{}/{table}", self.servers[server].shard)
    }

    pub fn replica_path(&self, server: usize, table: &str) -> String {
        format!("{}/replicas/{}", self.table_path(server, table), self.servers[server].replica)
    }

    /// The znode that holds the table's zero-copy locks on S3, under the default root.
    #[track_caller]
    pub fn lock_dir(&self, table: &str) -> String {
        let shared_id = self.zk().get(&format!("{}/table_shared_id", self.table_path(0, table)));
        format!("/clickhouse/zero_copy/zero_copy_s3/{shared_id}")
    }

    /// Adds a lock on an object that does not exist, and returns its path.
    #[track_caller]
    pub fn plant_lock(&self, table: &str, part: &str, replica: &str) -> String {
        let lock = format!("{}/{part}/data_lab_{}/{replica}", self.lock_dir(table), "z".repeat(29));
        self.zk().create(&lock, "");
        lock
    }

    /// Makes one insert, part and log entry for each row. Keys count from 1 across the whole cluster.
    #[track_caller]
    pub fn insert(&self, server: usize, table: &str, rows: usize) {
        for _ in 0..rows {
            let key = self.last_key.fetch_add(1, Ordering::Relaxed) + 1;
            self.sql(server, &format!("INSERT INTO {} VALUES ({key}, 'row {key}')", qualified(table)));
        }
    }

    #[track_caller]
    pub fn count(&self, server: usize, table: &str) -> u64 {
        self.sql(server, &format!("SELECT count() FROM {}", qualified(table))).parse().expect("a count")
    }

    /// Reads every value. Equal for equal rows, in any order and any parts; a duplicate changes it.
    #[track_caller]
    pub fn checksum(&self, server: usize, table: &str) -> String {
        self.sql(server, &format!("SELECT count(), sum(cityHash64(a, b)) FROM {}", qualified(table)))
    }

    /// Waits until every running server that has the table is writable and has worked off its queue.
    #[track_caller]
    pub fn sync(&self, table: &str) {
        let running = self.servers.iter().filter(|server| server.is_running());
        for server in
            running.filter(|server| server.sql(&format!("EXISTS TABLE {}", qualified(table))) == "1")
        {
            let statement = format!("SYSTEM SYNC REPLICA {}", qualified(table));
            wait_for_ok(&format!("{} to sync {table}", server.replica), || server.try_sql(&statement));
        }
    }

    /// Waits until the replica takes writes and is not marked as lost.
    #[track_caller]
    pub fn wait_healthy(&self, server: usize, table: &str) {
        let replica =
            format!("FROM system.replicas WHERE database = 'd' AND table = {}", quoted('\'', table));
        let writable = format!("SELECT NOT (is_readonly OR is_session_expired) {replica}");
        // Asked of the server, whose ensemble may not be the first.
        let not_lost = format!(
            "SELECT count() = 0 FROM system.zookeeper WHERE path = {} AND name = 'is_lost' AND value = '1'",
            quoted('\'', &self.replica_path(server, table)),
        );
        self.wait_until(server, &writable);
        self.wait_until(server, &not_lost);
    }

    /// Waits until the query returns 1.
    #[track_caller]
    pub fn wait_until(&self, server: usize, query: &str) {
        wait_for_ok(&format!("`{query}` to return 1 on {}", self.servers[server].replica), || {
            let answer = self.try_sql(server, query)?;
            if answer == "1" { Ok(()) } else { Err(format!("it returned `{answer}`")) }
        });
    }

    /// Stops the server, and waits until ZooKeeper shows its replica of the table as inactive. The stop is
    /// graceful, which ends the session at once; for a crash, call `kill` on the server first.
    #[track_caller]
    pub fn stop_replica(&self, server: usize, table: &str) {
        if self.servers[server].is_running() {
            self.servers[server].stop();
        }
        let is_active = format!("{}/is_active", self.replica_path(server, table));
        wait_for(&format!("{is_active} to go"), || !self.zk().exists(&is_active));
    }

    /// Stops `server` and inserts 20 rows on `writer`, and waits until ClickHouse itself marks the replica as
    /// lost. The table needs `SHORT_LOG`.
    #[track_caller]
    pub fn lose_replica(&self, server: usize, writer: usize, table: &str) {
        self.stop_replica(server, table);
        self.insert(writer, table, 20);
        let is_lost = format!("{}/is_lost", self.replica_path(server, table));
        wait_for(&format!("{is_lost} to be 1"), || self.zk().get(&is_lost) == "1");
    }
}

fn qualified(table: &str) -> String {
    format!("d.{}", quoted('`', table))
}

fn quoted(quote: char, text: &str) -> String {
    format!("{quote}{}{quote}", text.replace('\\', "\\\\").replace(quote, &format!("\\{quote}")))
}
