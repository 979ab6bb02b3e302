//! `history`, its page and `health`, against a running daemon.

use std::fs;

use serde_json::{Value, json};
use xtask::{
    Certificates, Cluster, Daemon, Fault, Operator, Outcome, Reading, Version, free_port, wait_for_ok,
    write_file,
};

use crate::commands::{broken_port, succeed, watching};

const DOWN: &str = "ClickHouseNodeUnreachable";
const PASSWORD: &str = "the-web-password";

/// With the daemon's own configuration, and no `--url`.
fn ask(operator: &Operator, daemon: &Daemon, arguments: &[&str]) -> Outcome {
    Outcome::of(operator.command().args(arguments).arg("--config").arg(&daemon.config_file))
}

#[test]
fn an_outage_is_one_incident_with_its_symptoms_even_after_the_daemon_restarts() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table("t", "");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    // As the shipped unit, image and chart give it.
    operator.env.push(("REPLWATCH_STATE_DIR".to_owned(), operator.dir().join("state").display().to_string()));
    operator.rule(DOWN, json!({"for": "0s"}));
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_replica_readonly", &[], &[0.0; 2]);
    let outage = |holds: &dyn Fn(&Value) -> bool| {
        wait_for_ok("the outage in the history", || {
            let said =
                ask(&operator, &daemon, &["history", "d.t", "--server", "r2", "--format", "json"]).json();
            let mut incidents = said["incidents"].as_array().into_iter().flatten();
            incidents
                .find(|incident| incident["alert"] == DOWN && holds(incident))
                .cloned()
                .ok_or(said.clone())
        })
    };

    cluster.stop_replica(1, "t");
    let ongoing = outage(&|incident| incident["has_fired"] == true && incident["outcome"] == "ongoing");
    assert_eq!(ongoing["causes"][0]["labels"]["server"], cluster.servers[1].label(), "{ongoing:#}");
    assert_eq!(ongoing["symptoms"][0]["alert"], "ClickHouseReplicaInactive", "{ongoing:#}");
    assert!(daemon.get("/history").contains("Ongoing for"));

    cluster.restart(1);
    outage(&|incident| {
        incident["outcome"] == "resolved" && incident["around"].to_string().contains("server_restarted")
    });
    daemon.restart();
    assert_eq!(outage(&|_| true)["outcome"], "resolved");
    for (format, expected) in
        [("text", "Symptoms:"), ("markdown", "| **ClickHouseNodeUnreachable firing** |")]
    {
        let said = ask(&operator, &daemon, &["history", "--since", "1h", "--format", format]);
        assert!(said.code == 0 && said.stdout.contains(expected), "{said}");
    }
    let served: Value = serde_json::from_str(&daemon.get("/api/v1/events")).unwrap();
    let printed = ask(&operator, &daemon, &["history", "--format", "json"]).json();
    assert!(
        printed["events"].as_array().unwrap().starts_with(served["events"].as_array().unwrap()),
        "{printed:#}"
    );
}

#[test]
fn the_daemon_is_found_by_its_configuration_behind_tls_and_a_password() {
    let (certificates, clickhouse) = (Certificates::generate(), broken_port(Fault::reply(503, "")));
    let mut operator = watching(&clickhouse.url());
    let web = json!({
        "tls_server_config": {
            "cert_file": certificates.server.cert, "key_file": certificates.server.key,
            "client_ca_file": certificates.ca, "client_auth_type": "RequireAndVerifyClientCert",
        },
        "basic_auth_users": {"ann": bcrypt::hash(PASSWORD, 4).unwrap()},
    });
    operator.config["web_config_file"] = json!(write_file(operator.dir().join("web.yml"), web.to_string()));
    let mut daemon = operator.spawn_daemon(&[]);
    daemon.url = format!("https://{}", daemon.address());
    daemon.http = certificates.certified_client().build().unwrap();
    daemon.wait_ready();
    let everywhere = fs::read_to_string(&daemon.config_file)
        .unwrap()
        .replace(&daemon.address(), &format!("0.0.0.0:{}", daemon.port));
    let config = write_file(operator.dir().join("everywhere.yaml"), everywhere);
    let visitor = |command: &str, password: Option<&str>| {
        let mut visitor = operator.command();
        visitor.arg(command).arg("--config").arg(&config);
        visitor
            .arg("--cert-file")
            .arg(&certificates.client.cert)
            .arg("--key-file")
            .arg(&certificates.client.key);
        visitor.envs(
            password
                .into_iter()
                .flat_map(|password| [("REPLWATCH_WEB_USER", "ann"), ("REPLWATCH_WEB_PASSWORD", password)]),
        );
        visitor
    };

    succeed(&mut visitor("health", None));
    succeed(&mut visitor("history", Some(PASSWORD)));
    succeed(visitor("history", Some(PASSWORD)).arg("--ca-file").arg(&certificates.ca));
    let strangers = Certificates::generate();
    for (outcome, expected) in [
        (Outcome::of(&mut visitor("history", None)), "needs a password"),
        (Outcome::of(&mut visitor("history", Some("the-web-password-of-old"))), "does not accept"),
        (Outcome::of(visitor("history", Some(PASSWORD)).arg("--ca-file").arg(&strangers.ca)), "certificate"),
    ] {
        assert!(outcome.code == 3 && outcome.stderr.contains(expected), "{outcome}");
        assert!(!outcome.stderr.contains(PASSWORD), "{outcome}");
    }
    daemon.stop();
    assert_eq!(Outcome::of(&mut visitor("health", None)).code, 1);
}

#[test]
fn what_is_not_the_daemon_gets_a_clear_error() {
    let operator = watching(&format!("http://127.0.0.1:{}", free_port()));
    let elsewhere = broken_port(Fault::reply(200, ""));
    for (fault, expected) in [
        (Fault::reply(200, "<html>"), "Is that the daemon's address?"),
        (Fault::reply(404, ""), "it has no /api/v1/events"),
        (Fault::reply(502, ""), "502"),
        (Fault::redirect(&elsewhere.url()), "it redirects"),
    ] {
        let proxy = broken_port(fault);
        let outcome = operator.run(&["history", "--url", &format!("{}/prefix/", proxy.url())]);
        assert!(outcome.code == 3 && outcome.stderr.contains(expected), "{outcome}");
        assert!(proxy.sent_text().starts_with("GET /prefix/api/v1/events?"), "{}", proxy.sent_text());
    }
    assert_eq!(elsewhere.total_connections(), 0);
    let outcome = operator.run(&["history", "--url", &format!("127.0.0.1:{}", free_port())]);
    assert!(outcome.code == 3 && outcome.stderr.contains("Is `replwatch run` running"), "{outcome}");
}
