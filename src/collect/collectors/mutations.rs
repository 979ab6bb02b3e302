//! Unfinished mutations.

use std::time::Duration;

use crate::base::failure::Failure;
use crate::base::parse::error_text;
use crate::collect::collector::{Collector, OfTable};
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::reading::ByTable;
use crate::model::replica::Unfinished;
use crate::model::setup::Setup;

#[derive(Default)]
pub struct Mutations;

impl Collector for Mutations {
    type Output = ByTable<Unfinished>;
    const ID: CollectorId = CollectorId::Mutations;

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
