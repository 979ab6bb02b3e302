//! Input past a limit ends in a clear refusal, with memory and CPU time capped by the kernel.

use std::fs::File;
use std::path::Path;

use axum::Router;
use axum::routing::post;
use serde_json::json;
use xtask::{
    Cluster, Fault, HTTP, Operator, Outcome, Reading, Report, Server, Version, WebServer, bound_command,
    temp_dir, tools, write_file,
};

use crate::commands::broken_port;
use crate::connecting::unseen;

const TABLE_LIMIT: usize = 50_000;

#[test]
fn endless_replies_countless_tables_and_huge_configs_meet_their_limits() {
    let dir = temp_dir();
    let sparse = dir.path().join("huge.yaml");
    File::create(&sparse).unwrap().set_len(4 << 30).unwrap();
    let outcome = check_capped(&sparse);
    assert!(outcome.code == 3 && outcome.stderr.contains("limit of 1 MiB"), "{outcome}");

    let endless = broken_port(Fault::Endless);
    assert_blind_at_limit(&endless.url(), "bytes");

    let cluster = Cluster::start(&[Version::V25_8]);
    cluster.create_table("t", "");
    let stand_in = WebServer::start();
    let crowded = multiply_tables(&stand_in, &cluster.servers[0]);
    assert_blind_at_limit(&crowded, &format!("more than {TABLE_LIMIT} replicated tables"));
}

#[test]
fn a_long_znode_is_read_whole_and_too_many_are_refused() {
    let cluster = Cluster::start(&[Version::V25_8]);
    // A lost replica on no server, so that ClickHouse reads none of its znodes, and `explain` reads them all.
    let replica = format!("{}/replicas/gone", cluster.create_table("t", ""));
    let pointer = format!("{}7", " ".repeat(10_000));
    for (znode, value) in [("host", ""), ("is_lost", "0"), ("log_pointer", pointer.as_str())] {
        cluster.zk().create(&format!("{replica}/{znode}"), value);
    }
    cluster.zk().set(&format!("{replica}/is_lost"), "1");
    for entry in 0..70 {
        cluster.zk().create(&format!("{replica}/queue/queue-{entry:010}"), &"x".repeat(1_000_000));
    }
    for reading in Reading::BOTH {
        let mut operator = Operator::new(crate::binary(), &cluster, reading);
        operator.config["timeout"] = json!("60s");
        let shard = &operator.explain("d.t")["shards"][0];
        assert_eq!(shard["replicas"][0]["log_pointer"], 7, "{reading:?}: {shard}");
        assert!(shard["diagnosis"].to_string().contains("more than 67108864 bytes"), "{reading:?}: {shard}");
    }
}

fn check_capped(config: &Path) -> Outcome {
    let mut command = bound_command(tools::require("prlimit", "util-linux"));
    command.arg(format!("--as={}", 1 << 30)).args(["--cpu=100", "--"]).arg(crate::binary());
    // Otherwise the address space that is merely reserved grows with the machine's cores.
    command.env("MALLOC_ARENA_MAX", "2").env("TOKIO_WORKER_THREADS", "2");
    Outcome::of(command.args(["check", "--format", "json", "--config"]).arg(config))
}

fn assert_blind_at_limit(url: &str, message: &str) {
    let dir = temp_dir();
    let config = format!("{{timeout: 60s, clusters: [{{name: lab, clickhouse: {{urls: '{url}'}}}}]}}");
    let outcome = check_capped(&write_file(dir.path().join("replwatch.yaml"), config));
    let report = Report { code: Some(outcome.code), json: outcome.json() };
    assert!(outcome.code == 3 && report.find("ReplwatchBlind", "limit", &[]).is_some(), "{report}");
    assert!(unseen(&report, "limit")["message"].to_string().contains(message), "no `{message}`: {report}");
}

/// Serves a stand-in for the server that repeats each row of `system.replicas`, and returns its URL.
fn multiply_tables(stand_in: &WebServer, server: &Server) -> String {
    let upstream = server.url();
    let answer = move |sql: String| {
        let copies = format!("FROM system.replicas ARRAY JOIN range({}) AS copy FORMAT", TABLE_LIMIT + 1);
        let (upstream, sql) = (upstream.clone(), sql.replace("FROM system.replicas FORMAT", &copies));
        let ask = move || {
            let reply = HTTP.post(upstream).body(sql).send().unwrap();
            (reply.status(), reply.bytes().unwrap())
        };
        async move { tokio::task::spawn_blocking(ask).await.unwrap() }
    };
    stand_in.serve(Router::new().route("/", post(answer)))
}
