//! The marks of unfinished recoveries. The server looks at the rescue database alone, which most do not even have.

use std::time::Duration;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::text::literal;
use crate::collect::collector::Collector;
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::evidence::RESCUE_DATABASE;
use crate::model::mark::{Mark, NAME_PREFIX};
use crate::model::recovery::{Patient, Recovery};
use crate::model::setup::Setup;

#[derive(Deserialize)]
struct Row {
    name: String,
    comment: String,
}

#[derive(Default)]
pub struct Marks;

impl Collector for Marks {
    type Output = Vec<Recovery>;
    const ID: CollectorId = CollectorId::Marks;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.interval * 2)
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        if !server.info.schema.has("tables", "comment") {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT name, comment FROM system.tables WHERE database = {} AND startsWith(name, {}) ORDER BY name",
            literal(RESCUE_DATABASE),
            literal(NAME_PREFIX)
        );
        let rows: Vec<Row> = server.client.rows(&sql).await?;
        let filter = &poll.setup.cluster.tables;
        let is_watched = |recovery: &Recovery| match &recovery.patient {
            Patient::Table { database, .. } | Patient::Database(database) => filter.allows_database(database),
            Patient::Server(_) => true,
        };
        let marks = rows.iter().filter_map(|row| Mark::of_table(&row.name, &row.comment));
        Ok(marks.filter_map(Recovery::of).filter(is_watched).collect())
    }
}
