//! One recovery by hand, from the table's page in Chromium. With `SCREENSHOTS=dir`, pictures are saved there.

use serde_json::json;
use xtask::Version::V25_8;
use xtask::{Browser, Cluster, Operator, Outcome, Reading, bound_command, carry_out, tools};

use super::engines::Engine;
use super::marks::{UNFINISHED, lost_with_rows_on_both_sides};
use crate::page::save_screenshots;

/// The steps that can be ticked, in order.
const STEPS: &str = "[...document.querySelectorAll('#plan .step:has(> label)')]";
const COMMANDS: &str =
    "[...document.querySelectorAll('#plan .task .command code')].map((code) => code.textContent)";

#[test]
#[ignore = "slow tier"]
fn a_recovery_that_is_followed_on_the_page_keeps_every_row() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let mut tables = lost_with_rows_on_both_sides(&cluster, &[Engine::Plain]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let daemon = operator.start_daemon();
    operator.expect("ClickHouseAllReplicasLost", "", &[]);
    let url = format!("http://{}:{}/table?database=d&table=lost_plain", Browser::PLAIN_HOST, daemon.port);
    let mut browser = Browser::start();
    browser.open(&url);
    assert_eq!(browser.evaluate("navigator.clipboard === undefined"), true);
    browser.wait_until(&format!("{COMMANDS}.some((command) => command.includes('FREEZE'))"));
    browser.wait_until(&shows("#plan", "replwatch repair d.lost_plain"));
    assert_eq!(browser.evaluate("document.getElementById('kept').hidden"), true);
    save_screenshots(&mut browser, "plan-new");

    // Copying is enough to keep the plan.
    browser.evaluate("document.querySelector('#plan .task .copy').click()");
    let commands = browser.evaluate(COMMANDS);
    let steps = browser.evaluate(&format!("{STEPS}.length")).as_u64().expect("a count");
    for index in 0..steps {
        let step = format!("{STEPS}[{index}]");
        take_step(&cluster, &mut browser, &step);
        browser.evaluate(&format!("{step}.querySelector('input').click()"));
        match index {
            _ if index + 4 == steps => save_screenshots(&mut browser, "plan-kept"),
            1 => {
                // A new daemon cannot know of a table that is detached everywhere.
                daemon.stop();
                browser.wait_until(&shows("#offline", "not answering"));
                assert_eq!(browser.evaluate(COMMANDS), commands, "without the daemon");
                save_screenshots(&mut browser, "plan-offline");
                (0..2).for_each(|server| tables.sql(server, "DETACH TABLE @ SYNC"));
                daemon.restart();
                browser.open(&url);
                browser.wait_until(&shows("#content", "not watched"));
                browser.wait_until(&shows("#content", "has been unfinished since"));
                save_screenshots(&mut browser, "plan-detached");
                (0..2).for_each(|server| tables.sql(server, "ATTACH TABLE @"));
            }
            _ if index % 4 == 2 => browser.open(&url),
            _ => {}
        }
        let place = format!("Math.round({step}.getBoundingClientRect().top)");
        let before = browser.evaluate(&format!("{step}.scrollIntoView(); {place}"));
        refresh(&mut browser);
        let moved = browser.evaluate(&format!("Math.abs({place} - {before}) > 1"));
        assert_eq!(moved, false, "step {index} moves under the reader's hand");
        assert_eq!(browser.evaluate(COMMANDS), commands, "after step {index}");
        assert_eq!(browser.evaluate("document.querySelectorAll('#plan :checked').length"), index + 1);
        browser.wait_until(&shows("#kept", &format!("Done: {} of {steps} steps", index + 1)));
    }
    tables.assert_recovered();
    daemon.wait_resolved(UNFINISHED, &[]);
    operator.wait_quiet();

    browser.evaluate("document.getElementById('renew').click()");
    browser.open(&url);
    browser.wait_until(&format!("document.getElementById('kept').hidden && {STEPS}.length === 0"));
}

fn shows(selector: &str, words: &str) -> String {
    format!("document.querySelector('{selector}').textContent.includes('{words}')")
}

/// As when the reader comes back from a terminal.
fn refresh(browser: &mut Browser) {
    browser
        .evaluate("document.querySelector('#content h1').title = 'old'; dispatchEvent(new Event('focus'))");
    browser.wait_until("!document.querySelector('#content h1').title");
}

/// Copies the step's command with its button, and runs what was copied on the server that the page names.
fn take_step(cluster: &Cluster, browser: &mut Browser, step: &str) {
    let labels =
        browser.evaluate(&format!("[...{step}.querySelectorAll('small')].map((label) => label.textContent)"));
    let mut labels = labels.as_array().into_iter().flatten().filter_map(|label| label.as_str()).enumerate();
    let Some((position, label)) =
        labels.find(|(_, label)| label.starts_with("SQL on ") || label.starts_with("zkCli.sh"))
    else {
        return;
    };
    let button = format!("{step}.querySelectorAll('.copy')[{position}]");
    browser.evaluate(&format!("{button}.click()"));
    browser.wait_until(&format!("{button}.textContent === 'Copied'"));
    let copied = browser.clipboard();
    match label.strip_prefix("SQL on ").map(|rest| (rest, rest.split_once(", "))) {
        Some((node, None)) => carry_out(cluster, &json!({"node": node, "sql": copied})),
        Some((_, Some((node, _)))) => carry_out(cluster, &json!({"node": node, "wait_until": copied})),
        None => paste_into_zk_cli(cluster, &copied),
    }
}

/// Runs the client with the words that a shell gives it.
fn paste_into_zk_cli(cluster: &Cluster, line: &str) {
    let script = format!(r#"show() {{ printf '%s\0' "$@"; }}; {}"#, line.replace("zkCli.sh", "show"));
    let shown = Outcome::of(bound_command("sh").arg("-c").arg(script)).stdout;
    let words: Vec<_> = shown.split_terminator('\0').collect();
    // With no server named, the client would try its default one.
    assert!(words.starts_with(&["-server", &cluster.ensemble.hosts()[0]]), "not for the lab: {line}");
    let outcome = Outcome::of(tools::zookeeper_jvm().arg("org.apache.zookeeper.ZooKeeperMain").args(words));
    assert_eq!(outcome.code, 0, "{line}: {outcome}");
}
