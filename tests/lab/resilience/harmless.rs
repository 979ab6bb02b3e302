//! Every command, with each peer behind a recording proxy and a secret in every field that takes one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use xtask::{Cluster, Daemon, Fault, Minio, Operator, Proxy, Reading, Version, ZERO_COPY, wait_for};

use crate::commands::broken_port;
use crate::connecting::{create_shipped_user, log_in};

const PASSWORD: &str = "planted-clickhouse-password";
const DIGEST: &str = "planted-zookeeper-password";
const URL_PASSWORD: &str = "planted-url-password";
const BASIC_PASSWORD: &str = "planted-basic-password";
const TOKEN: &str = "planted-bearer-token";

const TRACE: [&str; 2] = ["--log-level", "trace"];
const COMMANDS: [&[&str]; 5] =
    [&["check", "--deep"], &["explain", "d.t"], &["locks"], &["doctor"], &["config", "check"]];

/// ZooKeeper's closeSession, exists, getData, getChildren, ping, getChildren2 and auth.
const HARMLESS_OPCODES: [i32; 7] = [-11, 3, 4, 8, 11, 12, 100];

#[test]
fn peers_see_only_reads_and_no_output_holds_a_secret() {
    let cluster = Cluster::builder(&[Version::V25_8]).minio().digest(&format!("zk:{DIGEST}")).start();
    cluster.create_table("t", ZERO_COPY);
    cluster.insert(0, "t", 2);
    // Something to repair, which no command may do by itself.
    cluster.plant_lock("t", "0_99_99_0", "gone");
    create_shipped_user(&cluster, PASSWORD);

    let clickhouse = Proxy::start(cluster.servers[0].http_port);
    let zookeeper = Proxy::start(cluster.ensemble.members[0].port);
    let s3 = Proxy::start(cluster.minio().port);
    let alertmanager = broken_port(Fault::reply(401, "Unauthorized"));
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    log_in(&mut operator, "shipped", PASSWORD);
    operator.short_grace();
    let mut store = cluster.minio().store_config();
    store["s3"]["endpoint"] = json!(s3.url());
    operator.watch_store(store);
    let lab = operator.cluster_config();
    lab["clickhouse"]["urls"] = json!([format!("http://shipped:{PASSWORD}@{}", clickhouse.address())]);
    lab["zookeeper"]["hosts"] = json!([zookeeper.address()]);
    lab["zero_copy"]["exclusive_root"] = json!(true);
    operator.config["alerts"]["alertmanagers"] = json!([
        format!("http://am:{URL_PASSWORD}@{}/a", alertmanager.address()),
        {"url": alertmanager.url() + "/b", "basic_auth": {"username": "am", "password": BASIC_PASSWORD}},
        {"url": alertmanager.url() + "/c", "bearer_token": TOKEN},
    ]);

    let daemon = operator.spawn_daemon(&TRACE);
    daemon.wait_ready();
    daemon.wait_alert("ClickHouseZeroCopyStaleLocks", "firing", &[]);
    wait_for("the token to be sent", || alertmanager.sent_text().contains(TOKEN));
    assert_outputs_hold_no_secret(&operator, &daemon);
    assert_only_statements_that_read(&clickhouse);
    assert_only_opcodes_that_read(&zookeeper);
    assert_eq!(writes(&s3), Vec::<String>::new(), "the store was written to");

    operator.cluster_config()["object_stores"][0]["s3"]["write_probe_prefix"] = json!("probe/");
    daemon.reload(&operator.config);
    wait_for("the write probe", || !writes(&s3).is_empty());
    let inside = format!(" /{}/probe/", Minio::BUCKET);
    assert!(writes(&s3).iter().all(|write| write.contains(&inside)), "{:?}", writes(&s3));

    clickhouse.set(Fault::reply(403, &format!("Code: 516. DB::Exception: {PASSWORD} is wrong")));
    zookeeper.set(Fault::Refuse);
    let denied = format!(
        "<Error><Code>InvalidAccessKeyId</Code><AWSAccessKeyId>{}</AWSAccessKeyId></Error>",
        Minio::ACCESS_KEY
    );
    s3.set(Fault::reply(403, &denied));
    daemon.wait_values("replwatch_collector_up", &[("collector", "server")], &[0.0]);
    daemon.wait_values("clickhouse_object_store_up", &[], &[0.0]);
    assert_outputs_hold_no_secret(&operator, &daemon);
}

