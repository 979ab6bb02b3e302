//! `ok-to-drop`, and each place in which rows can hide.

use serde_json::json;
use xtask::{Cluster, Operator, Reading};

use super::{opens, shut};

pub fn nothing_may_exist_only_here(cluster: &Cluster, operator: &Operator) {
    let here = |statement: &str| cluster.sql(1, statement);
    here("CREATE TABLE d.empty (a UInt64) ENGINE = MergeTree ORDER BY a");
    here(
        "CREATE TABLE d.idle (a UInt64, b String) ENGINE = Buffer(d, t, 1, 900, 900, 900, 900, 9000000, 9000000)",
    );
    here("CREATE VIEW d.seen AS SELECT * FROM d.t");
    here("CREATE TABLE d.gone ENGINE = MergeTree ORDER BY a AS SELECT 1 AS a");
    here("DROP TABLE d.gone");
    here("ALTER TABLE d.t DETACH PARTITION 0 SETTINGS alter_sync = 2");
    opens(operator, &["ok-to-drop", "r2"]);

    let engines = [
        ("notes", "MergeTree ORDER BY a"),
        ("memory", "Memory"),
        ("log", "TinyLog"),
        ("set", "Set"),
        ("shelved", "MergeTree ORDER BY a"),
        ("parted", "MergeTree ORDER BY a"),
    ];
    for (table, engine) in engines {
        here(&format!("CREATE TABLE d.{table} ENGINE = {engine} AS SELECT 1 AS a"));
    }
    here("DETACH TABLE d.shelved");
    here("ALTER TABLE d.parted DETACH PARTITION tuple()");
    here("CREATE TABLE d.buffer AS d.idle");
    here("INSERT INTO d.buffer VALUES (1, '')");
    here("CREATE TABLE d.sender (a UInt64) ENGINE = Distributed(lab, d, t)");
    here("SYSTEM STOP DISTRIBUTED SENDS d.sender");
    here(
        "INSERT INTO d.sender SETTINGS prefer_localhost_replica = 0, distributed_foreground_insert = 0 VALUES (1)",
    );
    here(
        "INSERT INTO d.empty SETTINGS async_insert = 1, wait_for_async_insert = 0, \
         async_insert_use_adaptive_busy_timeout = 0, async_insert_busy_timeout_ms = 900000 VALUES (1)",
    );
    // What is not watched is lost all the same.
    let mut narrow = Operator::new(crate::binary(), cluster, Reading::Direct);
    narrow.cluster_config()["tables"] = json!({"include": ["d.t"]});
    let mut expected = ["notes", "memory", "log", "set"].map(|table| ("not_replicated", table)).to_vec();
    shut(operator, &["ok-to-stop", "r2"], 2, &expected);
    expected.extend([("detached_table", "shelved"), ("detached_parts", "parted")]);
    expected.extend(["buffer", "sender", ""].map(|table| ("unsent", table)));
    shut(&narrow, &["ok-to-drop", "r2", "--patience", "0s"], 2, &expected);
    opens(&narrow, &["ok-to-stop", "r2"]);
    opens(operator, &["ok-to-drop", "r1"]);
}
