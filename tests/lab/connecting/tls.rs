//! From one seed URL to a page, with TLS and a private CA on every connection.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use xtask::reqwest::blocking::{Client, RequestBuilder};
use xtask::reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use xtask::{
    Alertmanager, Certificates, Cluster, HTTP, Operator, Reading, Version, wait_for_with, write_file,
};

use super::unseen;

const ALERT: &str = "ClickHouseNodeUnreachable";
const USER: &str = "visitor";
const PASSWORD: &str = "the-web-password";

/// ClickHouse, ZooKeeper, Alertmanager and the daemon demand a client certificate. MinIO cannot.
#[test]
fn one_seed_and_the_least_privilege_user_lead_to_a_page_over_tls() {
    let cluster =
        Cluster::builder(&[Version::V25_8; 2]).client_certificates().zookeeper_tls().minio_tls().start();
    cluster.create_table("t", "");
    let (certificates, other) = (&cluster.certificates, &cluster.servers[1]);
    let tls = certificates.tls_config();
    let visitor = logged_in_client(certificates);
    let alertmanager = Alertmanager::builder().web_config(web_config(certificates), visitor.clone()).start();

    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut store = cluster.minio().store_config();
    store["s3"]["tls"] = tls.clone();
    operator.watch_store(store);
    let lab = operator.cluster_config();
    lab["zookeeper"] = json!({"hosts": cluster.ensemble.tls_hosts(), "tls": tls});
    lab["clickhouse"]["urls"] = json!([cluster.servers[0].https_url()]);
    lab["clickhouse"]["tls"] = tls.clone();
    let ports = json!({(other.tcp_port.to_string()): other.https_port});
    lab["clickhouse"]["discovery"] =
        json!({"cluster": "lab", "allowed_hosts": ["127.0.0.1"], "ports": ports});
    let basic_auth = json!({"username": USER, "password": PASSWORD});
    operator.config["alerts"]["alertmanagers"] =
        json!([{"url": alertmanager.url, "tls": tls, "basic_auth": basic_auth}]);
    operator.config["web_config_file"] =
        json!(write_file(operator.dir().join("web.yml"), web_config(certificates).to_string()));
    operator.rule(ALERT, json!({"for": "0s"}));

    operator.wait_quiet();
    let doctor = operator.run(&["doctor"]);
    assert_eq!(doctor.code, 0, "{doctor}");
    assert_wrong_certificates_see_nothing(&operator, certificates);

    let mut daemon = operator.spawn_daemon(&[]);
    (daemon.url, daemon.http) = (format!("https://{}", daemon.address()), visitor);
    daemon.wait_ready();
    daemon.wait_values("clickhouse_server_up", &[], &[1.0, 1.0]);
    daemon.wait_values("clickhouse_replica_lost", &[], &[0.0, 0.0]);
    daemon.wait_values("clickhouse_keeper_up", &[], &[1.0]);
    daemon.wait_values("clickhouse_object_store_up", &[], &[1.0]);

    let metrics = format!("{}/metrics", daemon.url);
    let status = |request: RequestBuilder| request.send().ok().map(|reply| reply.status().as_u16());
    let certified = certificates.certified_client().build().unwrap();
    let uncertified = certificates.trusting_client().build().unwrap();
    let wrong_password = certified.get(&metrics).basic_auth(USER, Some("wrong"));
    let no_certificate = uncertified.get(&metrics).basic_auth(USER, Some(PASSWORD));
    assert_eq!(status(certified.get(&metrics)), Some(401), "with no password");
    assert_eq!(status(wrong_password), Some(401), "with a wrong password");
    assert_eq!(status(no_certificate), None, "with no certificate");
    assert_eq!(status(HTTP.get(metrics.replace("https", "http"))), None, "over plain HTTP");

    other.kill();
    let label = format!("127.0.0.1:{}", other.https_port.unwrap());
    alertmanager.wait_alert(ALERT, &[("server", &label)]);
    wait_for_with(
        "a page",
        || !alertmanager.webhook.notifications_of(ALERT, "firing").is_empty(),
        || alertmanager.log(),
    );
}

fn logged_in_client(certificates: &Certificates) -> Client {
    let credentials = STANDARD.encode(format!("{USER}:{PASSWORD}"));
    let mut headers = HeaderMap::new();
    headers.insert(AUTHORIZATION, HeaderValue::from_str(&format!("Basic {credentials}")).unwrap());
    certificates.certified_client().default_headers(headers).build().unwrap()
}

/// Alertmanager and the daemon read the same format.
fn web_config(certificates: &Certificates) -> Value {
    json!({
        "tls_server_config": {
            "cert_file": certificates.server.cert, "key_file": certificates.server.key,
            "client_ca_file": certificates.ca, "client_auth_type": "RequireAndVerifyClientCert",
        },
        "basic_auth_users": {USER: bcrypt::hash(PASSWORD, 4).unwrap()},
    })
}

fn assert_wrong_certificates_see_nothing(right: &Operator, certificates: &Certificates) {
    let mut wrong = Operator::with_config(crate::binary(), right.config.clone());
    let strangers = Certificates::generate();
    wrong.cluster_config()["clickhouse"]["tls"]["ca_file"] = json!(strangers.ca);
    let report = wrong.check();
    assert_eq!(report.code, Some(3), "{report}");
    assert!(unseen(&report, "tls")["message"].to_string().contains("certificate"), "{report}");

    wrong.cluster_config()["clickhouse"]["tls"] = json!({"ca_file": certificates.ca});
    let report = wrong.check();
    assert!(matches!(report.code, Some(2 | 3)), "with no client certificate: {report}");
}
