//! Each replicated table's effective settings, the remote disks, and the tables that are being dropped.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::base::failure::{Cause, Failure};
use crate::base::hash::hash;
use crate::base::parse::{engine, lock_path};
use crate::base::row::flag;
use crate::base::text::{literals, table_name};
use crate::collect::collector::{Collector, OfTable, server_run};
use crate::collect::watch::{Connection, Poll};
use crate::config::TableFilter;
use crate::model::collector::CollectorId;
use crate::model::settings::{Dropped, RemoteSettings, ServerSettings, TableSettings};
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

const LOG_LIMIT: &str = "max_replicated_logs_to_keep";
const ZERO_COPY: &str = "allow_remote_fs_zero_copy_replication";
const LOCK_ROOT: &str = "remote_fs_zero_copy_zookeeper_path";
const COMPATIBLE: &str = "remote_fs_zero_copy_path_compatible_mode";
const NO_FREEZE: &str = "disable_freeze_partition_for_zero_copy_replication";
/// Without it, listing tables contacts PostgreSQL and every other external database, and waits for each.
const IN_OWN_DATABASES: &str = "database IN (SELECT name FROM system.databases \
     WHERE engine IN ('Atomic', 'Ordinary', 'Replicated', 'Memory'))";
/// The engine of a table, of any kind, that is not loaded yet.
const UNLOADED: &str = "TableProxy";

#[derive(Default)]
pub struct Settings {
    /// As in `Catalog`, from the last poll, with the tables that wait to be dropped.
    paths: HashMap<u64, u64>,
    /// The UUIDs of the tables that waited at the first poll.
    first_dropped: Option<BTreeSet<String>>,
}

