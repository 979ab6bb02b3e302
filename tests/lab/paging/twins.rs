//! Two daemons page once on either route, while one restarts and the other is cut off from the cluster.

use serde_json::json;
use xtask::{Cluster, Daemon, Fault, Operator, Prometheus, Proxy, Reading, wait_for_ok};

use super::Pager;
use super::restart::{LOST, restart_with_a_long_for, start_incident, time, wait_for_evaluations};

/// A second daemon, which reaches the cluster only through proxies.
struct Twin {
    daemon: Daemon,
    proxies: Vec<Proxy>,
    _operator: Operator,
}

impl Twin {
    fn start(cluster: &Cluster, first: &Operator) -> Self {
        let proxies: Vec<_> = cluster.servers.iter().map(|server| Proxy::start(server.http_port)).collect();
        let urls: Vec<_> = proxies.iter().map(Proxy::url).collect();
        let mut operator = Operator::new(crate::binary(), cluster, Reading::ThroughClickHouse);
        operator.cluster_config()["clickhouse"]["urls"] = json!(urls);
        operator.config["alerts"] = first.config["alerts"].clone();
        let daemon = operator.start_daemon();
        daemon.wait_alert(LOST, "firing", &[]);
        Self { daemon, proxies, _operator: operator }
    }

    fn cut_off(&self) {
        for proxy in &self.proxies {
            proxy.set(Fault::Refuse);
        }
        self.daemon.wait_values("clickhouse_server_up", &[], &[0.0; 2]);
        self.daemon.wait_values("clickhouse_replica_lost", &[], &[]);
    }
}

/// Long enough for each daemon to push several times.
fn outlast_a_push(pager: &Pager) {
    let ends_at = time(&pager.wait_active("ReplwatchHeartbeat")["endsAt"]);
    wait_for_ok("a push after this one would have ended", || {
        let heartbeat = pager.wait_active("ReplwatchHeartbeat");
        if time(&heartbeat["updatedAt"]) > ends_at { Ok(()) } else { Err(heartbeat) }
    });
}

#[test]
#[ignore = "slow tier"]
fn two_daemons_page_once_through_a_restart_and_a_partition() {
    let (pager, (cluster, mut operator)) = (Pager::start(), start_incident());
    operator.send_alerts_to(pager.url());
    operator.config["alerts"]["resend_interval"] = json!("2s");
    let (daemon, twin) = (operator.start_daemon(), Twin::start(&cluster, &operator));
    pager.wait_notified(LOST, "firing");

    daemon.stop();
    twin.cut_off();
    outlast_a_push(&pager);
    daemon.restart();
    outlast_a_push(&pager);
    pager.assert_pages(&[(LOST, "firing")]);

    cluster.restart(1);
    pager.wait_notified(LOST, "resolved");
    outlast_a_push(&pager);
    twin.daemon.wait_resolved(LOST, &[]);
    twin.daemon.wait_values("clickhouse_server_up", &[], &[0.0; 2]);
    pager.assert_pages(&[(LOST, "firing"), (LOST, "resolved")]);
}

#[test]
#[ignore = "slow tier"]
fn two_daemons_page_once_through_a_restart_and_a_partition_through_prometheus() {
    let (pager, (cluster, mut operator)) = (Pager::start(), start_incident());
    operator.config["alerts"]["labels"] = json!({"team": "data"});
    let (daemon, twin) = (operator.start_daemon(), Twin::start(&cluster, &operator));
    let rules = operator.run(&["rules"]);
    assert_eq!(rules.code, 0, "{rules}");
    let prometheus = Prometheus::builder()
        .scrape_with_labels(&daemon.address(), json!({"node": "a"}))
        .scrape_with_labels(&twin.daemon.address(), json!({"node": "b"}))
        .rules(&rules.stdout)
        .alertmanager(&pager.alertmanager)
        .start();
    pager.wait_notified(LOST, "firing");

    restart_with_a_long_for(&mut operator, &daemon);
    daemon.wait_alert(LOST, "pending", &[]);
    wait_for_evaluations(&prometheus.url, 4);
    twin.cut_off();
    wait_for_evaluations(&prometheus.url, 4);
    let active = pager.alertmanager.alerts_named(LOST, &[("team", "data")]);
    assert_eq!(active.len(), 1, "{:#}", json!(active));
    let log = prometheus.log();
    assert!(!log.contains("Evaluating rule failed"), "{log}");
    pager.assert_pages(&[(LOST, "firing")]);

    cluster.restart(1);
    pager.wait_notified(LOST, "resolved");
    wait_for_evaluations(&prometheus.url, 4);
    twin.daemon.wait_alert(LOST, "firing", &[]);
    pager.assert_pages(&[(LOST, "firing"), (LOST, "resolved")]);
}
