//! The gates through the daemon's port and a server's page, and the script before a gate that is really shut.

use std::thread;

use serde_json::Value;
use xtask::{Cluster, Daemon, Fetch, HTTP, Operator, Outcome, Reading, Version, wait_for_ok};

use super::script;
use crate::binary;
use crate::paging::wait_all_clear;

fn ask(daemon: &Daemon, question: &str) -> (u16, Value) {
    let reply = HTTP.get(format!("{}/api/v1/{question}", daemon.url)).send().unwrap();
    (reply.status().as_u16(), serde_json::from_str(&reply.text().unwrap()).unwrap())
}

#[track_caller]
fn wait_status(daemon: &Daemon, question: &str, wanted: u16) -> Value {
    wait_for_ok(&format!("{wanted} for {question}"), || match ask(daemon, question) {
        (status, answer) if status == wanted => Ok(answer),
        (status, answer) => Err(format!("{status} {answer}")),
    })
}

#[test]
fn the_port_the_page_and_the_script_follow_the_gate() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table("t", "");
    let operator = Operator::new(binary(), &cluster, Reading::Direct);
    let daemon = operator.start_daemon();
    wait_all_clear(&daemon);
    let (r1, gate) = (cluster.servers[0].label(), "ok-to-stop?server=r1");

    for (query, status) in
        [("", 400), ("server=r1&servers=r2", 400), ("server=r9", 404), ("server=r1&cluster=x", 404)]
    {
        let (got, reply) = ask(&daemon, &format!("ok-to-stop?{query}"));
        assert!(got == status && reply["error"].is_string(), "{query}: {got} {reply}");
    }
    for (query, status) in [("", 400), ("?server=ch9:8123", 404)] {
        let refusal = HTTP.get(format!("{}/server{query}", daemon.url)).fetch_text().unwrap_err();
        assert!(
            refusal.starts_with(&format!("HTTP {status}")) && refusal.contains("status page"),
            "{refusal}"
        );
    }

    let page = format!("/server?cluster=lab&server={r1}");
    let refresh =
        || HTTP.get(format!("{}{page}", daemon.url)).header("X-Replwatch-Refresh", "1").fetch_text().unwrap();
    assert_eq!([refresh(), refresh()].map(|page| page.matches("not asked").count()), [2, 2]);
    assert!(daemon.get(&page).contains("replica r1, shard 1"));
    wait_for_ok("the page to show the gate", || {
        let shown = refresh();
        if shown.contains(r#"class="card alert ok" id="ok-to-stop""#) {
            return Ok(());
        }
        let again = HTTP.get(format!("{}{page}&ask=true", daemon.url)).send().unwrap();
        assert_eq!(again.status(), 303);
        Err(shown)
    });

    let yes = wait_status(&daemon, gate, 200);
    assert_eq!((&yes["answer"], &yes["servers"][0]), (&Value::from("yes"), &Value::from(r1)), "{yes}");

    // The very next answers must know of these rows, though the daemon has not polled since.
    cluster.sql(1, "SYSTEM STOP FETCHES");
    cluster.insert(0, "t", 2);
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| assert_ne!(ask(&daemon, gate).0, 200));
        }
        scope.spawn(|| {
            let mut script = script();
            script
                .current_dir(operator.dir())
                .arg("--replwatch")
                .arg(binary())
                .arg("--config")
                .arg(&daemon.config_file);
            let outcome =
                Outcome::of(script.args(["--restart", "exit 9", "--no-drain", "--deadline", "1s", "r1"]));
            assert!(outcome.code == 2 && outcome.stdout.contains("d.t"), "{outcome}");
        });
    });
    assert_eq!(wait_status(&daemon, gate, 409)["reasons"][0]["table"], "t");
    wait_status(&daemon, "caught-up?server=r2", 409);
    cluster.sql(1, "SYSTEM START FETCHES");
    cluster.sync("t");
    wait_status(&daemon, "caught-up?server=r2", 200);
}
