//! Whether a server has a working session with each ensemble that it uses.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::base::failure::{Cause, Failure};
use crate::base::parse::error_text::code;
use crate::base::row::flag;
use crate::collect::collector::Collector;
use crate::collect::watch::{Connection, Poll};
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::collector::CollectorId;

#[derive(Default)]
pub struct Sessions;

impl Collector for Sessions {
    /// By the server's name for the ensemble.
    type Output = BTreeMap<String, bool>;
    const ID: CollectorId = CollectorId::Sessions;

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        let known = poll
            .watch
            .snapshot
            .borrow()
            .replicas
            .current(poll.target)
            .map(|listing| listing.any_writable.clone());
        let mut sessions = known.unwrap_or_default();
        if !sessions.is_empty() && sessions.values().all(|&proven| proven) {
            return Ok(sessions);
        }
        // A read-only replica proves nothing: its session shows as expired for other faults too.
        // But an auxiliary ensemble that was never reached has no row.
        let auxiliary: Vec<String> =
            sessions.keys().filter(|name| *name != DEFAULT_ENSEMBLE).cloned().collect();
        sessions.retain(|_, proven| *proven);
        let asked = match ask(&server).await {
            Err(failure) if failure.code == Some(code::NO_ELEMENTS_IN_CONFIG) => Vec::new(),
            // The server answers other queries, so it is the ensemble that it waits for.
            Err(failure) if matches!(failure.cause, Cause::NoSession | Cause::Timeout) => {
                poll.server()?.client.with_query_id(String::new()).row::<IgnoredAny>("SELECT 1").await?;
                vec![Session { name: DEFAULT_ENSEMBLE.to_owned(), is_expired: true }]
            }
            asked => asked?,
        };
        for session in asked {
            sessions.entry(session.name).or_insert(!session.is_expired);
        }
        if server.info.schema.has_table("zookeeper_connection") {
            auxiliary.into_iter().for_each(|name| _ = sessions.entry(name).or_insert(false));
        }
        Ok(sessions)
    }
}

#[derive(Deserialize)]
struct Session {
    name: String,
    #[serde(deserialize_with = "flag")]
    is_expired: bool,
}

async fn ask(server: &Connection) -> Result<Vec<Session>, Failure> {
    let schema = &server.info.schema;
    if schema.has_table("zookeeper_connection") {
        return server.client.rows("SELECT name, is_expired FROM system.zookeeper_connection").await;
    }
    if !schema.has_table("zookeeper") {
        return Ok(Vec::new());
    }
    server.client.rows::<IgnoredAny>("SELECT count() FROM system.zookeeper WHERE path = '/'").await?;
    Ok(vec![Session { name: DEFAULT_ENSEMBLE.to_owned(), is_expired: false }])
}
