//! The `object_stores` section, and the guard that keeps the write probe away from ClickHouse's objects.

use std::time::Duration;

use anyhow::{Result, bail};
use url::Url;

use super::http_url;
use crate::config::node::Node;
use crate::config::section::{Section, client_tls};
use crate::config::{Cluster, Hdfs, ObjectStore, S3, S3Credentials, StoreKind};

const DEFAULT_REGION: &str = "us-east-1";
const DEFAULT_ORPHAN_AGE: Duration = Duration::from_hours(24);

pub fn read(node: &Node) -> Result<ObjectStore> {
    let section = Section::new(node, &["name", "s3", "hdfs"])?;
    let kind = match (section.get("s3").optional(s3)?, section.get("hdfs").optional(hdfs)?) {
        (Some(s3), None) => StoreKind::S3(s3),
        (None, Some(hdfs)) => StoreKind::Hdfs(hdfs),
        _ => return Err(node.mistake("needs exactly one of `s3` and `hdfs`")),
    };
    Ok(ObjectStore { name: section.get("name").string()?, kind })
}

fn s3(node: &Node) -> Result<S3> {
    let keys = [
        "endpoint",
        "region",
        "bucket",
        "prefix",
        "ambient_credentials",
        "tls",
        "write_probe_prefix",
        "data_scan_interval",
        "orphan_age",
    ];
    let section = Section::with_secrets(node, &keys, &["access_key_id", "secret_access_key"])?;
    Ok(S3 {
        endpoint: section.get("endpoint").optional(endpoint)?,
        region: section.get("region").or(DEFAULT_REGION.to_owned(), Node::string)?,
        bucket: bucket(&section.get("bucket"))?,
        prefix: section.get("prefix").or(String::new(), prefix)?,
        credentials: credentials(&section, node)?,
        tls: client_tls(&section.get("tls"))?,
        write_probe_prefix: section.get("write_probe_prefix").optional(probe_prefix)?,
        data_scan_interval: section.get("data_scan_interval").optional(Node::interval)?,
        orphan_age: section.get("orphan_age").or(DEFAULT_ORPHAN_AGE, Node::duration)?,
    })
}

fn endpoint(node: &Node) -> Result<Url> {
    let url = http_url::plain(node.text()?, node)?;
    // A disk's <endpoint> in ClickHouse holds all three, and is the natural thing to paste.
    node.ensure(url.path() == "/", "must not have a path: that goes in `bucket` and `prefix`")?;
    Ok(url)
}

fn bucket(node: &Node) -> Result<String> {
    let name = node.string()?;
    node.ensure(
        !name.contains('/'),
        "expected only the bucket's name, with no s3://; a path goes in `prefix`",
    )?;
    Ok(name)
}

fn prefix(node: &Node) -> Result<String> {
    node.refuse_curly_quotes()?;
    Ok(node.verbatim()?.trim_start_matches('/').to_owned())
}

fn probe_prefix(node: &Node) -> Result<String> {
    let prefix = prefix(node)?;
    let folder = prefix.trim_end_matches('/');
    // A proxy or a store that resolves `..` would let the probe out of its folder.
    let is_folder = folder.split('/').all(|name| !matches!(name, "" | "." | ".."));
    node.ensure(is_folder, "expected a folder of its own, such as replwatch-probe/")?;
    Ok(format!("{folder}/"))
}

fn credentials(section: &Section, node: &Node) -> Result<S3Credentials> {
    let ambient = section.get("ambient_credentials").or(false, Node::flag)?;
    match (section.secret("access_key_id")?, section.secret("secret_access_key")?, ambient) {
        (None, None, true) => Ok(S3Credentials::Ambient),
        (Some(access_key_id), Some(secret_access_key), false) => {
            let is_filled = !access_key_id.expose().is_empty() && !secret_access_key.expose().is_empty();
            node.ensure(is_filled, "access_key_id or secret_access_key is empty")?;
            Ok(S3Credentials::Static { access_key_id, secret_access_key })
        }
        _ => {
            Err(node
                .mistake("needs either access_key_id and secret_access_key, or `ambient_credentials: true`"))
        }
    }
}

fn hdfs(node: &Node) -> Result<Hdfs> {
    let is_kerberos = |key: &str| ["kerberos", "keytab", "principal"].iter().any(|word| key.contains(word));
    node.ensure(
        !node.entries()?.iter().any(|(key, _)| is_kerberos(key)),
        "Kerberos is not supported: WebHDFS is read with simple authentication, as `user`",
    )?;
    let section = Section::new(node, &["namenodes", "path", "user", "tls"])?;
    let path = section.get("path");
    path.ensure(path.text()?.starts_with('/'), "expected an absolute path, such as /clickhouse")?;
    Ok(Hdfs {
        namenodes: namenodes(&section.get("namenodes"))?,
        path: path.string()?,
        user: section.get("user").optional(Node::string)?,
        tls: client_tls(&section.get("tls"))?,
    })
}

fn namenodes(node: &Node) -> Result<Vec<Url>> {
    let mut urls = Vec::new();
    for (text, item) in node.words()? {
        item.ensure(
            !text.starts_with("hdfs://"),
            "is the RPC address: use the web one, such as http://nn1:9870",
        )?;
        let url = http_url::plain(text, &item)?;
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    node.ensure(!urls.is_empty(), "needs at least one URL, such as http://nn1:9870")?;
    Ok(urls)
}

/// Buckets are compared by name alone, across clusters, because one store can have several addresses.
pub fn check_write_probes(clusters: &[Cluster]) -> Result<()> {
    let mut stores = Vec::new();
    for (cluster_index, cluster) in clusters.iter().enumerate() {
        for (store_index, store) in cluster.object_stores.iter().enumerate() {
            if let StoreKind::S3(s3) = &store.kind {
                stores.push((format!("clusters[{cluster_index}].object_stores[{store_index}].s3"), s3));
            }
        }
    }
    for (path, s3) in &stores {
        let Some(probe) = &s3.write_probe_prefix else { continue };
        for (other_path, other) in stores.iter().filter(|(_, other)| other.bucket == s3.bucket) {
            if probe.starts_with(other.prefix.as_str()) || other.prefix.starts_with(probe.as_str()) {
                bail!(
                    "{path}.write_probe_prefix: overlaps {other_path}.prefix, and the probe must never write \
                     among ClickHouse's objects (an empty prefix is the whole bucket)"
                );
            }
        }
    }
    Ok(())
}
