//! Each replicated table's effective settings, the remote disks, and the tables that are being dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::base::parse::{engine, lock_path};
use crate::base::row::flag;
use crate::base::text::literals;
use crate::collect::collector::{Collector, OfTable, server_run};
use crate::collect::watch::{Connection, Poll};
use crate::model::collector::CollectorId;
use crate::model::settings::{RemoteSettings, ServerSettings, TableSettings};
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

const LOG_LIMIT: &str = "max_replicated_logs_to_keep";
const ZERO_COPY: &str = "allow_remote_fs_zero_copy_replication";
const LOCK_ROOT: &str = "remote_fs_zero_copy_zookeeper_path";
const COMPATIBLE: &str = "remote_fs_zero_copy_path_compatible_mode";
const NO_FREEZE: &str = "disable_freeze_partition_for_zero_copy_replication";

#[derive(Default)]
pub struct Settings;

impl Collector for Settings {
    type Output = ServerSettings;
    const ID: CollectorId = CollectorId::Settings;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.slow_interval())
    }

    fn trigger(snapshot: &Snapshot, server: &str) -> u64 {
        hash((
            server_run(snapshot, server),
            snapshot.replicas.current(server).map(|listing| listing.fingerprint),
        ))
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<ServerSettings, Failure> {
        read(&poll.server()?).await
    }
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Definition {
    id: String,
    policy: String,
    engine_full: String,
}

pub async fn read(server: &Connection) -> Result<ServerSettings, Failure> {
    let (client, schema) = (&server.client, &server.info.schema);
    let mut defaults = BTreeMap::new();
    let names = literals([LOG_LIMIT, ZERO_COPY, LOCK_ROOT, COMPATIBLE, NO_FREEZE]);
    for table in ["merge_tree_settings", "replicated_merge_tree_settings"] {
        if schema.has_table(table) {
            let sql = format!("SELECT name, value FROM system.{table} WHERE name IN ({names})");
            defaults.extend(client.rows::<Pair>(&sql).await?.into_iter().map(|row| (row.name, row.value)));
        }
    }
    let mut settings = ServerSettings::default();
    let server_macro = |name: &str| server.info.macros.get(name).map(String::as_str);
    settings.defaults = remote_settings(|name| defaults.get(name), server_macro);
    let remote_policies = read_storage(server, &mut settings).await?;
    let sql = format!(
        "SELECT database, name AS table, toString({}) AS id, {} AS policy, engine_full FROM system.tables \
         WHERE engine LIKE 'Replicated%MergeTree'",
        schema.column_or("tables", "uuid", "''"),
        schema.column_or("tables", "storage_policy", "''"),
    );
    let visit = |OfTable { database, table, value }: OfTable<Definition>| {
        let own = engine::settings(&value.engine_full);
        let setting = |name: &str| own.get(name).or_else(|| defaults.get(name));
        let lookup = |name: &str| match name {
            "database" => Some(database.as_str()),
            "table" => Some(table.as_str()),
            "uuid" => Some(value.id.as_str()),
            name => server_macro(name),
        };
        let remote = || Box::new(remote_settings(setting, lookup));
        *settings.tables.entry(&database, &table) = TableSettings {
            log_limit: setting(LOG_LIMIT).and_then(|limit| limit.parse().ok()),
            remote: remote_policies.contains(&value.policy).then(remote),
        };
        Ok(())
    };
    client.each_row(&sql, visit).await?;
    if schema.has_table("dropped_tables") {
        let sql = "SELECT database, table FROM system.dropped_tables WHERE engine LIKE 'Replicated%'";
        settings.dropped = client.rows::<OfTable<()>>(sql).await?.into_iter().collect();
    }
    Ok(settings)
}

fn remote_settings<'a, 'm>(
    setting: impl Fn(&str) -> Option<&'a String>,
    lookup: impl Fn(&str) -> Option<&'m str>,
) -> RemoteSettings {
    let is_on = |name| setting(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
    let root = setting(LOCK_ROOT);
    RemoteSettings {
        zero_copy: is_on(ZERO_COPY),
        lock_root: root
            .and_then(|root| engine::expand_macros(root, lookup))
            .map(|expanded| lock_path::normalized(&expanded)),
        written_root: root.map(|root| lock_path::normalized(root)),
        compatible_layout: is_on(COMPATIBLE) || root.is_none(),
        freeze_permitted: !is_on(NO_FREEZE),
    }
}

/// Fills in the remote disks, and returns the policies that have one.
async fn read_storage(
    server: &Connection,
    settings: &mut ServerSettings,
) -> Result<BTreeSet<String>, Failure> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    #[derive(Deserialize)]
    struct Enabled {
        #[serde(deserialize_with = "flag")]
        value: bool,
    }
    let (client, schema) = (&server.client, &server.info.schema);
    if !schema.has("disks", "type") {
        return Ok(BTreeSet::new());
    }
    let is_remote = schema.column_or("disks", "is_remote", "lower(toString(type)) IN ('s3', 'hdfs')");
    let disks = client.rows::<Named>(&format!("SELECT name FROM system.disks WHERE {is_remote}")).await?;
    settings.remote_disks = disks.into_iter().map(|disk| disk.name).collect();
    if settings.remote_disks.is_empty() {
        return Ok(BTreeSet::new());
    }
    let sql = "SELECT value FROM system.settings WHERE name = 'traverse_shadow_remote_data_paths'";
    settings.sees_frozen_parts = client.rows::<Enabled>(sql).await?.iter().any(|row| row.value);
    let disks = literals(&settings.remote_disks);
    let sql =
        format!("SELECT policy_name AS name FROM system.storage_policies WHERE hasAny(disks, [{disks}])");
    Ok(client.rows::<Named>(&sql).await?.into_iter().map(|policy| policy.name).collect())
}
