//! Opening a session, for the direct client and for that of `repair`. A test keeps all else from it.

use std::time::Duration;

use zookeeper_client::{Client, Error, TlsOptions};

use crate::base::failure::{Cause, Failure};
use crate::config::{Ensemble, Identity, Tls};

pub fn rooted(config: &Ensemble, path: &str) -> String {
    match (config.chroot.as_deref().map(|root| root.trim_end_matches('/')), path) {
        (None | Some(""), _) => path.to_owned(),
        (Some(root), "/") => root.to_owned(),
        (Some(root), _) => format!("{root}{path}"),
    }
}

pub async fn connect(config: &Ensemble, timeout: Duration) -> Result<Client, Error> {
    // Each member gets a part of the time, so that a hung one does not use it all.
    let members = u32::try_from(config.hosts.len()).unwrap_or(1).clamp(1, 3);
    let mut connector = Client::connector()
        .with_session_timeout((timeout * 3).max(Duration::from_secs(10)))
        .with_connection_timeout((timeout / members).max(Duration::from_secs(1)))
        // So that it keeps to the oldest form of each request, which every Keeper knows.
        .with_server_version(3, 4, 0)
        .with_fail_eagerly();
    if let Some(digest) = &config.digest {
        connector = connector.with_auth("digest", digest.expose().as_bytes());
    }
    let hosts = config.hosts.join(",");
    match &config.tls {
        Some(tls) => connector.with_tls(tls_options(tls)?).secure_connect(&hosts).await,
        None => connector.connect(&hosts).await,
    }
}

fn tls_options(tls: &Tls) -> Result<TlsOptions, Error> {
    let roots = match &tls.ca_pem {
        Some(pem) => String::from_utf8_lossy(pem).into_owned(),
        None => system_roots(),
    };
    let options = TlsOptions::new().with_pem_ca(&roots)?;
    match tls.identity.as_ref().map(Identity::pair) {
        Some(own) => options.with_pem_identity(&String::from_utf8_lossy(&own.cert_pem), own.key_pem.expose()),
        None => Ok(options),
    }
}

/// The client takes roots only as PEM.
fn system_roots() -> String {
    use base64::Engine;

    let pem = |der: &[u8]| {
        let body = base64::engine::general_purpose::STANDARD.encode(der);
        format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
    };
    rustls_native_certs::load_native_certs().certs.iter().map(|certificate| pem(certificate)).collect()
}

pub fn failure(error: &Error) -> Failure {
    let cause = match error {
        Error::NoAuth | Error::AuthFailed => Cause::AuthFailed,
        Error::Timeout => Cause::Timeout,
        Error::Throttled | Error::QuotaExceeded => Cause::Throttled,
        Error::UnmarshalError { .. } | Error::MarshallingError => Cause::BadReply,
        Error::BadArguments(_) => Cause::Other,
        _ => Cause::Unreachable,
    };
    Failure::from_error(cause, error).context("ZooKeeper")
}
