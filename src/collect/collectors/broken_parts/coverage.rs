//! Whether a replica still has the blocks of a part that it detached.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::parse::part_name::PartName;
use crate::base::row::{flag, number};
use crate::base::text::{literal, literals};
use crate::collect::watch::Connection;
use crate::model::cause::FaultCause;
use crate::model::detached::{is_staged, may_be_fresh_insert};
use crate::model::evidence::{ATTACHED_SUFFIX, RESCUE_DATABASE};
use crate::model::reading::ByTable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Covered,
    Uncovered { has_survivor: bool },
}

/// Of a replica that takes writes.
#[derive(Default)]
pub struct Holdings {
    active: Vec<PartName>,
    outdated: Vec<PartName>,
    /// What its queue will make or drop.
    queued: Vec<PartName>,
    pub rescued_unix: Option<i64>,
}

impl Holdings {
    pub fn standing(&self, reason: FaultCause, part: &PartName) -> Standing {
        let has = |block: i64| {
            self.active.iter().chain(&self.queued).any(|held| {
                held.partition == part.partition && (held.min_block..=held.max_block).contains(&block)
            })
        };
        // A restored ensemble gives out the same numbers again, so a namesake may have other rows.
        let may_be_renumbered = reason != FaultCause::Clone
            && may_be_fresh_insert(part)
            && (self.active.contains(part) || self.outdated.contains(part));
        // Only its ends are sure to be blocks: numbers have gaps.
        if has(part.min_block) && has(part.max_block) && !may_be_renumbered && !is_staged(part) {
            return Standing::Covered;
        }
        let has_survivor = self.active.iter().any(|held| {
            held.partition == part.partition
                && held.min_block <= part.max_block
                && held.mutation <= part.max_block.max(part.mutation)
        });
        Standing::Uncovered { has_survivor }
    }
}

#[derive(Deserialize)]
struct Writable {
    database: String,
    table: String,
    replica_name: String,
}

#[derive(Deserialize)]
struct Part {
    database: String,
    table: String,
    name: String,
    #[serde(deserialize_with = "flag")]
    active: bool,
}

#[derive(Deserialize)]
struct SideTable {
    name: String,
    #[serde(deserialize_with = "number")]
    created_unix: i64,
}

/// Leaves out read-only replicas, whose queues are not loaded.
pub async fn read(
    server: &Connection,
    tables: &[(&str, &str)],
    partitions: &[String],
) -> Result<ByTable<Holdings>, Failure> {
    let client = &server.client;
    let of_tables = format!(
        "database IN ({}) AND table IN ({})",
        literals(tables.iter().map(|name| name.0)),
        literals(tables.iter().map(|name| name.1))
    );
    let sql = format!(
        "SELECT database, table, replica_name FROM system.replicas \
         WHERE {of_tables} AND NOT is_readonly AND NOT is_session_expired"
    );
    let writable: Vec<Writable> = client.rows(&sql).await?;
    let sql = format!(
        "SELECT name, toUnixTimestamp(metadata_modification_time) AS created_unix FROM system.tables \
         WHERE database = {} AND endsWith(name, {})",
        literal(RESCUE_DATABASE),
        literal(ATTACHED_SUFFIX)
    );
    let side_tables: Vec<SideTable> = client.rows(&sql).await?;
    // The queue comes first, so that a part that arrives meanwhile is in one of the two.
    let partitions = literals(partitions.iter().collect::<BTreeSet<_>>());
    let sql = format!(
        "SELECT database, table, new_part_name AS name, 0 AS active FROM system.replication_queue \
         WHERE {of_tables} AND splitByChar('_', new_part_name)[1] IN ({partitions})"
    );
    let queued: Vec<Part> = client.rows(&sql).await?;
    let sql = format!(
        "SELECT database, table, name, active FROM system.parts \
         WHERE {of_tables} AND partition_id IN ({partitions}) AND (active OR level = 0)"
    );
    let parts: Vec<Part> = client.rows(&sql).await?;

    let mut all = ByTable::<Holdings>::default();
    for Writable { database, table, replica_name } in &writable {
        let prefix = format!("{table}_{replica_name}_");
        let own = side_tables.iter().filter(|side| side.name.starts_with(&prefix));
        let names = |rows: &[Part], active: bool| -> Vec<PartName> {
            rows.iter()
                .filter(|row| row.active == active && row.table == *table && row.database == *database)
                .filter_map(|row| PartName::parse(&row.name, false))
                .collect()
        };
        *all.entry(database, table) = Holdings {
            active: names(&parts, true),
            outdated: names(&parts, false),
            queued: names(&queued, false),
            rescued_unix: own.map(|side| side.created_unix).max(),
        };
    }
    Ok(all)
}

#[test]
fn a_part_is_covered_by_parts_that_hold_its_ends() {
    let parse = |name: &str| PartName::parse(name, false).unwrap();
    let holdings = Holdings {
        active: ["0_0_3_1", "0_5_5_0", "1_9_9_0", "2_0_0_0_8"].map(parse).into(),
        queued: vec![parse("0_7_7_0")],
        ..Holdings::default()
    };
    let uncovered = |has_survivor| Standing::Uncovered { has_survivor };
    for (reason, name, standing) in [
        (FaultCause::Ignored, "0_2_2_0", Standing::Covered),
        (FaultCause::Ignored, "0_0_5_2", Standing::Covered),
        (FaultCause::Clone, "0_7_7_0", Standing::Covered),
        (FaultCause::Ignored, "0_5_5_0", uncovered(true)),
        (FaultCause::Ignored, "0_0_6_2", uncovered(true)),
        (FaultCause::Clone, "1_4_4_0", uncovered(false)),
        (FaultCause::Clone, "2_4_4_0", uncovered(false)),
    ] {
        assert_eq!(holdings.standing(reason, &parse(name)), standing, "{name}");
    }
}
