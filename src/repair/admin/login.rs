//! The administrator's credentials. They come from the environment alone, never from the configuration.

use anyhow::{Context, Result, ensure};

use crate::config::{Secret, secret_from_environment};

pub struct Login {
    pub user: String,
    pub password: Secret,
    pub zookeeper_digest: Option<Secret>,
}

impl Login {
    pub fn from_environment() -> Result<Self> {
        let user = secret_from_environment("REPLWATCH_ADMIN_USER")?.filter(|user| !user.expose().is_empty());
        let (user, password) = user.zip(secret_from_environment("REPLWATCH_ADMIN_PASSWORD")?).context(
            "repair never writes as the configuration's user. Set REPLWATCH_ADMIN_USER, and \
             REPLWATCH_ADMIN_PASSWORD (which may be empty) or REPLWATCH_ADMIN_PASSWORD_FILE",
        )?;
        let digest = secret_from_environment("REPLWATCH_ADMIN_ZOOKEEPER_DIGEST")?;
        let zookeeper_digest = digest.filter(|digest| !digest.expose().is_empty());
        ensure!(
            zookeeper_digest.as_ref().is_none_or(|digest| digest.expose().contains(':')),
            "REPLWATCH_ADMIN_ZOOKEEPER_DIGEST: expected user:password"
        );
        Ok(Self { user: user.expose().to_owned(), password, zookeeper_digest })
    }
}
