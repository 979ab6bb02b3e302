//! The queries that list one replica's parts and hash their rows. They send no setting, so `readonly=1` may run them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use tokio::time::Instant;

use crate::base::failure::{Cause, Failure};
use crate::base::row::number;
use crate::base::text::{identifier, literal};
use crate::collect::watch::{Connection, Poll};
use crate::model::view::Replica;

/// Parts of lightweight updates, which change what is read from other parts.
const PATCH_PREFIX: &str = "patch-";
/// Their bytes may differ between versions of ClickHouse.
const VERSIONED_TYPES: [&str; 4] = ["AggregateFunction", "Dynamic", "JSON", "Object"];

/// Names and types.
type Columns = Arc<Vec<(String, String)>>;

pub struct Reader {
    pub name: String,
    server: Connection,
    /// As SQL names it.
    table: String,
    /// Picks the table's rows from a system table.
    of_table: String,
}

pub struct Part {
    pub partition_id: String,
    pub blocks: (i64, i64),
    pub rows: u64,
    /// Only those that it stores: the default of a column that was added later may be `rand()`.
    pub columns: Columns,
    /// A lightweight delete hides some of its rows.
    pub has_mask: bool,
}

#[derive(Default)]
pub struct Listing {
    /// The active ones that have rows, by name.
    pub parts: BTreeMap<String, Part>,
    pub has_patches: bool,
}

/// The aliases must not hide a column of the table.
#[derive(Deserialize, PartialEq)]
pub struct Digest {
    #[serde(rename = "replwatch_rows", deserialize_with = "number")]
    pub rows: u64,
    #[serde(rename = "replwatch_hash")]
    hash: String,
    /// What the hash depends on, besides the rows.
    #[serde(rename = "replwatch_context")]
    pub context: String,
}

impl Digest {
    pub fn has_same_rows(&self, other: &Self) -> bool {
        (self.rows, &self.hash) == (other.rows, &other.hash)
    }
}

impl Reader {
    pub fn new(poll: Poll<'_>, replica: &Replica<'_>) -> Result<Self, Failure> {
        let Some(server) = replica.server.filter(|_| replica.state.is_some()) else {
            return Err(Failure::new(
                Cause::Unreachable,
                format!("{} is on no server that answers", replica.name),
            ));
        };
        let (database, table) = replica.local_name;
        Ok(Self {
            name: replica.name.to_owned(),
            server: poll.server_named(server.name())?,
            table: format!("{}.{}", identifier(database), identifier(table)),
            of_table: format!("database = {} AND table = {}", literal(database), literal(table)),
        })
    }

    /// `formatRow` came before `system.errors`.
    pub fn has_format_row(&self) -> bool {
        self.server.info.schema.has_table("errors")
    }

    pub async fn list(&self) -> Result<Listing, Failure> {
        #[derive(Deserialize)]
        struct Column {
            name: String,
            r#type: String,
        }
        #[derive(Deserialize)]
        struct Row {
            name: String,
            partition_id: String,
            #[serde(deserialize_with = "number")]
            rows: u64,
            #[serde(deserialize_with = "number")]
            min_block_number: i64,
            #[serde(deserialize_with = "number")]
            max_block_number: i64,
            stored: BTreeSet<String>,
        }
        const KEYS: &str = "name, partition_id, rows, min_block_number, max_block_number";
        let (client, of_table) = (&self.server.client, &self.of_table);
        let sql = format!("SELECT name, type FROM system.columns WHERE {of_table} ORDER BY name");
        let defined: Vec<Column> = client.rows(&sql).await.map_err(|failure| self.explain(failure))?;
        if defined.is_empty() {
            return Err(self.explain(Failure::new(Cause::MissingGrant, "its columns are hidden")));
        }
        let sql = format!(
            "SELECT {KEYS}, groupArray(column) AS stored FROM system.parts_columns \
             WHERE {of_table} AND active GROUP BY {KEYS}"
        );
        let mut listing = Listing::default();
        let mut shared: BTreeMap<BTreeSet<String>, Columns> = BTreeMap::new();
        let visit = |row: Row| {
            if row.partition_id.starts_with(PATCH_PREFIX) {
                listing.has_patches = true;
            } else if row.rows > 0 {
                let has_mask = row.stored.contains("_row_exists");
                let columns = shared.entry(row.stored).or_insert_with_key(|stored| {
                    let kept = defined.iter().filter(|column| stored.contains(&column.name));
                    Arc::new(kept.map(|column| (column.name.clone(), column.r#type.clone())).collect())
                });
                let part = Part {
                    partition_id: row.partition_id,
                    blocks: (row.min_block_number, row.max_block_number),
                    rows: row.rows,
                    columns: Arc::clone(columns),
                    has_mask,
                };
                listing.parts.insert(row.name, part);
            }
            Ok(())
        };
        client.scan(&sql, visit).await.map_err(|failure| failure.context(&self.name))?;
        Ok(listing)
    }

    /// No rows, if the part was merged away meanwhile. It then rests for as long as the server worked.
    pub async fn hash(&self, name: &str, part: &Part, use_format_row: bool) -> Result<Digest, Failure> {
        let names = part.columns.iter().map(|(column, _)| identifier(column));
        let columns = std::iter::once("0".to_owned()).chain(names).collect::<Vec<_>>().join(", ");
        let is_versioned =
            part.columns.iter().any(|(_, of_type)| VERSIONED_TYPES.iter().any(|word| of_type.contains(word)));
        // `cityHash64` by itself takes no aggregate state, and one NULL would leave its row out of the sum.
        let (row, context) = match use_format_row {
            true => {
                (format!("formatRow('RowBinary', {columns})"), if is_versioned { "version()" } else { "''" })
            }
            false => (format!("toString(tuple({columns}))"), "concat(version(), timezone())"),
        };
        let sql = format!(
            "SELECT count() AS replwatch_rows, toString(sum(cityHash64({row}))) AS replwatch_hash, \
             {context} AS replwatch_context FROM {} WHERE _part = {}",
            self.table,
            literal(name)
        );
        let (started, mut digest) = (Instant::now(), None);
        let keep = |row: Digest| {
            digest = Some(row);
            Ok(())
        };
        self.server.client.scan(&sql, keep).await.map_err(|failure| self.explain(failure))?;
        tokio::time::sleep(started.elapsed()).await;
        Ok(digest.unwrap_or(Digest { rows: 0, hash: String::new(), context: String::new() }))
    }

    /// Whether a patch or a mutation may be applied as rows are read, and so on one replica sooner than on another.
    pub async fn is_being_changed(&self) -> Result<bool, Failure> {
        let of_table = &self.of_table;
        for sql in [
            format!("SELECT 1 AS found FROM system.mutations WHERE {of_table} AND NOT is_done LIMIT 1"),
            format!(
                "SELECT 1 AS found FROM system.parts WHERE {of_table} AND active \
                 AND partition_id LIKE '{PATCH_PREFIX}%' LIMIT 1"
            ),
        ] {
            let found = self.server.client.rows::<serde::de::IgnoredAny>(&sql).await;
            if !found.map_err(|failure| failure.context(&self.name))?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn explain(&self, failure: Failure) -> Failure {
        if failure.cause != Cause::MissingGrant {
            return failure.context(&self.name);
        }
        let message = format!("the user needs GRANT SELECT ON {} on {}", self.table, self.server.name);
        Failure::new(Cause::MissingGrant, message)
    }
}
