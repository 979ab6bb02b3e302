//! A bundle gives the cluster's answers once the cluster is gone, and holds nothing that was planted there.

use std::fs;
use std::process::Command;
use std::thread;

use serde_json::{Value, json};
use xtask::Version::V25_8;
use xtask::{Cluster, MONITOR_PASSWORD, Operator, Outcome, Reading, SHORT_LOG, wait_for};

/// In every secret and every row value.
const PLANTED: &str = "planted";
const QUESTIONS: [&[&str]; 7] = [
    &["check"],
    &["explain"],
    &["explain", "d.lost"],
    &["explain", "d.fine"],
    &["explain", "d.lacking"],
    &["explain", "d.m*"],
    &["explain", "--server", "r2"],
];

fn cluster_with_planted_values() -> Cluster {
    let macros = "<macros><kafka_password>planted-macro</kafka_password></macros>";
    let cluster = Cluster::builder(&[V25_8; 2]).digest("lab:planted-digest").xml(macros).start();
    let with_password = cluster.servers[0].url().replace("://", "://user:planted-url@");
    cluster.create_table("mutated", "");
    for statement in [
        "CREATE TABLE d.fine (a UInt64, b String DEFAULT 'planted-default' COMMENT 'planted-comment') \
         ENGINE = ReplicatedMergeTree('/fine', '{replica}') PARTITION BY b ORDER BY a",
        "CREATE TABLE d.picky (b String, CONSTRAINT c CHECK b = '') ENGINE = Null",
        "CREATE VIEW d.chosen AS SELECT a FROM d.fine WHERE b = 'planted-filter'",
        "CREATE DICTIONARY d.names (a UInt64, b String) PRIMARY KEY a LAYOUT(FLAT()) LIFETIME(0) \
         SOURCE(CLICKHOUSE(DB 'd' TABLE 'fine' USER 'u' PASSWORD 'planted-dictionary'))",
        &format!(
            "CREATE TABLE d.outside (a UInt64) ENGINE = URL('{with_password}/?token=planted-token', TSV)"
        ),
    ] {
        cluster.sql_everywhere(statement);
    }
    for statement in [
        "INSERT INTO d.fine VALUES (1, 'planted-partition')",
        "INSERT INTO d.mutated VALUES (1, 'planted-row')",
        "CREATE TABLE d.lacking (a UInt64, t DateTime('UTC')) \
         ENGINE = ReplicatedMergeTree('/lacking', '{replica}') ORDER BY a",
        "CREATE TABLE d.spread (b String) ENGINE = Distributed(lab, d, picky)",
        "INSERT INTO d.spread SETTINGS prefer_localhost_replica = 0, distributed_foreground_insert = 0 \
         VALUES ('planted-send')",
    ] {
        cluster.sql(0, statement);
    }
    cluster.sync("fine");
    cluster.sync("mutated");
    cluster.sql(0, "ALTER TABLE d.mutated UPDATE b = toString(toUUID(b)) WHERE b != 'planted-command'");
    cluster.wait_until(
        0,
        "SELECT count() > 0 FROM system.distribution_queue WHERE last_exception LIKE '%planted%'",
    );
    for server in 0..2 {
        cluster.wait_until(
            server,
            "SELECT count() FROM system.mutations WHERE latest_fail_reason LIKE '%planted-row%'",
        );
    }
    cluster
}

/// It stays detached, so that it does not mend itself.
fn lose_a_replica(cluster: &Cluster) {
    cluster.create_table("lost", &format!("{SHORT_LOG}, max_replicated_merges_in_queue = 0"));
    cluster.sql(1, "DETACH TABLE d.lost SYNC");
    cluster.insert(0, "lost", 20);
    let is_lost = format!("{}/is_lost", cluster.replica_path(1, "lost"));
    wait_for("the replica to be marked as lost", || cluster.zk().get(&is_lost) == "1");
}

