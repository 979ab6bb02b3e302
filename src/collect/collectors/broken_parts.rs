//! Parts that a server detached as broken.

use std::time::Duration;

use crate::base::failure::Failure;
use crate::collect::collector::{Collector, OfTable};
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::reading::ByTable;
use crate::model::replica::Broken;
use crate::model::setup::Setup;

#[derive(Default)]
pub struct BrokenParts;

impl Collector for BrokenParts {
    type Output = ByTable<Broken>;
    const ID: CollectorId = CollectorId::BrokenParts;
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