fn assert_outputs_hold_no_secret(operator: &Operator, daemon: &Daemon) {
    for command in COMMANDS {
        let outcome = operator.run(&[command, &TRACE[..]].concat());
        assert!(!outcome.stderr.contains("Usage:"), "{command:?} did not run: {outcome}");
        assert_no_secret(&command.join(" "), &outcome.to_string());
    }
    for route in ["/", "/table?cluster=lab&database=d&table=t", "/metrics", "/api/v1/findings"] {
        assert_no_secret(route, &daemon.get(route));
    }
    assert_no_secret("the daemon's log", &daemon.log());
}

fn assert_no_secret(source: &str, output: &str) {
    let plain = [PASSWORD, DIGEST, URL_PASSWORD, BASIC_PASSWORD, TOKEN, Minio::ACCESS_KEY, Minio::SECRET_KEY];
    let headers = [("shipped", PASSWORD), ("am", URL_PASSWORD), ("am", BASIC_PASSWORD)]
        .map(|(user, password)| STANDARD.encode(format!("{user}:{password}")));
    for secret in plain.into_iter().chain(headers.iter().map(String::as_str)) {
        // As `Debug` prints bytes.
        let as_numbers = format!("{:?}", secret.as_bytes());
        let as_numbers = as_numbers.trim_matches(['[', ']']);
        let leak = output.lines().find(|line| line.contains(secret) || line.contains(as_numbers));
        assert_eq!(leak, None, "{source} holds {secret}");
    }
}

fn assert_only_statements_that_read(clickhouse: &Proxy) {
    let mut statements = 0;
    for connection in clickhouse.sent() {
        // A body follows each head, and may not have arrived yet.
        for body in
            String::from_utf8_lossy(&connection).split("\r\n\r\n").skip(1).filter(|body| !body.is_empty())
        {
            let reads = ["SELECT ", "SHOW ", "CHECK GRANT "].iter().any(|verb| body.starts_with(verb));
            assert!(reads, "ClickHouse was sent {body}");
            statements += 1;
        }
    }
    assert!(statements > 0, "no statement was recorded");
}

fn assert_only_opcodes_that_read(zookeeper: &Proxy) {
    let mut opcodes = Vec::new();
    for connection in zookeeper.sent() {
        if connection.first().is_some_and(u8::is_ascii_lowercase) {
            let word = String::from_utf8_lossy(&connection);
            assert!(word == "srvr" || word == "mntr", "ZooKeeper was sent the word {word}");
            continue;
        }
        // The first frame opens the session. Each other one starts with a request number and an opcode.
        let requests = frames(&connection).into_iter().skip(1);
        opcodes.extend(requests.map(|frame| i32::from_be_bytes(frame[4..8].try_into().unwrap())));
    }
    opcodes.sort_unstable();
    opcodes.dedup();
    assert!(opcodes.contains(&4), "no getData was recorded: {opcodes:?}");
    assert!(opcodes.iter().all(|opcode| HARMLESS_OPCODES.contains(opcode)), "ZooKeeper was sent {opcodes:?}");
}

fn frames(mut stream: &[u8]) -> Vec<&[u8]> {
    let mut frames = Vec::new();
    while let Some((length, rest)) = stream.split_first_chunk::<4>()
        && let Some((frame, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        frames.push(frame);
        stream = rest;
    }
    frames
}

/// The request lines that are neither GET nor HEAD.
fn writes(s3: &Proxy) -> Vec<String> {
    let sent = s3.sent_text();
    let requests: Vec<&str> = sent.lines().filter(|line| line.ends_with(" HTTP/1.1")).collect();
    assert!(!requests.is_empty(), "no request to the store was recorded");
    // A request may follow the body of the one before it on the same line.
    let is_read = |line: &&str| line.contains("GET /") || line.contains("HEAD /");
    requests.into_iter().filter(|line| !is_read(line)).map(str::to_owned).collect()
}
