//! The daemon restarts during an incident, and comes back with a `for` that would never end in time.

use jiff::Timestamp;
use serde_json::{Value, json};
use xtask::{
    Cluster, Daemon, Fetch, HTTP, Operator, Prometheus, Reading, SHORT_LOG, Version, wait_for, wait_for_ok,
    write_file,
};

use super::Pager;

pub const LOST: &str = "ClickHouseReplicaLost";

pub fn start_incident() -> (Cluster, Operator) {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table("t", SHORT_LOG);
    cluster.lose_replica(1, 0, "t");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.rule(LOST, json!({"for": "0s"}));
    (cluster, operator)
}

pub fn restart_with_a_long_for(operator: &mut Operator, daemon: &Daemon) {
    operator.rule(LOST, json!({"for": "1h"}));
    operator.config["listen"] = json!(daemon.address());
    write_file(&daemon.config_file, operator.config.to_string());
    daemon.restart();
}

pub fn time(value: &Value) -> Timestamp {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("not a time: {value}"))
}

#[test]
fn a_restart_neither_resolves_nor_repeats_the_page() {
    let (pager, (cluster, mut operator)) = (Pager::start(), start_incident());
    operator.send_alerts_to(pager.url());
    // A page that is not sent again ends after four of these.
    operator.config["alerts"]["resend_interval"] = json!("4s");
    let daemon = operator.start_daemon();
    pager.wait_notified(LOST, "firing");

    let status = daemon.stop();
    assert!(status.success(), "SIGTERM ended the daemon with {status}");
    let before = pager.wait_active(LOST);
    restart_with_a_long_for(&mut operator, &daemon);
    let after = wait_for_ok("the page to be sent again after it would have ended", || {
        let page = pager.wait_active(LOST);
        if time(&page["updatedAt"]) > time(&before["endsAt"]) { Ok(page) } else { Err(page) }
    });
    assert_eq!(after["startsAt"], before["startsAt"], "the incident began anew: {after:#}");
    pager.assert_pages(&[(LOST, "firing")]);

    // The quiet spell before a resolution is as long as the `for`.
    operator.rule(LOST, json!({"for": "0s"}));
    daemon.reload(&operator.config);
    wait_for("the reload", || daemon.log().contains("reloaded the configuration"));
    cluster.restart(1);
    pager.wait_notified(LOST, "resolved");
    pager.assert_pages(&[(LOST, "firing"), (LOST, "resolved")]);
}

#[test]
#[ignore = "slow tier"]
fn a_restart_neither_resolves_nor_repeats_the_page_through_prometheus() {
    let (pager, (_cluster, mut operator)) = (Pager::start(), start_incident());
    let daemon = operator.start_daemon();
    let rules = operator.run(&["rules"]);
    assert_eq!(rules.code, 0, "{rules}");
    let scraping = Prometheus::builder().scrape(&daemon.address());
    let prometheus = scraping.rules(&rules.stdout).alertmanager(&pager.alertmanager).start();
    pager.wait_notified(LOST, "firing");
    let alerts_url = format!("{}/api/v1/alerts", prometheus.url);
    let alerts = || HTTP.get(&alerts_url).fetch_json().expect("Prometheus answers");
    let active_since = || {
        let alerts = alerts();
        let mut all = alerts["data"]["alerts"].as_array().into_iter().flatten();
        let page = all.find(|alert| alert["labels"]["alertname"] == LOST);
        time(&page.unwrap_or_else(|| panic!("the page is gone: {alerts:#}"))["activeAt"])
    };
    let began = active_since();

    daemon.stop();
    wait_for_evaluations(&prometheus.url, 3);
    restart_with_a_long_for(&mut operator, &daemon);
    daemon.wait_values("clickhouse_replica_lost", &[("replica", "r2")], &[1.0]);
    wait_for_evaluations(&prometheus.url, 15);

    assert_eq!(active_since(), began, "the incident began anew: {:#}", alerts());
    pager.assert_pages(&[(LOST, "firing")]);
}

pub fn wait_for_evaluations(prometheus_url: &str, count: usize) {
    let mut seen = Vec::new();
    wait_for_ok(&format!("Prometheus to evaluate its rules {count} more times"), || {
        let rules = HTTP.get(format!("{prometheus_url}/api/v1/rules")).fetch_json()?;
        seen.push(time(&rules["data"]["groups"][0]["lastEvaluation"]));
        seen.dedup();
        if seen.len() > count { Ok(()) } else { Err(format!("it did at {seen:?}")) }
    });
}
