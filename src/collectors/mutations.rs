//! Unfinished mutations.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Collector, OfTable, Scope, Stage};
use crate::failure::Failure;
use crate::parse::error_text;
use crate::snapshot::ByTable;
use crate::sources::clickhouse::number;
use crate::watch::{Poll, Setup};

/// A table's oldest unfinished mutation. The later ones wait for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unfinished {
    pub id: String,
    #[serde(deserialize_with = "number")]
    pub age_seconds: u64,
    #[serde(deserialize_with = "number")]
    pub parts_left: i64,
    pub fail_reason: String,
    /// How many are unfinished in all.
    #[serde(deserialize_with = "number")]
    pub count: u64,
}

#[derive(Default)]
pub struct Mutations;

impl Collector for Mutations {
    type Output = ByTable<Unfinished>;
    const SCOPE: Scope = Scope::Server;
    const STAGE: Stage = Stage::Detail;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.interval * 4)
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        let sql = format!(
            "SELECT database, table, min(mutation_id) AS id, greatest(now() - min(create_time), 0) AS age_seconds, \
             argMin(parts_to_do, mutation_id) AS parts_left, count() AS count, \
             argMin(substring({}, 1, 600), mutation_id) AS fail_reason \
             FROM system.mutations WHERE NOT is_done GROUP BY database, table",
            server.info.schema.column_or("mutations", "latest_fail_reason", "''")
        );
        let mut rows: Vec<OfTable<Unfinished>> = server.client.rows(&sql).await?;
        rows.iter_mut().for_each(|row| row.value.fail_reason = error_text::gist(&row.value.fail_reason));
        Ok(rows.into_iter().collect())
    }
}
