//! The command line and the daemon's life, which need no cluster.

use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use xtask::{
    Fault, Operator, Outcome, Proxy, bound_command, free_port, temp_dir, tools, wait_for_with,
    workspace_root, write_file,
};

/// Runs any program, which must exit 0, and returns its stdout.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let outcome = Outcome::of(command);
    assert_eq!(outcome.code, 0, "{command:?}: {outcome}");
    outcome.stdout
}

/// A stand-in with no server behind it.
pub fn broken_port(fault: Fault) -> Proxy {
    let proxy = Proxy::start(free_port());
    proxy.set(fault);
    proxy
}

/// Watches one URL as the default user.
pub fn watching(url: &str) -> Operator {
    let clusters = json!([{"name": "lab", "clickhouse": {"urls": [url]}}]);
    Operator::with_config(
        crate::binary(),
        json!({"interval": "500ms", "timeout": "15s", "clusters": clusters}),
    )
}

fn replwatch(arguments: &[&str]) -> Command {
    let mut command = bound_command(crate::binary());
    command.args(arguments);
    command
}

#[test]
fn help_names_every_command_and_shows_examples() {
    let help = succeed(&mut replwatch(&["--help"]));
    for name in ["run", "check", "status", "explain", "locks", "doctor", "config", "rules", "completions"] {
        assert!(help.lines().any(|line| line.split_whitespace().next() == Some(name)), "no {name}: {help}");
    }
    let examples = help.split_once("Examples").map_or("", |(_, examples)| examples);
    assert!(examples.contains("replwatch check"), "no example: {help}");
}

#[test]
fn version_is_the_crates() {
    let version = succeed(&mut replwatch(&["--version"]));
    assert_eq!(version.trim(), concat!("replwatch ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn completions_know_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = succeed(&mut replwatch(&["completions", shell]));
        assert!(script.contains("explain") && script.contains("deadline"), "{shell}: {script}");
    }
}

#[test]
fn a_wrong_call_exits_3_and_not_2_which_means_critical() {
    let outcome = Outcome::of(&mut replwatch(&["check", "--no-such-flag"]));
    assert!(outcome.code == 3 && outcome.stderr.contains("--no-such-flag"), "{outcome}");
}

#[test]
fn a_config_mistake_names_the_file_the_key_and_the_nearest_key() {
    let dir = temp_dir();
    let text = "clusters:\n  - name: lab\n    clickhouse:\n      url: http://127.0.0.1:1\n";
    let file = write_file(dir.path().join("typo.yaml"), text);
    for command in [&["config", "check"][..], &["check"], &["run"]] {
        let outcome = Outcome::of(replwatch(command).arg("--config").arg(&file));
        assert!(outcome.code == 3 && outcome.stdout.is_empty(), "{command:?}: {outcome}");
        for part in ["typo.yaml", "clusters[0].clickhouse.url", "`urls`"] {
            assert!(outcome.stderr.contains(part), "{command:?} does not name {part}: {outcome}");
        }
    }
}

#[test]
fn config_check_does_not_connect() {
    let server = broken_port(Fault::Hang);
    let outcome = watching(&server.url()).run(&["config", "check"]);
    assert_eq!((outcome.code, server.total_connections()), (0, 0), "{outcome}");
}

#[test]
fn a_server_that_is_down_at_start_is_no_error_and_sigterm_exits_0() {
    let server = broken_port(Fault::Refuse);
    let operator = watching(&server.url());
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_server_up", &[("server", &server.address())], &[0.0]);
    assert_ne!(daemon.findings().status(), "ok", "green while blind: {}", daemon.findings());
    succeed(&mut replwatch(&["health", "--url", &daemon.url]));

    assert_eq!(daemon.stop().code(), Some(0), "{}", daemon.log());
    let health = Outcome::of(&mut replwatch(&["health", "--url", &daemon.url]));
    assert_ne!(health.code, 0, "a stopped daemon is healthy: {health}");
}

#[test]
fn a_failure_is_logged_once_and_json_logs_parse() {
    let server = broken_port(Fault::reply(503, ""));
    let operator = watching(&server.url());
    let daemon = operator.spawn_daemon(&["--log-format", "json"]);
    wait_for_with("four failed polls", || server.total_connections() >= 4, || daemon.log());
    daemon.stop();

    let log = daemon.log();
    let parse =
        |line: &str| -> Value { serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")) };
    let is_about_the_server =
        |line: &Value| line["message"] == "poll is failing" && line["collector"] == "server";
    assert_eq!(log.lines().map(parse).filter(is_about_the_server).count(), 1, "{log}");
}

#[test]
fn check_reports_a_hung_server_as_unseen_at_its_deadline() {
    let server = broken_port(Fault::Hang);
    let mut operator = watching(&server.url());
    // Longer than the lab waits for a command, so only the deadline can end it.
    operator.config["timeout"] = json!("1h");
    let report = operator.check_with(&["--deadline", "1s"]);
    assert_eq!((report.code, report.status()), (Some(3), "unknown"), "{report}");
    assert!(report.json["unseen"].to_string().contains(&server.address()), "{report}");
}

#[test]
fn the_rule_file_is_current_and_passes_promtool() {
    let file = workspace_root().join("deploy/prometheus/replwatch.rules.yml");
    let rules = succeed(&mut replwatch(&["rules"]));
    if env::var_os("UPDATE_GOLDEN").is_some() {
        write_file(&file, &rules);
    }
    let committed = fs::read_to_string(&file).unwrap_or_default();
    assert!(committed == rules, "{} is stale; UPDATE_GOLDEN=1 rewrites it as:\n{rules}", file.display());

    succeed(bound_command(tools::promtool()).args(["check", "rules", "--lint-fatal"]).arg(&file));
    let tests = workspace_root().join("tests/promtool/rules_test.yml");
    succeed(bound_command(tools::promtool()).args(["test", "rules"]).arg(tests));
}
