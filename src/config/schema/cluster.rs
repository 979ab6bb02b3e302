//! An entry of `clusters`, with its `zero_copy`, `verify` and `tables` sections.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::Surroundings;
use super::checks::{distinct_names, each, each_word, required};
use super::clickhouse::ClickHouseKeys;
use super::scalars::{Flag, Interval, Span, Text};
use super::shapes::{List, Section};
use super::stores::StoreKeys;
use super::zookeeper::ZooKeeperKeys;
use crate::config::mistake::At;
use crate::config::{Cluster, TableFilter, TablePattern, Verify, ZeroCopy};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterKeys {
    name: Option<Text>,
    clickhouse: Section<ClickHouseKeys>,
    zookeeper: Section<ZooKeeperKeys>,
    zero_copy: Section<ZeroCopyKeys>,
    verify: Section<VerifyKeys>,
    object_stores: List<Section<StoreKeys>>,
    tables: Section<TablesKeys>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ZeroCopyKeys {
    interval: Option<Interval>,
    grace: Option<Span>,
    exclusive_root: Flag,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VerifyKeys {
    interval: Option<Interval>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TablesKeys {
    include: List<Text>,
    exclude: List<Text>,
}

impl ClusterKeys {
    pub fn validate(&self, surroundings: Surroundings) -> Result<Cluster> {
        let default = ZeroCopy::default();
        let cluster = Cluster {
            name: required("name", &self.name)?.to_owned(),
            clickhouse: self.clickhouse.validate(surroundings).at("clickhouse")?,
            zookeeper: self.zookeeper.validate(surroundings).at("zookeeper")?,
            zero_copy: ZeroCopy {
                interval: self.zero_copy.interval.map_or(default.interval, Interval::duration),
                grace: self.zero_copy.grace.map_or(default.grace, Span::duration),
                exclusive_root: self.zero_copy.exclusive_root.0,
            },
            verify: Verify {
                interval: self.verify.interval.map_or(Verify::default().interval, Interval::duration),
            },
            object_stores: each("object_stores", &self.object_stores, |store| store.validate(surroundings))?,
            tables: TableFilter {
                include: each_word("tables.include", &self.tables.include, table_pattern)?,
                exclude: each_word("tables.exclude", &self.tables.exclude, table_pattern)?,
            },
        };
        distinct_names("object_stores", cluster.object_stores.iter().map(|store| &store.name))?;
        Ok(cluster)
    }
}

pub fn table_pattern(text: &str) -> Result<TablePattern> {
    // An `exclude` or a `match` that selects nothing is normal, so nothing later would report this.
    ensure!(!text.starts_with(['“', '”', '„', '‘', '’']), "is in curly quotes: use straight ones");
    let pattern = TablePattern::new(text);
    let is_complete = !pattern.database.text().is_empty() && !pattern.table.text().is_empty();
    ensure!(is_complete, "expected `database` or `database.table`, with the wildcards * and ?");
    Ok(pattern)
}
