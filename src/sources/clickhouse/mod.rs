//! Read-only queries over ClickHouse's HTTP interface, as JSONEachRow, which every version speaks.
//!
//! No setting is ever sent, because a `readonly=1` user may send none.

mod errors;
mod row;
mod schema;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::CONNECTION;
use serde::de::{DeserializeOwned, IgnoredAny};
use url::Url;

pub use self::row::{flag, number};
pub use self::schema::{SYSTEM_TABLES, Schema};
use super::http;
use crate::config::{self, Secret};
use crate::failure::{Cause, Failure, within};
use crate::limits;
use crate::parse::error_text::code;

/// A scan may take this long, provided that the server keeps answering pings.
const SCAN_DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct ClickHouse {
    peer: Arc<Peer>,
    query_id: String,
    reconnects: bool,
}

struct Peer {
    http: reqwest::Client,
    url: Url,
    user: String,
    password: Option<Secret>,
    timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Reply {
    Whole,
    Streamed,
}

impl ClickHouse {
    /// With `pinned`, the URL's host is not looked up, though TLS still checks its name.
    pub fn new(
        url: &Url,
        pinned: Option<IpAddr>,
        config: &config::ClickHouse,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let mut builder = http::builder(&config.tls)?;
        if let (Some(ip), Some(host)) = (pinned, url.host_str()) {
            builder = builder.resolve(host, SocketAddr::new(ip, 0));
        }
        let peer = Peer {
            http: builder.build().map_err(http::failure)?,
            url: url.clone(),
            user: config.user.clone(),
            password: config.password.clone(),
            timeout,
        };
        Ok(Self { peer: Arc::new(peer), query_id: String::new(), reconnects: false })
    }

    /// The server runs one query of an id at a time, so a hung query is never joined by a second.
    pub fn with_query_id(&self, query_id: String) -> Self {
        Self { query_id, ..self.clone() }
    }

    /// Closes the connection after each query, so that a load balancer chooses a backend anew.
    pub fn reconnecting(&self) -> Self {
        Self { reconnects: true, ..self.clone() }
    }

    pub async fn rows<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>, Failure> {
        let mut rows = Vec::new();
        self.each_row(sql, |row| {
            rows.push(row);
            Ok(())
        })
        .await?;
        Ok(rows)
    }

    pub async fn row<T: DeserializeOwned>(&self, sql: &str) -> Result<T, Failure> {
        let row = self.rows(sql).await?.pop();
        row.ok_or_else(|| Failure::new(Cause::BadReply, "an empty reply; is this ClickHouse's HTTP port?"))
    }

    /// Like `rows`, without keeping them. On failure, some rows may have been visited.
    pub async fn each_row<T: DeserializeOwned>(
        &self,
        sql: &str,
        visit: impl FnMut(T) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        within(self.peer.timeout, self.query(sql, Reply::Whole, visit)).await
    }

    /// Streams a result that may be large and slow. It fails as soon as the server stops answering.
    pub async fn scan<T: DeserializeOwned>(
        &self,
        sql: &str,
        visit: impl FnMut(T) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let pinger = self.with_query_id(format!("{}-ping", self.query_id));
        let pings = async {
            loop {
                tokio::time::sleep(self.peer.timeout).await;
                pinger.row::<IgnoredAny>("SELECT 1").await?;
            }
        };
        tokio::select! {
            done = within(SCAN_DEADLINE, self.query(sql, Reply::Streamed, visit)) => done,
            failed = pings => failed,
        }
    }

    /// The lines of a statement that takes no FORMAT, such as `SHOW GRANTS`.
    pub async fn lines(&self, sql: &str) -> Result<Vec<String>, Failure> {
        within(self.peer.timeout, async {
            let body = http::body(self.send(sql, Reply::Whole).await?, limits::ROW_BYTES).await?;
            Ok(String::from_utf8_lossy(&body).lines().map(str::to_owned).collect())
        })
        .await
    }

    async fn query<T: DeserializeOwned>(
        &self,
        sql: &str,
        reply: Reply,
        mut visit: impl FnMut(T) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut response = self.send(&format!("{sql} FORMAT JSONEachRow"), reply).await?;
        let (mut pending, mut total) = (Vec::new(), 0usize);
        while let Some(chunk) = response.chunk().await.map_err(http::failure)? {
            total = total.saturating_add(chunk.len());
            if reply == Reply::Whole && total > limits::REPLY_BYTES {
                return Err(Failure::limit("bytes in one reply", limits::REPLY_BYTES));
            }
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                pending.extend_from_slice(piece);
                if pending.len() > limits::ROW_BYTES {
                    return Err(Failure::limit("bytes in one row", limits::ROW_BYTES));
                }
                if pending.ends_with(b"\n") {
                    if let Some(row) = self.decode(&pending)? {
                        visit(row)?;
                    }
                    pending.clear();
                }
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
        self.decode::<T>(&pending)?;
        Err(Failure::new(Cause::BadReply, "the reply ends in the middle of a row"))
    }

    /// An exception in mid-stream comes after a 200, as text or as a row of its own.
    fn decode<T: DeserializeOwned>(&self, line: &[u8]) -> Result<Option<T>, Failure> {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        if line.is_empty() || line == "__exception__" {
            return Ok(None);
        }
        if !line.starts_with("{\"") || line.starts_with("{\"exception\":") {
            return Err(errors::failure(None, &self.without_password(line)));
        }
        serde_json::from_str(line).map(Some).map_err(|error| {
            Failure::new(Cause::BadReply, self.without_password(&format!("unexpected row: {error}")))
        })
    }

    async fn send(&self, sql: &str, reply: Reply) -> Result<reqwest::Response, Failure> {
        if !["SELECT ", "SHOW GRANTS", "CHECK GRANT "].iter().any(|read| sql.starts_with(read)) {
            return Err(Failure::new(Cause::Other, "refused to send a statement that is not a read"));
        }
        // The server frees a query's id a moment after it has answered, hence the brief retries.
        let mut retries = [10, 50, 250].into_iter();
        loop {
            match (self.send_once(sql, reply).await, retries.next()) {
                (Err(failure), Some(millis)) if failure.code == Some(code::SAME_QUERY_ID) => {
                    tokio::time::sleep(Duration::from_millis(millis)).await;
                }
                (result, _) => return result,
            }
        }
    }

    async fn send_once(&self, sql: &str, reply: Reply) -> Result<reqwest::Response, Failure> {
        let peer = &self.peer;
        let mut request = peer
            .http
            .post(peer.url.clone())
            .basic_auth(&peer.user, peer.password.as_ref().map(Secret::expose))
            .query(&[("query_id", &self.query_id)])
            .body(sql.to_owned());
        if reply == Reply::Whole {
            request = request.query(&[("wait_end_of_query", "1")]);
        }
        if self.reconnects {
            request = request.header(CONNECTION, "close");
        }
        let response = request.send().await.map_err(http::failure)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = http::body(response, limits::ROW_BYTES).await?;
        Err(errors::failure(Some(status), &self.without_password(&String::from_utf8_lossy(&body))))
    }

    /// A proxy's error page may echo the request.
    fn without_password(&self, text: &str) -> String {
        match self.peer.password.as_ref().map(Secret::expose) {
            // A very short password would be found in every word, and given away by the holes.
            Some(password) if password.len() > 3 => text.replace(password, "[hidden]"),
            _ => text.to_owned(),
        }
    }
}
