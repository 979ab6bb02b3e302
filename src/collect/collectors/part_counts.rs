//! The tables that are on their way to having too many parts. All are counted slowly, and those in between.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;

use crate::base::clock::Moment;
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::base::row::number;
use crate::base::text::literals;
use crate::collect::collector::{Collector, server_run};
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::settings::ServerSettings;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::model::writes::{CROWDED_FROM, CrowdedTables, PartLimits, Parts, WriteLimits};

/// More names than this could pass the server's `max_query_size`.
const NAMES_IN_A_QUERY: usize = 500;

#[derive(Deserialize)]
struct Row {
    database: String,
    table: String,
    #[serde(deserialize_with = "number")]
    in_table: u64,
    #[serde(deserialize_with = "number")]
    in_partition: u64,
    fullest: String,
    #[serde(deserialize_with = "number")]
    partition_bytes: u64,
}

#[derive(Default)]
pub struct PartCounts {
    /// When every table was last counted, and in which run of the server.
    counted_all: Option<(Moment, i64)>,
    /// The names of the tables that the last poll kept.
    crowded: BTreeSet<String>,
}

impl Collector for PartCounts {
    type Output = CrowdedTables;
    const ID: CollectorId = CollectorId::PartCounts;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.interval * 4)
    }

    fn trigger(snapshot: &Snapshot, server: &str) -> u64 {
        hash((server_run(snapshot, server), snapshot.settings.remembered(server).is_some()))
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<CrowdedTables, Failure> {
        let server = poll.server()?;
        let reading = poll.watch.snapshot.borrow().settings.get(poll.target).cloned();
        let Some(settings) = reading.as_ref().and_then(|reading| reading.remembered()) else {
            return Ok(CrowdedTables::default());
        };
        let (now, run) = (Moment::now(), server.info.started_unix);
        // An interval is allowed for, so that a poll which comes a moment early is not one too few.
        let is_fresh = |(at, of_run): (Moment, i64)| {
            of_run == run && now.since(at) + poll.setup.interval < poll.setup.slow_interval()
        };
        let counts_all = !self.counted_all.is_some_and(is_fresh) || self.crowded.len() > NAMES_IN_A_QUERY;
        let mut found = CrowdedTables { knows_limits: true, ..CrowdedTables::default() };
        if !counts_all && self.crowded.is_empty() {
            return Ok(found);
        }
        let sql = query(&settings.write_limits, (!counts_all).then_some(&self.crowded));
        let visit = |row: Row| {
            if poll.setup.cluster.tables.allows(&row.database, &row.table) {
                keep_if_crowded(&mut found, settings, row);
            }
            Ok(())
        };
        server.client.each_row(&sql, visit).await?;
        self.crowded = found.tables.each().map(|(_, table, _)| table.to_owned()).collect();
        if counts_all {
            self.counted_all = Some((now, run));
        }
        Ok(found)
    }
}

fn query(limits: &WriteLimits, only: Option<&BTreeSet<String>>) -> String {
    let fewest = |limit: fn(&PartLimits) -> Option<u64>| {
        let all = limits.own.each().map(|(_, _, own)| own).chain([&limits.usual]);
        (all.filter_map(limit).min().unwrap_or(u64::MAX) as f64 * CROWDED_FROM) as u64
    };
    let only = only.map(|tables| format!(" AND table IN ({})", literals(tables))).unwrap_or_default();
    format!(
        "SELECT database, table, sum(held) AS in_table, max(held) AS in_partition, \
         argMax(partition_id, held) AS fullest, argMax(size, held) AS partition_bytes \
         FROM (SELECT database, table, partition_id, count() AS held, sum(bytes_on_disk) AS size \
         FROM system.parts WHERE active AND engine LIKE 'Replicated%'{only} \
         GROUP BY database, table, partition_id) \
         GROUP BY database, table HAVING in_partition >= {} OR in_table >= {}",
        fewest(|limits| limits.in_partition),
        fewest(|limits| limits.in_table),
    )
}

fn keep_if_crowded(found: &mut CrowdedTables, settings: &ServerSettings, row: Row) {
    let Row { database, table, in_table, in_partition, fullest, partition_bytes } = row;
    let limits = settings.write_limits.of(&database, &table);
    let parts = Parts { in_table, partition_id: fullest, in_partition, partition_bytes, limits };
    // The usual limits say nothing of a table whose definition has not been read.
    let is_known = settings.tables.get(&database, &table).is_some();
    if is_known && parts.crowding().is_some_and(|crowding| crowding.share() >= CROWDED_FROM) {
        *found.tables.entry(&database, &table) = parts;
    }
}