impl Settings {
    /// `system.dropped_tables` gives no path, so each is remembered from when its table was listed.
    fn identify_dropped(&mut self, catalog: Catalog) -> ServerSettings {
        let Catalog { mut settings, mut paths, .. } = catalog;
        let first_dropped = self
            .first_dropped
            .get_or_insert_with(|| settings.dropped.iter().map(|dropped| dropped.uuid.clone()).collect());
        for dropped in &mut settings.dropped {
            let id = hash(dropped.uuid.as_str());
            dropped.path_hash = paths.get(&id).or_else(|| self.paths.get(&id)).copied();
            dropped.predates_watch = first_dropped.contains(&dropped.uuid);
            paths.extend(dropped.path_hash.map(|path| (id, path)));
        }
        self.paths = paths;
        settings
    }
}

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

    fn gap(settings: &ServerSettings) -> Option<Failure> {
        settings.gap.clone()
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<ServerSettings, Failure> {
        let catalog = Catalog::read(&poll.server()?, Some(&poll.setup.cluster.tables)).await?;
        Ok(self.identify_dropped(catalog))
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
    engine: String,
    engine_full: String,
}

/// For the lock audit, which can judge no lock of a server while one of its tables has unknown settings.
pub async fn read(server: &Connection) -> Result<ServerSettings, Failure> {
    Catalog::read(server, None).await?.for_audit()
}

/// A server's settings, as its tables' definitions come in.
#[derive(Default)]
struct Catalog {
    settings: ServerSettings,
    defaults: BTreeMap<String, String>,
    macros: Arc<BTreeMap<String, String>>,
    remote_policies: BTreeSet<String>,
    /// The hash of each table's `zookeeper_path`, by that of its UUID.
    paths: HashMap<u64, u64>,
}

impl Catalog {
    /// Only a table that `filter` allows leaves a gap.
    async fn read(server: &Connection, filter: Option<&TableFilter>) -> Result<Self, Failure> {
        let (client, schema) = (&server.client, &server.info.schema);
        let mut catalog = Self { macros: server.info.macros.clone(), ..Self::default() };
        let names = literals([LOG_LIMIT, ZERO_COPY, LOCK_ROOT, COMPATIBLE, NO_FREEZE]);
        for table in ["merge_tree_settings", "replicated_merge_tree_settings"] {
            if schema.has_table(table) {
                let sql = format!("SELECT name, value FROM system.{table} WHERE name IN ({names})");
                let rows = client.rows::<Pair>(&sql).await?;
                catalog.defaults.extend(rows.into_iter().map(|row| (row.name, row.value)));
            }
        }
        let server_macro = |name: &str| server.info.macros.get(name).map(String::as_str);
        catalog.settings.defaults = remote_settings(|name| catalog.defaults.get(name), server_macro);
        catalog.remote_policies = read_storage(server, &mut catalog.settings).await?;
        let sql = format!(
            "SELECT database, name AS table, toString({}) AS id, {} AS policy, engine, engine_full \
             FROM system.tables WHERE {IN_OWN_DATABASES} \
             AND (engine LIKE 'Replicated%MergeTree' OR engine = '{UNLOADED}')",
            schema.column_or("tables", "uuid", "''"),
            schema.column_or("tables", "storage_policy", "''"),
        );
        let visit = |row: OfTable<Definition>| {
            let is_watched = filter.is_none_or(|filter| filter.allows(&row.database, &row.table));
            catalog.add(row, is_watched);
            Ok(())
        };
        client.each_row(&sql, visit).await?;
        read_dropped(server, &mut catalog.settings).await?;
        Ok(catalog)
    }

    fn add(&mut self, OfTable { database, table, value }: OfTable<Definition>, is_watched: bool) {
        let Self { settings, defaults, macros, remote_policies, paths } = self;
        let (defaults, macros) = (&*defaults, &**macros);
        let mut note_gap = |cause: Cause, why: &str| {
            // A missing grant comes first, since it stops the audit.
            let is_news = |earlier: &Failure| cause == Cause::MissingGrant && earlier.cause != cause;
            if is_watched && settings.gap.as_ref().is_none_or(is_news) {
                settings.gap = Some(Failure::new(cause, format!("{} {why}", table_name(&database, &table))));
            }
        };
        // ClickHouse 26 blanks it, with no error. The server's defaults say nothing of such a table.
        if value.engine_full.is_empty() {
            note_gap(Cause::MissingGrant, "hides its settings: grant SHOW COLUMNS ON *.*");
            return;
        }
        if value.engine == UNLOADED {
            if !value.engine_full.starts_with("Replicated") {
                return;
            }
            note_gap(
                Cause::NotFound,
                "is not loaded, so it does not replicate: query it, or unset lazy_load_tables",
            );
            settings.unloaded.entry(&database, &table);
        }
        let own = engine::settings(&value.engine_full);
        let setting = |name: &str| own.get(name).or_else(|| defaults.get(name));
        let lookup = |name: &str| match name {
            "database" => Some(database.as_str()),
            "table" => Some(table.as_str()),
            "uuid" => Some(value.id.as_str()),
            name => macros.get(name).map(String::as_str),
        };
        let arguments = engine::arguments(&value.engine_full);
        if let Some(path) = arguments.first().and_then(|path| engine::expand_macros(path, lookup)) {
            let auxiliary = path.split_once(":/").filter(|_| !path.starts_with('/'));
            let path = lock_path::normalized(auxiliary.map_or(path.as_str(), |(_, path)| path));
            paths.insert(hash(value.id.as_str()), hash(path.as_str()));
        }
        let remote = || Box::new(remote_settings(setting, lookup));
        *settings.tables.entry(&database, &table) = TableSettings {
            log_limit: setting(LOG_LIMIT).and_then(|limit| limit.parse().ok()),
            remote: remote_policies.contains(&value.policy).then(remote),
        };
    }

    fn for_audit(self) -> Result<ServerSettings, Failure> {
        let hidden = self
            .settings
            .gap
            .clone()
            .filter(|gap| gap.cause == Cause::MissingGrant && !self.settings.remote_disks.is_empty());
        hidden.map_or(Ok(self.settings), Err)
    }
}

async fn read_dropped(server: &Connection, settings: &mut ServerSettings) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Row {
        database: String,
        table: String,
        id: String,
    }
    const COLUMNS: &str = "database, table, toString(uuid) AS id";
    let (client, schema) = (&server.client, &server.info.schema);
    if !schema.has_table("dropped_tables") {
        return Ok(());
    }
    let sql = format!("SELECT {COLUMNS} FROM system.dropped_tables WHERE engine LIKE 'Replicated%'");
    for Row { database, table, id } in client.rows::<Row>(&sql).await? {
        settings.dropped.push(Dropped { database, table, uuid: id, ..Dropped::default() });
    }
    if settings.dropped.is_empty() || !schema.has_table("detached_tables") {
        return Ok(());
    }
    let sql = format!("SELECT {COLUMNS} FROM system.detached_tables WHERE {IN_OWN_DATABASES}");
    for row in client.rows::<Row>(&sql).await? {
        // 24.8 lists dropped tables here too.
        if settings.dropped.iter().all(|dropped| dropped.uuid != row.id) {
            settings.detached.entry(&row.database, &row.table);
        }
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    const SHARED: &str = "ReplicatedMergeTree('/t/{uuid}', 'r1') ORDER BY a SETTINGS allow_remote_fs_zero_copy_replication = 1";

    fn catalog_of(engine_full: &str, is_watched: bool) -> Catalog {
        catalog_with("ReplicatedMergeTree", engine_full, is_watched)
    }

    fn catalog_with(engine: &str, engine_full: &str, is_watched: bool) -> Catalog {
        let mut catalog = Catalog { remote_policies: ["s3".to_owned()].into(), ..Catalog::default() };
        catalog.settings.remote_disks.insert("s3".to_owned());
        let value = Definition {
            id: "u1".to_owned(),
            policy: "s3".to_owned(),
            engine: engine.to_owned(),
            engine_full: engine_full.to_owned(),
        };
        catalog.add(OfTable { database: "d".to_owned(), table: "t".to_owned(), value }, is_watched);
        catalog
    }

    #[test]
    fn a_dropped_table_keeps_the_path_that_its_uuid_had() {
        let dropping = |uuids: &[&str]| {
            let mut catalog = Catalog::default();
            let dropped = |uuid: &&str| Dropped { uuid: (*uuid).to_owned(), ..Dropped::default() };
            catalog.settings.dropped = uuids.iter().map(dropped).collect();
            catalog
        };
        let mut collector = Settings::default();
        collector.identify_dropped(catalog_of(SHARED, true));
        for _ in 0..2 {
            let dropped = collector.identify_dropped(dropping(&["u1", "u2"])).dropped;
            assert_eq!([dropped[0].path_hash, dropped[1].path_hash], [Some(hash("/t/u1")), None]);
            assert!(!dropped[1].predates_watch);
        }
        assert!(Settings::default().identify_dropped(dropping(&["u1"])).dropped[0].predates_watch);
    }

    #[test]
    fn a_replicated_table_that_is_not_loaded_is_a_gap() {
        let lazy = catalog_with(UNLOADED, SHARED, true).for_audit().unwrap();
        assert!(lazy.gap.is_some() && lazy.unloaded.get("d", "t").is_some());
        assert_eq!(catalog_with(UNLOADED, "MergeTree ORDER BY a", true).settings.gap, None);
    }

    #[test]
    fn an_empty_definition_is_unknown_and_not_the_defaults() {
        let shown = catalog_of(SHARED, true).for_audit().unwrap();
        assert!(shown.tables.get("d", "t").unwrap().is_zero_copy());

        let hidden = catalog_of("", true);
        assert!(hidden.settings.tables.get("d", "t").is_none());
        assert_eq!(Settings::gap(&hidden.settings).unwrap().cause, Cause::MissingGrant);
        assert_eq!(hidden.for_audit().unwrap_err().cause, Cause::MissingGrant);
        assert_eq!(catalog_of("", false).settings.gap, None);
    }
}
