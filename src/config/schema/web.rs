//! The Prometheus exporters' web-config file. A setting that replwatch cannot honour is refused, since ignoring
//! it could leave the port more open than the operator believes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use super::Surroundings;
use super::certificates::{authority, identity};
use super::checks::optional;
use super::scalars::Text;
use super::shapes::{Section, unsupported};
use crate::config::mistake::{At, mistake};
use crate::config::syntax::Syntax;
use crate::config::{ClientAuth, Secret, Web, WebTls};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WebKeys {
    tls_server_config: Option<Section<ServerTlsKeys>>,
    basic_auth_users: Section<BTreeMap<String, Text>>,
    #[serde(rename = "http_server_config", alias = "rate_limit", deserialize_with = "unsupported")]
    _unsupported: (),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerTlsKeys {
    cert_file: Option<Text>,
    key_file: Option<Text>,
    client_ca_file: Option<Text>,
    client_auth_type: Option<Text>,
    min_version: Option<Text>,
    #[serde(rename = "cert", alias = "key", alias = "client_ca", alias = "client_allowed_sans")]
    #[serde(alias = "cipher_suites", alias = "prefer_server_cipher_suites", alias = "curve_preferences")]
    #[serde(alias = "max_version", deserialize_with = "unsupported")]
    _unsupported: (),
}

pub fn load(name: &str, surroundings: Surroundings) -> Result<Web> {
    let text = surroundings.file_text(name)?;
    let path = surroundings.directory.join(name);
    let surroundings = Surroundings { directory: path.parent().unwrap_or(Path::new(".")), ..surroundings };
    let web = Syntax::Yaml.decode::<WebKeys>(&text).and_then(|keys| keys.validate(surroundings));
    web.map_err(|error| anyhow!("{}: {error:#}", path.display()))
}

impl WebKeys {
    fn validate(&self, surroundings: Surroundings) -> Result<Web> {
        let tls = optional("tls_server_config", self.tls_server_config.as_ref(), |keys| {
            keys.validate(surroundings)
        })?;
        let mut basic_auth_users = BTreeMap::new();
        for (user, hash) in self.basic_auth_users.iter() {
            basic_auth_users.insert(user.clone(), bcrypt_hash(hash).at(format!("basic_auth_users.{user}"))?);
        }
        Ok(Web { tls, basic_auth_users })
    }
}

impl ServerTlsKeys {
    fn validate(&self, surroundings: Surroundings) -> Result<WebTls> {
        let identity = identity(self.cert_file.as_deref(), self.key_file.as_deref(), surroundings)?
            .context("needs cert_file and key_file")?;
        let client_ca_pem =
            optional("client_ca_file", self.client_ca_file.as_deref(), |name| authority(name, surroundings))?;
        let client_auth =
            optional("client_auth_type", self.client_auth_type.as_deref(), client_auth)?.unwrap_or_default();
        ensure!(
            client_ca_pem.is_some() == (client_auth != ClientAuth::None),
            "client_ca_file and a client_auth_type that verifies go together"
        );
        let min_tls13 = match self.min_version.as_deref() {
            None | Some("TLS12") => false,
            Some("TLS13") => true,
            Some(_) => return Err(mistake("min_version", "expected TLS12 or TLS13")),
        };
        Ok(WebTls { identity, client_ca_pem, client_auth, min_tls13 })
    }
}

fn client_auth(name: &str) -> Result<ClientAuth> {
    match name {
        "NoClientCert" => Ok(ClientAuth::None),
        "VerifyClientCertIfGiven" => Ok(ClientAuth::VerifyIfGiven),
        "RequireAndVerifyClientCert" => Ok(ClientAuth::Require),
        _ => bail!("expected NoClientCert, VerifyClientCertIfGiven or RequireAndVerifyClientCert"),
    }
}

fn bcrypt_hash(text: &str) -> Result<Secret> {
    let is_hash = text.parse::<bcrypt::HashParts>().is_ok();
    ensure!(is_hash, "expected a bcrypt hash, as `htpasswd -nBC 10 USER` prints after the colon");
    Ok(Secret::new(text))
}
