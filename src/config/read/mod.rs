//! From the tree to the types, one file for each part of the configuration.

mod alerts;
mod clickhouse;
mod http_url;
mod stores;
mod web;
mod zookeeper;

use std::net::SocketAddr;

use anyhow::Result;

pub use self::clickhouse::servers;
use super::node::Node;
use super::section::Section;
use super::{Cluster, Config, RuleSpec, TableFilter, TablePattern, Web, ZeroCopy};

pub fn config(node: &Node, rules: &[RuleSpec]) -> Result<Config> {
    let keys = ["listen", "interval", "timeout", "external_url", "web_config_file", "clusters", "alerts"];
    let section = Section::new(node, &keys)?;
    let default = Config::default();
    let config = Config {
        listen: section.get("listen").or(default.listen, listen)?,
        interval: section.get("interval").or(default.interval, Node::interval)?,
        timeout: section.get("timeout").or(default.timeout, Node::interval)?,
        external_url: section.get("external_url").optional(|url| http_url::plain(url.text()?, url))?,
        web: section.get("web_config_file").or(Web::default(), web::read)?,
        clusters: named_list(&section.get("clusters"), cluster, |cluster| &cluster.name)?,
        alerts: alerts::read(&section.get("alerts"), rules)?,
    };
    stores::check_write_probes(&config.clusters)?;
    Ok(config)
}

fn listen(node: &Node) -> Result<SocketAddr> {
    let address = match node.text().unwrap_or_default().rsplit_once(':') {
        // As Prometheus and its exporters read it.
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        Some((host, port)) => format!("{host}:{port}"),
        None => String::new(),
    };
    address.parse().map_err(|_| node.mistake("expected an IP address and a port, such as 127.0.0.1:9917"))
}

/// A list whose items' names become label values, and so must differ.
fn named_list<T>(node: &Node, read: fn(&Node) -> Result<T>, name: fn(&T) -> &String) -> Result<Vec<T>> {
    let mut list: Vec<T> = Vec::new();
    for item in node.items() {
        let next = read(&item)?;
        if let Some(earlier) = list.iter().position(|other| name(other) == name(&next)) {
            return Err(item.mistake(format!("duplicate name: entry [{earlier}] has it too")));
        }
        list.push(next);
    }
    Ok(list)
}

fn cluster(node: &Node) -> Result<Cluster> {
    let section =
        Section::new(node, &["name", "clickhouse", "zookeeper", "zero_copy", "object_stores", "tables"])?;
    Ok(Cluster {
        name: section.get("name").string()?,
        clickhouse: clickhouse::read(&section.get("clickhouse"))?,
        zookeeper: zookeeper::read(&section.get("zookeeper"))?,
        zero_copy: zero_copy(&section.get("zero_copy"))?,
        object_stores: named_list(&section.get("object_stores"), stores::read, |store| &store.name)?,
        tables: table_filter(&section.get("tables"))?,
    })
}

fn zero_copy(node: &Node) -> Result<ZeroCopy> {
    let section = Section::new(node, &["interval", "grace", "exclusive_root"])?;
    let default = ZeroCopy::default();
    Ok(ZeroCopy {
        interval: section.get("interval").or(default.interval, Node::interval)?,
        grace: section.get("grace").or(default.grace, Node::duration)?,
        exclusive_root: section.get("exclusive_root").or(default.exclusive_root, Node::flag)?,
    })
}

fn table_filter(node: &Node) -> Result<TableFilter> {
    let section = Section::new(node, &["include", "exclude"])?;
    Ok(TableFilter {
        include: table_patterns(&section.get("include"))?,
        exclude: table_patterns(&section.get("exclude"))?,
    })
}

fn table_patterns(node: &Node) -> Result<Vec<TablePattern>> {
    let mut patterns = Vec::new();
    for (text, item) in node.words()? {
        let pattern = TablePattern::new(text);
        let is_complete = !pattern.database.text().is_empty() && !pattern.table.text().is_empty();
        item.ensure(is_complete, "expected `database` or `database.table`, with the wildcards * and ?")?;
        patterns.push(pattern);
    }
    Ok(patterns)
}