/// Less what changes from one second to the next: sentences with ages, and the stamps in the names of copies.
fn lasting(json: &Value) -> Value {
    const FIELDS: &str = "status findings alert severity cause labels shards healthy key source_replica replicas name \
                          rows parts is_lost steps kind node sql then destructive";
    match json {
        Value::Array(items) => items.iter().map(lasting).collect(),
        Value::Object(fields) => {
            let kept =
                fields.iter().filter(|(name, _)| FIELDS.split_whitespace().any(|field| field == *name));
            kept.map(|(name, value)| {
                (name.clone(), if name == "labels" { value.clone() } else { lasting(value) })
            })
            .collect()
        }
        Value::String(text) => {
            let pieces = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            let is_stamp = |piece: &&[u8]| piece.len() == 13 && piece[0].is_ascii_digit();
            pieces.filter(|piece| !is_stamp(piece)).map(String::from_utf8_lossy).collect::<String>().into()
        }
        other => other.clone(),
    }
}

#[test]
fn a_bundle_answers_as_the_cluster_did_and_holds_no_secret_or_row() {
    let cluster = cluster_with_planted_values();
    lose_a_replica(&cluster);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.rule("ClickHouseSchemaDrift", json!({"threshold": "1s", "severity": "critical"}));
    // What rests on rates differs between any two looks.
    for alert in ["ClickHouseReplicationErrors", "ClickHouseKeeperDegraded", "ClickHouseDiskFilling"] {
        operator.rule(alert, json!({"enabled": false}));
    }
    let mut second = operator.cluster_config().clone();
    (second["name"], second["tables"]) = (json!("other"), json!({"include": ["d.fine"]}));
    operator.config["clusters"].as_array_mut().unwrap().push(second);
    operator.expect("ClickHouseSchemaDrift", "table_missing", &[("table", "lacking")]);

    let [whole, quick] =
        ["whole", "quick"].map(|name| operator.dir().join(name).to_str().unwrap().to_owned());
    let of_lab = |question: &[&'static str]| [question, &["--cluster", "lab"]].concat();
    let live = thread::scope(|scope| {
        let operator = &operator;
        let asked = QUESTIONS.map(|question| scope.spawn(move || operator.json(&of_lab(question))));
        for flags in [vec!["--output", &whole], vec!["--output", &quick, "--quick", "--cluster", "lab"]] {
            scope.spawn(move || {
                let saved = operator.run(&[&["bundle"], &flags[..]].concat());
                assert_eq!(saved.code, 0, "{saved}");
            });
        }
        asked.map(|thread| thread.join().unwrap())
    });
    drop(cluster);

    let from = |path: &str, arguments: &[&str]| {
        Outcome::of(operator.command().args(arguments).args(["--from", path]))
    };
    for (question, live) in QUESTIONS.iter().zip(&live) {
        let replayed = from(&whole, &[&of_lab(question)[..], &["--format", "json"]].concat()).json();
        assert!(replayed["bundle"]["made_at"].is_string() && live["bundle"].is_null(), "{replayed:#}");
        assert_eq!(lasting(&replayed), lasting(live), "{question:?}");
    }
    assert!(live[1].to_string().contains("planted-row"), "the cluster's own answer quotes the row");
    let json = Outcome::of(Command::new("gzip").arg("-d").arg("-c").arg(&whole)).stdout;
    assert!(json.contains("CANNOT_PARSE_UUID"));
    for secret in [PLANTED, MONITOR_PASSWORD] {
        let around = json.find(secret).map(|at| &json[at.saturating_sub(200)..at + secret.len()]);
        assert_eq!(around, None);
    }

    let unpacked = format!("{whole}.json");
    fs::write(&unpacked, json).unwrap();
    for (path, arguments, code, words) in [
        (&whole, &["check"][..], 2, "From a bundle made at 2"),
        (&whole, &["check", "--cluster", "absent"], 3, "there are: lab, other"),
        (&whole, &["explain"], 3, "--cluster: lab, other"),
        (&whole, &["explain", "--cluster", "other"], 0, "From a bundle made at 2"),
        (&unpacked, &["explain", "d.lacking", "--cluster", "lab", "--format", "sql"], 0, "DateTime('UTC')"),
        (&quick, &["explain", "d.lacking"], 0, "replwatch repair d.lacking --config"),
        (&quick, &["explain", "d.fine"], 3, "--quick"),
        (&whole, &["repair"], 3, "unexpected argument"),
    ] {
        let outcome = from(path, arguments);
        assert!(outcome.code == code && outcome.to_string().contains(words), "{arguments:?}: {outcome}");
    }
}
