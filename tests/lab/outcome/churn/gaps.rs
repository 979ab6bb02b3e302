//! Differences that no queue will mend, each in a table of its own.

use std::fs;
use std::path::PathBuf;

use xtask::Cluster;

/// A merge across a gap would close it, by destroying the rows.
const NO_MERGES: &str = "max_bytes_to_merge_at_max_space_in_pool = 1";
const ROWS: usize = 10;

/// Rows keep arriving in this table's damaged partition, from before its gap until that is found.
pub const BUSY: &str = "busy";

/// A daemon reads part znodes only after a replica was cut off, so here it is for `check --deep` to find.
pub const NO_ZNODE: &str = "no_znode";

pub struct Gap {
    pub table: &'static str,
    pub cause: &'static str,
    /// None where two replicas merely disagree, and either may be named.
    pub replica: Option<&'static str>,
    plant: fn(&Cluster, &str),
}

pub const GAPS: [Gap; 7] = [
    Gap {
        table: "short_first",
        cause: "missing_blocks",
        replica: Some("r1"),
        plant: |cluster, table| skip_fetch(cluster, 0, table),
    },
    Gap {
        table: "short_second",
        cause: "missing_blocks",
        replica: Some("r2"),
        plant: |cluster, table| skip_fetch(cluster, 1, table),
    },
    Gap {
        table: "other_content",
        cause: "different_content",
        replica: None,
        plant: |cluster, table| swap_part(cluster, table, ROWS),
    },
    Gap {
        table: "other_count",
        cause: "different_content",
        replica: None,
        plant: |cluster, table| swap_part(cluster, table, ROWS - 3),
    },
    Gap { table: "other_level", cause: "different_content", replica: Some("r2"), plant: merge_badly },
    Gap { table: NO_ZNODE, cause: "not_in_zookeeper", replica: Some("r2"), plant: delete_znode },
    Gap {
        table: BUSY,
        cause: "missing_blocks",
        replica: Some("r2"),
        plant: |cluster, table| skip_fetch(cluster, 1, table),
    },
];

/// Each table gets one part, on both replicas.
pub fn create_tables(cluster: &Cluster) {
    for Gap { table, .. } in GAPS {
        cluster.create_table(table, NO_MERGES);
        cluster.sql(0, &insert(table, "right", ROWS));
        cluster.sync(table);
    }
}

pub fn plant(cluster: &Cluster) {
    GAPS.iter().for_each(|gap| (gap.plant)(cluster, gap.table));
}

/// One part, in partition 0.
pub fn insert(table: &str, text: &str, rows: usize) -> String {
    format!("INSERT INTO d.{table} SELECT number * 2, '{text}' FROM numbers({rows})")
}

/// The other server takes an insert, and somebody deletes this one's queue entries.
fn skip_fetch(cluster: &Cluster, server: usize, table: &str) {
    let queue = format!("{}/queue", cluster.replica_path(server, table));
    cluster.sql(server, &format!("SYSTEM STOP FETCHES d.{table}"));
    cluster.sql(1 - server, &insert(table, "skipped", ROWS));
    cluster.sql(server, &format!("SYSTEM SYNC REPLICA d.{table} PULL"));
    while_detached(cluster, server, table, || {
        for entry in cluster.zk().children(&queue) {
            cluster.zk().delete(&format!("{queue}/{entry}"));
        }
    });
}

/// The second replica's part keeps its name, and gets the files of a sound part with other rows.
fn swap_part(cluster: &Cluster, table: &str, rows: usize) {
    cluster.sql(
        1,
        &format!("CREATE TABLE d.donor AS d.{table} ENGINE = MergeTree PARTITION BY a % 2 ORDER BY a"),
    );
    cluster.sql(1, &insert("donor", "wrong", rows));
    let [donor, part] = ["donor", table].map(|owner| PathBuf::from(of_only_part(cluster, owner, "path")));
    while_detached(cluster, 1, table, || {
        for file in fs::read_dir(&donor).expect("cannot list a part") {
            let name = file.expect("cannot list a part").file_name();
            fs::copy(donor.join(&name), part.join(&name)).expect("cannot copy a part's file");
        }
    });
    cluster.sql(1, "DROP TABLE d.donor SYNC");
}

/// The second replica has the same blocks at another merge level, and fewer rows in them.
fn merge_badly(cluster: &Cluster, table: &str) {
    let (part, merged) = (of_only_part(cluster, table, "name"), "0_0_0_1");
    let directory = PathBuf::from(of_only_part(cluster, table, "path"));
    let znodes = format!("{}/parts", cluster.replica_path(1, table));
    swap_part(cluster, table, ROWS - 3);
    while_detached(cluster, 1, table, || {
        fs::rename(&directory, directory.with_file_name(merged)).expect("cannot rename a part");
        let znode = format!("{znodes}/{part}");
        cluster.zk().create(&format!("{znodes}/{merged}"), &cluster.zk().get(&znode));
        cluster.zk().delete(&znode);
    });
}

fn delete_znode(cluster: &Cluster, table: &str) {
    let part = of_only_part(cluster, table, "name");
    cluster.zk().delete(&format!("{}/parts/{part}", cluster.replica_path(1, table)));
}

/// On the second replica.
fn of_only_part(cluster: &Cluster, table: &str, column: &str) -> String {
    cluster.sql(1, &format!("SELECT {column} FROM system.parts WHERE active AND table = '{table}'"))
}

fn while_detached(cluster: &Cluster, server: usize, table: &str, change: impl FnOnce()) {
    cluster.sql(server, &format!("DETACH TABLE d.{table} SYNC"));
    change();
    cluster.sql(server, &format!("ATTACH TABLE d.{table}"));
    cluster.wait_healthy(server, table);
}
