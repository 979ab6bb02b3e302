//! `ok-to-stop` and `wait`, beside peers that are not what they seem.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use serde_json::json;
use xtask::{Cluster, Operator, Reading, Version, wait_for};

use super::{opens, shut};

pub fn peers_must_hold_everything(cluster: &Cluster, operator: &Operator) {
    let answer = opens(operator, &["ok-to-stop", "r1"]);
    assert_eq!(answer["downtime"]["log_entries"], 1000, "{answer}");
    shut(operator, &["ok-to-stop", "r1", "r2"], 2, &[("last_replica", "t")]);
    let wrong = operator.run(&["ok-to-stop", "r9"]);
    assert!(wrong.code == 3 && wrong.stderr.contains("(r1)"), "{wrong}");

    cluster.sql(1, "SYSTEM STOP PULLING REPLICATION LOG d.t");
    cluster.insert(0, "t", 3);
    for gate in ["ok-to-stop", "ok-to-drop"] {
        shut(operator, &[gate, "r1", "--patience", "0s"], 2, &[("behind", "t")]);
    }
    opens(operator, &["ok-to-stop", &cluster.servers[1].label()]);
    assert_eq!(operator.run(&["wait", "r2", "--deadline", "1s"]).code, 2);
    cluster.sql(1, "SYSTEM START PULLING REPLICATION LOG d.t");
    opens(operator, &["wait"]);
    assert_eq!(cluster.count(1, "t"), cluster.count(0, "t"));

    let flag = format!("{}/is_lost", cluster.replica_path(1, "t"));
    cluster.zk().set(&flag, "1");
    shut(operator, &["ok-to-stop", "r1"], 2, &[("no_writable_peer", "t")]);
    cluster.zk().set(&flag, "0");

    let mut half_blind = Operator::new(crate::binary(), cluster, Reading::Direct);
    half_blind.cluster_config()["clickhouse"]["urls"] = json!([cluster.servers[0].url()]);
    // As the only watched server on its host, it would take the ensemble's one member with it.
    shut(&half_blind, &["ok-to-stop", "r1"], 2, &[("unseen", "t"), ("ensemble_quorum", "")]);
    shut(&half_blind, &["ok-to-stop", "r1", "--host-stays-up"], 3, &[("unseen", "t")]);
}

/// Ends the inserts even if an assertion fails.
struct Raised<'a>(&'a AtomicBool);

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "slow tier"]
fn gates_follow_a_restart_under_inserts_and_the_ensembles_quorum() {
    let builder =
        Cluster::builder(&[Version::V25_8; 3]).shards(&[1, 1, 2]).replica_names(&["r1", "r2", "r1"]);
    let cluster = builder.zookeeper_members(3).start();
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let [first, _, other_shard] = [0, 1, 2].map(|server| cluster.servers[server].label());
    cluster.create_table("t", "");
    cluster.sql_everywhere("CREATE DATABASE r ENGINE = Replicated('/clickhouse/r', '{shard}', '{replica}')");
    opens(&operator, &["wait"]);
    let ambiguous = operator.run(&["ok-to-stop", "r1"]);
    assert!(ambiguous.code == 3 && ambiguous.stderr.contains(&other_shard), "{ambiguous}");
    shut(&operator, &["ok-to-stop", &other_shard], 2, &[("last_replica", "t")]);

    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _at_the_end = Raised(&is_over);
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                cluster.insert(1, "t", 1);
            }
        });
        wait_for("inserts", || cluster.count(1, "t") > 5);
        let answer = opens(&operator, &["ok-to-stop", "r2", "--patience", "100s"]);
        assert!(answer["downtime"]["seconds"].is_u64(), "{answer}");

        cluster.stop_replica(0, "t");
        let ambiguous = operator.run(&["wait", "r1"]);
        assert!(ambiguous.code == 3 && ambiguous.stderr.contains("host:port"), "{ambiguous}");
        shut(
            &operator,
            &["ok-to-stop", "r2", "--patience", "0s"],
            2,
            &[("no_writable_peer", "t"), ("database", "")],
        );
        shut(&operator, &["ok-to-drop", &first], 3, &[("unseen", "")]);
        cluster.sql(1, "CREATE TABLE r.late (a UInt8) ENGINE = ReplicatedMergeTree ORDER BY a SETTINGS distributed_ddl_task_timeout = 0");
        let written = cluster.count(1, "t");
        let waiting = scope.spawn(|| opens(&operator, &["wait", &first]));
        cluster.restart(0);
        waiting.join().unwrap();
        assert!(cluster.count(0, "t") >= written);
        assert_eq!(cluster.sql(0, "EXISTS TABLE r.late"), "1");
    });

    let members = &cluster.ensemble.members;
    let [one, two] = [0, 1].map(|member| members[member].address());
    opens(&operator, &["ok-to-stop", &one]);
    shut(&operator, &["ok-to-stop", &one, &two], 2, &[("ensemble_quorum", "")]);
    members[1].kill();
    shut(&operator, &["ok-to-stop", &one], 2, &[("ensemble_quorum", "")]);
    assert_eq!(operator.run(&["wait", &two, "--deadline", "1s"]).code, 2);
}
