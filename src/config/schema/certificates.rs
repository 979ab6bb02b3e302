//! The `tls` section. Certificates are checked at load, so that a bad one is not first seen as a sick server.

use anyhow::{Result, bail};
use serde::Deserialize;

use super::Surroundings;
use super::checks::optional;
use super::scalars::Text;
use crate::config::mistake::At;
use crate::config::{Identity, Pair, PairFiles, Tls, tls};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsKeys {
    ca_file: Option<Text>,
    cert_file: Option<Text>,
    key_file: Option<Text>,
}

impl TlsKeys {
    pub fn validate(&self, surroundings: Surroundings) -> Result<Tls> {
        Ok(Tls {
            ca_pem: optional("ca_file", self.ca_file.as_deref(), |name| authority(name, surroundings))?,
            identity: identity(self.cert_file.as_deref(), self.key_file.as_deref(), surroundings)?,
        })
    }
}

pub fn authority(ca_file: &str, surroundings: Surroundings) -> Result<Vec<u8>> {
    let pem = surroundings.file_text(ca_file)?.into_bytes();
    tls::roots(&pem)?;
    Ok(pem)
}

pub fn identity(
    cert_file: Option<&str>,
    key_file: Option<&str>,
    surroundings: Surroundings,
) -> Result<Option<Identity>> {
    let (cert_file, key_file) = match (cert_file, key_file) {
        (None, None) => return Ok(None),
        (Some(cert_file), Some(key_file)) => (cert_file, key_file),
        _ => bail!("cert_file and key_file go together"),
    };
    let pair = Pair {
        cert_pem: surroundings.file_text(cert_file).at("cert_file")?.into_bytes(),
        key_pem: surroundings.file_text(key_file).at("key_file")?.into(),
    };
    let files = PairFiles {
        cert: surroundings.directory.join(cert_file),
        key: surroundings.directory.join(key_file),
    };
    Identity::new(files, pair).map(Some)
}
