//! Parts that a server detached as broken.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Collector, OfTable, Scope, Stage};
use crate::failure::Failure;
use crate::snapshot::ByTable;
use crate::sources::clickhouse::number;
use crate::watch::{Poll, Setup};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Broken {
    #[serde(deserialize_with = "number")]
    pub parts: u64,
    /// Since the newest of their directories was last written to.
    #[serde(deserialize_with = "number")]
    pub newest_seconds: u64,
}

#[derive(Default)]
pub struct BrokenParts;

impl Collector for BrokenParts {
    type Output = ByTable<Broken>;
    const SCOPE: Scope = Scope::Server;
    const STAGE: Stage = Stage::Detail;
    const SAMPLED_TWICE: bool = false;

    /// The server lists a directory of every table for this.
    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.slow_interval())
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        let schema = &server.info.schema;
        if !schema.has_table("detached_parts") {
            return Ok(ByTable::default());
        }
        let sql = format!(
            "SELECT database, table, count() AS parts, greatest(now() - max({}), 0) AS newest_seconds \
             FROM system.detached_parts WHERE startsWith(name, 'broken') GROUP BY database, table",
            schema.column_or("detached_parts", "modification_time", "toDateTime(0)")
        );
        Ok(server.client.rows::<OfTable<Broken>>(&sql).await?.into_iter().collect())
    }
}
