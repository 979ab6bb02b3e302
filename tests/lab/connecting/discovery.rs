//! Which addresses are servers, and where the credentials may go.

use serde_json::{Value, json};
use xtask::{Cluster, Fault, Operator, Proxy, Reading, Version, wait_for_ok};

use super::unseen;
use crate::commands::broken_port;

#[test]
fn each_server_is_found_once_and_credentials_go_nowhere_else() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table_on(&[0], "t", "");
    servers_come_and_go(&cluster);
    a_name_stands_for_its_addresses(&cluster);
    two_urls_of_one_server_count_once(&cluster);
    a_load_balancer_is_reported(&cluster);
    a_redirect_is_not_followed(&cluster);
}

fn operator(cluster: &Cluster, urls: &[String], discovery: Value) -> Operator {
    let mut operator = Operator::new(crate::binary(), cluster, Reading::Direct);
    operator.config["interval"] = json!("500ms");
    operator.cluster_config()["clickhouse"]["urls"] = json!(urls);
    operator.cluster_config()["clickhouse"]["discovery"] = discovery;
    operator
}

/// Defines the `system.clusters` entry `found` on every server, from hosts and native ports.
pub fn list_members(cluster: &Cluster, members: &[(&str, u16)]) {
    let replica =
        |(host, port): &(&str, u16)| format!("<replica><host>{host}</host><port>{port}</port></replica>");
    let replicas = members.iter().map(replica).collect::<Vec<_>>().concat();
    let xml = format!("<remote_servers><found><shard>{replicas}</shard></found></remote_servers>");
    cluster.servers.iter().for_each(|server| server.write_config("found", &xml));
    cluster.sql_everywhere("SYSTEM RELOAD CONFIG");
}

fn servers_come_and_go(cluster: &Cluster) {
    let (seed, other, outsider) = (&cluster.servers[0], &cluster.servers[1], broken_port(Fault::Hang));
    let (first, second) = (("127.0.0.1", seed.tcp_port), ("127.0.0.1", other.tcp_port));
    let ports = json!({
        (other.tcp_port.to_string()): other.http_port,
        (outsider.port.to_string()): outsider.port,
    });
    let discovery = json!({"cluster": "found", "allowed_hosts": ["127.0.0.?"], "ports": ports});
    list_members(cluster, &[first]);
    let operator = operator(cluster, &[seed.url()], discovery);
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_server_up", &[], &[1.0]);

    list_members(cluster, &[first, second]);
    cluster.create_table_on(&[1], "t", "");
    daemon.wait_values("clickhouse_server_up", &[], &[1.0, 1.0]);
    daemon.wait_values("clickhouse_replica_readonly", &[("replica", "r2")], &[0.0]);

    list_members(cluster, &[first]);
    daemon.wait_polls("discovery", 2);
    let label = other.label();
    let watched = daemon.metrics().select("clickhouse_server_up", &[("server", &label)]).len();
    assert_eq!(watched, 1, "an unlisted server that is still a replica must stay watched");
    cluster.sql(1, "DROP TABLE d.t SYNC");
    daemon.wait_values("clickhouse_server_up", &[("server", &label)], &[]);

    list_members(cluster, &[first, ("localhost", outsider.port)]);
    wait_for_ok("the host that is not allowed to be reported", || {
        let report = daemon.findings();
        if report.json["unseen"].to_string().contains("allowed_hosts") { Ok(()) } else { Err(report) }
    });
    daemon.wait_polls("server", 2);
    assert_eq!(outsider.total_connections(), 0, "it was sent {}", outsider.sent_text());
}

fn by_name(cluster: &Cluster) -> String {
    format!("http://localhost:{}", cluster.servers[0].http_port)
}

fn a_name_stands_for_its_addresses(cluster: &Cluster) {
    let operator = operator(cluster, &[by_name(cluster)], json!({"dns": true}));
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_server_up", &[("server", &cluster.servers[0].label())], &[1.0]);
    daemon.wait_values("clickhouse_server_up", &[], &[1.0]);
}

fn two_urls_of_one_server_count_once(cluster: &Cluster) {
    let operator = operator(cluster, &[cluster.servers[0].url(), by_name(cluster)], json!({}));
    let daemon = operator.start_daemon();
    daemon.wait_values("replwatch_collector_up", &[("collector", "server")], &[1.0, 1.0]);
    daemon.wait_values("clickhouse_server_info", &[], &[1.0]);
    daemon.wait_values("clickhouse_replica_readonly", &[], &[0.0]);
}

fn a_load_balancer_is_reported(cluster: &Cluster) {
    let balancer = Proxy::round_robin(&[cluster.servers[0].http_port, cluster.servers[1].http_port]);
    let report = operator(cluster, &[balancer.url()], json!({})).check();
    assert_eq!(report.code, Some(3), "{report}");
    assert_eq!(unseen(&report, "load_balancer")["target"], balancer.address(), "{report}");
}

fn a_redirect_is_not_followed(cluster: &Cluster) {
    let elsewhere = Proxy::start(cluster.servers[0].http_port);
    let redirecting = broken_port(Fault::redirect(&elsewhere.url()));
    let report = operator(cluster, &[redirecting.url()], json!({})).check();
    assert_eq!(report.code, Some(3), "{report}");
    assert!(unseen(&report, "bad_reply")["message"].to_string().contains("redirect"), "{report}");
    assert_eq!(elsewhere.total_connections(), 0, "it was sent {}", elsewhere.sent_text());
}
