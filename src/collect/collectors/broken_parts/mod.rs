//! Parts that a server detached by itself: as broken, or because ZooKeeper or a clone's source lacked them.

mod coverage;

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;

use self::coverage::{Holdings, Standing};
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::base::parse::part_name::PartName;
use crate::base::row::number;
use crate::collect::collector::{Collector, server_run};
use crate::collect::watch::{Connection, Poll};
use crate::model::cause::FaultCause;
use crate::model::collector::CollectorId;
use crate::model::detached::{SET_ASIDE_PATTERN, UncoveredPart, reason_and_part};
use crate::model::reading::ByTable;
use crate::model::replica::Broken;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

/// Leftovers pile up for years, so only the newest of a table are compared, and only for a week.
const NEWEST_PARTS: usize = 200;
const WEEK_SECONDS: u64 = 7 * 24 * 3600;
/// With `NEWEST_PARTS` partitions each, their query stays within `max_query_size`.
const TABLES_PER_QUERY: usize = 20;

#[derive(Deserialize)]
struct Row {
    database: String,
    table: String,
    #[serde(deserialize_with = "number")]
    parts: u64,
    #[serde(deserialize_with = "number")]
    newest_seconds: u64,
    /// `<Unix time> <directory>`.
    set_aside: Vec<String>,
}

struct Directory<'a> {
    id: u64,
    name: &'a str,
    written_unix: i64,
    reason: FaultCause,
    part: PartName,
}

impl Row {
    fn directories(&self) -> impl Iterator<Item = Directory<'_>> {
        self.set_aside.iter().filter_map(|entry| {
            let (written, name) = entry.split_once(' ')?;
            let (reason, part) = reason_and_part(name)?;
            let id = hash((&self.database, &self.table, entry));
            Some(Directory { id, name, written_unix: written.parse().ok()?, reason, part })
        })
    }
}

#[derive(Default)]
pub struct BrokenParts {
    /// By directory. The first comparison is the best one: later drops uncover harmless leftovers, and after
    /// ZooKeeper is restored, new inserts take the lost blocks' numbers.
    standings: HashMap<u64, Standing>,
}

impl Collector for BrokenParts {
    type Output = ByTable<Broken>;
    const ID: CollectorId = CollectorId::BrokenParts;
    const SAMPLED_TWICE: bool = false;

    /// The server lists a directory of every table for this.
    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.slow_interval())
    }

    /// A replica detaches parts on its way to taking writes.
    fn trigger(snapshot: &Snapshot, target: &str) -> u64 {
        let replicas = snapshot.replicas.remembered(target).into_iter().flat_map(|listing| &listing.replicas);
        hash((server_run(snapshot, target), replicas.filter(|replica| !replica.is_writable()).count()))
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        let schema = &server.info.schema;
        if !schema.has_table("detached_parts") {
            return Ok(ByTable::default());
        }
        let time = schema.column_or("detached_parts", "modification_time", "toDateTime(0)");
        let sql = format!(
            "SELECT database, table, countIf(startsWith(name, 'broken')) AS parts, \
             greatest(now() - maxIf({time}, startsWith(name, 'broken')), 0) AS newest_seconds, \
             arrayMap(entry -> concat(toString(entry.1), ' ', entry.2), arraySlice(arrayReverseSort(\
             groupArrayIf((toUnixTimestamp({time}), name), match(name, '{SET_ASIDE_PATTERN}') \
             AND {time} > now() - {WEEK_SECONDS})), 1, {NEWEST_PARTS})) AS set_aside \
             FROM system.detached_parts GROUP BY database, table HAVING parts > 0 OR notEmpty(set_aside)"
        );
        let mut rows: Vec<Row> = server.client.rows(&sql).await?;
        rows.retain(|row| poll.setup.cluster.tables.allows(&row.database, &row.table));
        let rescues = self.compare(&server, &rows).await?;
        Ok(self.report(&rows, &rescues))
    }
}

impl BrokenParts {
    /// A clone's leftover is compared each time, since its rows may yet come back.
    fn is_open(&self, directory: &Directory<'_>) -> bool {
        self.standings
            .get(&directory.id)
            .is_none_or(|standing| directory.reason == FaultCause::Clone && *standing != Standing::Covered)
    }

    /// Updates the standings, and returns when each table was rescued.
    async fn compare(&mut self, server: &Connection, rows: &[Row]) -> Result<ByTable<i64>, Failure> {
        let open: Vec<&Row> =
            rows.iter().filter(|row| row.directories().any(|directory| self.is_open(&directory))).collect();
        let mut rescues = ByTable::<i64>::default();
        for batch in open.chunks(TABLES_PER_QUERY) {
            let tables: Vec<_> =
                batch.iter().map(|row| (row.database.as_str(), row.table.as_str())).collect();
            let partitions: Vec<String> = batch
                .iter()
                .flat_map(|row| row.directories())
                .map(|directory| directory.part.partition)
                .collect();
            let held = coverage::read(server, &tables, &partitions).await?;
            for row in batch {
                let holdings = held.get(&row.database, &row.table);
                self.update(row, holdings);
                if let Some(rescued_unix) = holdings.and_then(|holdings| holdings.rescued_unix) {
                    *rescues.entry(&row.database, &row.table) = rescued_unix;
                }
            }
        }
        Ok(rescues)
    }

    fn update(&mut self, row: &Row, holdings: Option<&Holdings>) {
        for directory in row.directories() {
            if self.is_open(&directory) {
                match holdings {
                    Some(holdings) => self
                        .standings
                        .insert(directory.id, holdings.standing(directory.reason, &directory.part)),
                    None => self.standings.remove(&directory.id),
                };
            }
        }
    }

    /// Also forgets the directories that are gone.
    fn report(&mut self, rows: &[Row], rescues: &ByTable<i64>) -> ByTable<Broken> {
        let (mut all, known) = (ByTable::<Broken>::default(), std::mem::take(&mut self.standings));
        for row in rows {
            let mut found =
                Broken { parts: row.parts, newest_seconds: row.newest_seconds, ..Broken::default() };
            found.set_aside.rescued_unix = rescues.get(&row.database, &row.table).copied();
            for Directory { id, name, written_unix, .. } in row.directories() {
                let Some(&standing) = known.get(&id) else {
                    found.set_aside.is_incomplete = true;
                    continue;
                };
                self.standings.insert(id, standing);
                if let Standing::Uncovered { has_survivor } = standing {
                    let directory = name.to_owned();
                    found.set_aside.parts.push(UncoveredPart { directory, written_unix, has_survivor });
                }
            }
            *all.entry(&row.database, &row.table) = found;
        }
        all
    }
}
