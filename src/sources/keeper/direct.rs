//! The direct client. It keeps to what ClickHouse Keeper accepts too: getData, getChildren and digest
//! auth, with no watches and no multi-reads.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use futures::stream::{FuturesOrdered, StreamExt};
use tokio::sync::Mutex;
use zookeeper_client::{Client, Error, SessionState};

use super::plumbing::{connect, failure, rooted};
use super::{Meter, Znode};
use crate::base::failure::{Cause, Failure, within};
use crate::base::limits;
use crate::config::Ensemble;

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
                    Box::pin(futures::future::maybe_done(read(client.clone(), rooted(&self.config, path))));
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

    async fn client(&self) -> Result<Client, Failure> {
        within(self.timeout, async {
            let mut session = self.session.lock().await;
            if let Some(client) =
                session.as_ref().filter(|client| client.state() == SessionState::SyncConnected)
            {
                return Ok(client.clone());
            }
            *session = None;
            let client = connect(&self.config, self.timeout).await.map_err(|error| failure(&error))?;
            Ok(session.insert(client).clone())
        })
        .await
    }
}
