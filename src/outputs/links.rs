//! Where alerts link to.

use std::net::IpAddr;

use url::form_urlencoded::Serializer;
use url::{Host, Url};

use crate::base::labels::CLUSTER;
use crate::config::Config;
use crate::diagnosis::condition::Kind;
use crate::rules::finding::Finding;

pub fn runbook_url(config: &Config, alert: &str) -> String {
    let page = config.alerts.runbook_url.clone().unwrap_or_else(|| format!("{}runbooks", own_url(config)));
    format!("{page}#{}", alert.to_lowercase())
}

/// The status page's URL, with its trailing slash.
pub fn own_url(config: &Config) -> String {
    let scheme = if config.web.tls.is_some() { "https" } else { "http" };
    let written = config.external_url.as_ref().map(ToString::to_string);
    let mut text = written.unwrap_or_else(|| format!("{scheme}://{}", config.listen));
    if let Ok(mut url) = Url::parse(&text)
        && leads_nowhere(&url)
    {
        let own_name = nix::unistd::gethostname().unwrap_or_default();
        if url.set_host(own_name.to_str()).is_err() {
            let _ = url.set_host(Some("localhost"));
        }
        text = url.into();
    }
    format!("{}/", text.trim_end_matches('/'))
}

/// `0.0.0.0` and `[::]` are only good for listening on.
fn leads_nowhere(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_unspecified(),
        Some(Host::Ipv6(address)) => IpAddr::V6(address).to_canonical().is_unspecified(),
        Some(Host::Domain(_)) | None => false,
    }
}

/// Only replicated tables have a page, and these kinds are also about views, Distributed tables and plain ones.
pub fn leads_to_a_table(kind: Kind) -> bool {
    !matches!(kind, Kind::SchemaDrift | Kind::ShardsOverlap | Kind::SendsStuck | Kind::TableNotLoaded)
}

/// The page of its table, or else of its server, or else the status page.
pub fn page_url(config: &Config, finding: &Finding) -> String {
    let page = |route: &str, subject: &[(&str, &str)]| {
        let mut query = Serializer::new(String::new());
        query.append_pair("cluster", finding.labels.get(CLUSTER).unwrap_or_default()).extend_pairs(subject);
        format!("{}{route}?{}", own_url(config), query.finish())
    };
    let server = finding.own_server().or(finding.labels.get("server"));
    match (finding.table_name().filter(|_| leads_to_a_table(finding.rule.kind)), server) {
        (Some((database, table)), _) => page("table", &[("database", database), ("table", table)]),
        (None, Some(server)) => page("server", &[("server", server)]),
        (None, None) => own_url(config),
    }
}

#[test]
fn a_link_keeps_its_prefix_and_never_names_the_unspecified_address() {
    let url_with = |keys: &str| {
        let clusters = "clusters: [{name: prod, clickhouse: {urls: ['http://ch1:8123']}}]";
        own_url(&crate::config::from_yaml(&format!("{keys}\n{clusters}\n")))
    };
    assert_eq!(url_with(""), "http://127.0.0.1:9917/");
    assert_eq!(url_with("listen: '[::1]:80'"), "http://[::1]:80/");
    assert_eq!(url_with("external_url: https://ops.example/replwatch"), "https://ops.example/replwatch/");
    for keys in ["listen: 0.0.0.0:9917", "listen: '[::]:9917'", "external_url: http://0.0.0.0:9917"] {
        let url = Url::parse(&url_with(keys)).unwrap();
        assert!(!leads_nowhere(&url) && url.port() == Some(9917), "{keys} gives {url}");
    }
}
