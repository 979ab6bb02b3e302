//! The Prometheus exporters' web-config file. A setting that replwatch cannot honour is refused, since ignoring
//! it could leave the port more open than the operator believes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::config::node::{Node, Surroundings};
use crate::config::section::{Section, authority};
use crate::config::{ClientAuth, Secret, Web, WebTls, tree};

const UNSUPPORTED: &[&str] = &[
    "cert",
    "cipher_suites",
    "client_allowed_sans",
    "client_ca",
    "curve_preferences",
    "http_server_config",
    "key",
    "max_version",
    "prefer_server_cipher_suites",
    "rate_limit",
];

pub fn read(node: &Node) -> Result<Web> {
    let (path, text) = (node.file_path()?, node.file_text()?);
    let surroundings =
        Surroundings { directory: path.parent().unwrap_or(Path::new(".")), ..node.surroundings };
    let read = tree::from_yaml(&text).and_then(|value| web(&Node::root(&value, surroundings)));
    read.map_err(|error| node.mistake(format!("{}: {error:#}", path.display())))
}

fn web(node: &Node) -> Result<Web> {
    let section = supported(node, &["tls_server_config", "basic_auth_users"])?;
    Ok(Web {
        tls: section.get("tls_server_config").optional(tls)?,
        basic_auth_users: users(&section.get("basic_auth_users"))?,
    })
}

fn supported<'a>(node: &Node<'a>, keys: &[&str]) -> Result<Section<'a>> {
    for (key, entry) in node.entries()? {
        entry.ensure(!UNSUPPORTED.contains(&key), "is not supported by replwatch")?;
    }
    Section::new(node, keys)
}

fn tls(node: &Node) -> Result<WebTls> {
    let section =
        supported(node, &["cert_file", "key_file", "client_ca_file", "client_auth_type", "min_version"])?;
    let identity = section.identity()?.ok_or_else(|| node.mistake("needs cert_file and key_file"))?;
    let client_ca_pem = section.get("client_ca_file").optional(authority)?;
    let client_auth = section.get("client_auth_type").or(ClientAuth::None, client_auth)?;
    node.ensure(
        client_ca_pem.is_some() == (client_auth != ClientAuth::None),
        "client_ca_file and a client_auth_type that verifies go together",
    )?;
    Ok(WebTls {
        identity,
        client_ca_pem,
        client_auth,
        min_tls13: section.get("min_version").or(false, is_tls13)?,
    })
}

fn client_auth(node: &Node) -> Result<ClientAuth> {
    match node.text()? {
        "NoClientCert" => Ok(ClientAuth::None),
        "VerifyClientCertIfGiven" => Ok(ClientAuth::VerifyIfGiven),
        "RequireAndVerifyClientCert" => Ok(ClientAuth::Require),
        _ => {
            Err(node.mistake("expected NoClientCert, VerifyClientCertIfGiven or RequireAndVerifyClientCert"))
        }
    }
}

fn is_tls13(node: &Node) -> Result<bool> {
    match node.text().unwrap_or_default() {
        "TLS12" => Ok(false),
        "TLS13" => Ok(true),
        _ => Err(node.mistake("expected TLS12 or TLS13")),
    }
}

fn users(node: &Node) -> Result<BTreeMap<String, Secret>> {
    let mut users = BTreeMap::new();
    for (name, entry) in node.entries()? {
        let hash = entry.text().unwrap_or_default();
        let is_hash = hash.parse::<bcrypt::HashParts>().is_ok();
        entry.ensure(is_hash, "expected a bcrypt hash, as `htpasswd -nBC 10 USER` prints after the colon")?;
        users.insert(name.to_owned(), Secret::new(hash));
    }
    Ok(users)
}
