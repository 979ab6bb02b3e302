//! The `clickhouse` section. A native port is refused here, since at run time it would only look like a sick server.

use std::collections::BTreeMap;

use anyhow::Result;

use super::http_url::{self, Login};
use crate::config::node::Node;
use crate::config::section::{Section, client_tls};
use crate::config::{ClickHouse, Discovery, Endpoint, Pattern, Secret};
use crate::limits::SERVERS;

const NATIVE_PORTS: [u16; 2] = [9000, 9440];
const USE_HTTP: &str = "replwatch needs the HTTP interface, usually http:// on 8123 or https:// on 8443";

pub fn read(node: &Node) -> Result<ClickHouse> {
    let section = Section::with_secrets(node, &["urls", "user", "tls", "discovery"], &["password"])?;
    let user = section.get("user").optional(Node::string)?;
    let servers = servers(&section.get("urls"), user, section.secret("password")?)?;
    Ok(ClickHouse {
        tls: client_tls(&section.get("tls"))?,
        discovery: discovery(&section.get("discovery"))?,
        ..servers
    })
}

/// Credentials in a URL serve the whole cluster, so they must agree with any others that were given.
pub fn servers(node: &Node, mut user: Option<String>, mut password: Option<Secret>) -> Result<ClickHouse> {
    let mut urls: Vec<Endpoint> = Vec::new();
    for (text, item) in node.words()? {
        let (endpoint, login) = endpoint(text, &item)?;
        if let Some(login) = login {
            let name = Some(login.user).filter(|name| !name.is_empty());
            let agrees = adopt(&mut user, name) && adopt(&mut password, login.password);
            item.ensure(
                agrees,
                "its credentials differ from the others given; a cluster has one user and password",
            )?;
        }
        let label = endpoint.label();
        match urls.iter().find(|earlier| earlier.label() == label) {
            Some(earlier) => item.ensure(
                earlier.url == endpoint.url,
                "has the host and port of an earlier URL, and those are what tells servers apart",
            )?,
            None => urls.push(endpoint),
        }
        node.ensure(urls.len() <= SERVERS, format!("is over the limit of {SERVERS} servers a cluster"))?;
    }
    node.ensure(!urls.is_empty(), "needs at least one URL, such as http://localhost:8123")?;
    let default = ClickHouse::default();
    Ok(ClickHouse { urls, user: user.unwrap_or(default.user), password, ..default })
}

/// Fills an empty slot. False if it holds something else.
fn adopt<T: PartialEq + Clone>(slot: &mut Option<T>, offered: Option<T>) -> bool {
    offered.is_none_or(|offered| *slot.get_or_insert_with(|| offered.clone()) == offered)
}

fn endpoint(text: &str, node: &Node) -> Result<(Endpoint, Option<Login>)> {
    node.ensure(!text.starts_with('-'), "starts with a dash: a list item needs a space after it")?;
    let text = match text.split_once("://") {
        Some((scheme, _)) => {
            node.ensure(http_url::is_http(scheme), format!("has another protocol's scheme: {USE_HTTP}"))?;
            text.to_owned()
        }
        None => with_scheme(text, node)?,
    };
    let (url, login) = http_url::with_login(&text, node)?;
    if let Some(port) = url.port() {
        refuse_native(port, node)?;
    }
    let endpoint =
        if text.contains('@') { Endpoint::from_url(url) } else { Endpoint { url, as_configured: text } };
    Ok((endpoint, login))
}

/// Only the two standard ports imply a scheme. Any other guess could send the password in the clear.
fn with_scheme(text: &str, node: &Node) -> Result<String> {
    let is_scheme = text.split_once(":/").is_some_and(|(scheme, _)| http_url::is_http(scheme));
    node.ensure(!is_scheme, "needs two slashes after the scheme")?;
    let port = text.trim_end_matches('/').rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    if let Some(port) = port {
        refuse_native(port, node)?;
    }
    match port {
        Some(8123) => Ok(format!("http://{text}")),
        Some(8443) => Ok(format!("https://{text}")),
        _ => Err(node.mistake(format!("has no scheme: {USE_HTTP}"))),
    }
}

fn refuse_native(port: u16, node: &Node) -> Result<()> {
    node.ensure(!NATIVE_PORTS.contains(&port), format!("{port} is ClickHouse's native port: {USE_HTTP}"))
}

fn http_port(node: &Node) -> Result<u16> {
    let port = u16::try_from(node.count(u16::MAX.into())?)?;
    refuse_native(port, node)?;
    Ok(port)
}

fn discovery(node: &Node) -> Result<Discovery> {
    let section = Section::new(node, &["cluster", "port", "ports", "dns", "allowed_hosts"])?;
    let allowed_hosts = section.get("allowed_hosts");
    let discovery = Discovery {
        cluster: section.get("cluster").optional(Node::string)?,
        port: section.get("port").optional(http_port)?,
        ports: port_map(&section.get("ports"))?,
        dns: section.get("dns").or(false, Node::flag)?,
        allowed_hosts: allowed_hosts.words()?.into_iter().map(|(text, _)| Pattern::new(text)).collect(),
    };
    allowed_hosts.ensure(
        discovery.cluster.is_none() || !discovery.allowed_hosts.is_empty(),
        "is required with `cluster`: list the hosts that may be sent the password, such as \"ch-*.internal\"",
    )?;
    Ok(discovery)
}

fn port_map(node: &Node) -> Result<BTreeMap<u16, u16>> {
    let mut ports = BTreeMap::new();
    for (key, entry) in node.entries()? {
        let native: u16 =
            key.parse().map_err(|_| node.mistake("each key must be a native port, as in {9000: 8123}"))?;
        entry.ensure(ports.insert(native, http_port(&entry)?).is_none(), "duplicate key")?;
    }
    Ok(ports)
}
