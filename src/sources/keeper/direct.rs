//! The direct client. It keeps to what ClickHouse Keeper accepts too: getData, getChildren and digest
//! auth, with no watches and no multi-reads.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use futures::stream::{FuturesOrdered, StreamExt};
use tokio::sync::Mutex;
use zookeeper_client::{Client, Error, SessionState, TlsOptions};

use super::{Meter, Znode};
use crate::base::failure::{Cause, Failure, within};
use crate::base::limits;
use crate::config::{Ensemble, Tls};

const IN_FLIGHT: usize = 128;

pub struct Direct {
    config: Ensemble,
    timeout: Duration,
    session: Mutex<Option<Client>>,
}

trait Reply {
    fn bytes(&self) -> usize;
}

impl Reply for Znode {
    fn bytes(&self) -> usize {
        self.value.len()
    }
}

impl Reply for Vec<String> {
    fn bytes(&self) -> usize {
        self.iter().map(String::len).sum()
    }
}

impl Direct {
    pub fn new(config: Ensemble, timeout: Duration) -> Self {
        Self { config, timeout, session: Mutex::default() }
    }

    pub async fn list(&self, paths: &[String], meter: &Meter) -> Result<Vec<Vec<String>>, Failure> {
        let lists = self.each(paths, meter, |client, path| async move { client.list_children(&path).await });
        Ok(lists.await?.into_iter().map(Option::unwrap_or_default).collect())
    }

    pub async fn get(&self, paths: &[String], meter: &Meter) -> Result<Vec<Option<Znode>>, Failure> {
        self.each(paths, meter, |client, path| async move {
            let (value, stat) = client.get_data(&path).await?;
            Ok(Znode {
                value: String::from_utf8_lossy(&value).into_owned(),
                version: stat.version,
                czxid: stat.czxid,
                created_unix_millis: stat.ctime,
                modified_unix_millis: stat.mtime,
                ephemeral: stat.ephemeral_owner != 0,
                children: stat.num_children.try_into().unwrap_or(0),
            })
        })
        .await
    }

    /// After any failure the session is dropped: it may be expired, or hold requests that hang.
    async fn each<T: Reply, F: Future<Output = Result<T, Error>>>(
        &self,
        paths: &[String],
        meter: &Meter,
        read: impl Fn(Client, String) -> F,
    ) -> Result<Vec<Option<T>>, Failure> {
        // The client panics on some short replies.
        let result = AssertUnwindSafe(self.pipeline(paths, meter, read)).catch_unwind().await;
        let result = result.unwrap_or_else(|_| Err(Failure::new(Cause::BadReply, "a malformed reply")));
        if result.is_err() {
            *self.session.lock().await = None;
        }
        result
    }

    async fn pipeline<T: Reply, F: Future<Output = Result<T, Error>>>(
        &self,
        paths: &[String],
        meter: &Meter,
        read: impl Fn(Client, String) -> F,
    ) -> Result<Vec<Option<T>>, Failure> {
        let client = self.client().await?;
        let (mut waiting, mut replies) = (FuturesOrdered::new(), Vec::with_capacity(paths.len()));
        let (mut unsent, mut bytes) = (paths.iter(), 0);
        loop {
            if waiting.len() < IN_FLIGHT
                && let Some(path) = unsent.next()
            {
                meter.take(1).await;
                let mut reply =
                    Box::pin(futures::future::maybe_done(read(client.clone(), self.rooted(path))));
                // The first poll sends the request, now that the budget allows it.
                let _ = futures::poll!(&mut reply);
                waiting.push_back(async move {
                    (&mut reply).await;
                    reply.as_mut().take_output()
                });
                continue;
            }
            let next = tokio::time::timeout(self.timeout, waiting.next()).await;
            match next.map_err(|_| Failure::timeout(self.timeout))?.flatten() {
                None => return Ok(replies),
                Some(Ok(reply)) => {
                    // The client has read one whole reply by now: it has no limit of its own.
                    bytes += reply.bytes();
                    if bytes > limits::REPLY_BYTES {
                        return Err(Failure::limit("bytes in one reading of znodes", limits::REPLY_BYTES));
                    }
                    replies.push(Some(reply));
                }
                Some(Err(Error::NoNode)) => replies.push(None),
                Some(Err(error)) => return Err(failure(&error)),
            }
        }
    }

    fn rooted(&self, path: &str) -> String {
        match (self.config.chroot.as_deref().map(|root| root.trim_end_matches('/')), path) {
            (None | Some(""), _) => path.to_owned(),
            (Some(root), "/") => root.to_owned(),
            (Some(root), _) => format!("{root}{path}"),
        }
    }

    async fn client(&self) -> Result<Client, Failure> {
        within(self.timeout, async {
            let mut session = self.session.lock().await;
            if let Some(client) =
                session.as_ref().filter(|client| client.state() == SessionState::SyncConnected)
            {
                return Ok(client.clone());
            }
            *session = None;
            let client = self.connect().await.map_err(|error| failure(&error))?;
            Ok(session.insert(client).clone())
        })
        .await
    }

    async fn connect(&self) -> Result<Client, Error> {
        // Each member gets a part of the time, so that a hung one does not use it all.
        let members = u32::try_from(self.config.hosts.len()).unwrap_or(1).clamp(1, 3);
        let mut connector = Client::connector()
            .with_session_timeout((self.timeout * 3).max(Duration::from_secs(10)))
            .with_connection_timeout((self.timeout / members).max(Duration::from_secs(1)))
            .with_fail_eagerly();
        if let Some(digest) = &self.config.digest {
            connector = connector.with_auth("digest", digest.expose().as_bytes());
        }
        let hosts = self.config.hosts.join(",");
        match &self.config.tls {
            Some(tls) => connector.with_tls(tls_options(tls)?).secure_connect(&hosts).await,
            None => connector.connect(&hosts).await,
        }
    }
}

fn tls_options(tls: &Tls) -> Result<TlsOptions, Error> {
    let roots = match &tls.ca_pem {
        Some(pem) => String::from_utf8_lossy(pem).into_owned(),
        None => system_roots(),
    };
    let options = TlsOptions::new().with_pem_ca(&roots)?;
    match &tls.identity {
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

fn failure(error: &Error) -> Failure {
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
