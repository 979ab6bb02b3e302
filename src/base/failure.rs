//! Why something could not be seen. Failures are data: they end up in the snapshot, metrics and alerts.

use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::text;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Unreachable,
    Timeout,
    Tls,
    AuthFailed,
    MissingGrant,
    Denied,
    NotFound,
    Throttled,
    Limit,
    BadReply,
    LoadBalancer,
    /// A setting in the ClickHouse user's profile cuts or breaks replies.
    AlteredReplies,
    /// ClickHouse answered, but could not reach its ensemble.
    NoSession,
    Panic,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    /// One printable line.
    pub message: String,
    /// ClickHouse's error code, if ClickHouse gave one.
    pub code: Option<u32>,
}

impl Failure {
    pub fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self { cause, message: text::one_line(message.as_ref(), 400), code: None }
    }

    /// The message is the error's whole source chain, since the root cause is at its end.
    pub fn from_error(cause: Cause, error: &dyn Error) -> Self {
        let chain = std::iter::successors(Some(error), |&error| error.source());
        let mut links: Vec<String> = chain.map(ToString::to_string).collect();
        links.dedup();
        Self::new(cause, links.join(": "))
    }

    pub fn timeout(after: std::time::Duration) -> Self {
        Self::new(Cause::Timeout, format!("no answer within {}", text::span(after)))
    }

    pub fn limit(what: &str, limit: usize) -> Self {
        Self::new(Cause::Limit, format!("more than {limit} {what}"))
    }

    pub fn context(mut self, operation: &str) -> Self {
        self.message = format!("{}: {}", text::one_line(operation, 200), self.message);
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Failure {}

/// Gives up on `work` after `deadline`. None of the clients has a whole-request deadline of its own.
pub async fn within<T>(
    deadline: std::time::Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(deadline, work).await.unwrap_or_else(|_| Err(Failure::timeout(deadline)))
}
