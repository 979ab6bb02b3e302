//! Each replicated table's effective settings, the remote disks, the tables that are dropped or detached, and
//! the databases, views and other tables around them.

mod catalog;
mod definitions;
mod storage;
mod unlisted;
mod write_limits;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use self::catalog::Catalog;
use crate::base::failure::Failure;
use crate::base::hash::hash;
use crate::collect::collector::{Collector, server_run};
use crate::collect::watch::{Connection, Poll};
use crate::model::collector::CollectorId;
use crate::model::settings::ServerSettings;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;

#[derive(Default)]
pub struct Settings {
    /// As in `Catalog`, from the last poll, with the tables that wait to be dropped.
    paths: HashMap<u64, u64>,
    /// The UUIDs of the tables that waited at the first poll.
    first_dropped: Option<BTreeSet<String>>,
}

impl Settings {
    /// `system.dropped_tables` gives no path, so each is remembered from when its table was listed.
    fn identify_dropped(
        &mut self,
        mut settings: ServerSettings,
        mut paths: HashMap<u64, u64>,
    ) -> ServerSettings {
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
        Ok(self.identify_dropped(catalog.settings, catalog.paths))
    }
}

/// For the lock audit, which can judge no lock of a server while one of its tables has unknown settings.
pub async fn read(server: &Connection) -> Result<ServerSettings, Failure> {
    Catalog::read(server, None).await?.for_audit()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::settings::Dropped;

    #[test]
    fn a_dropped_table_keeps_the_path_that_its_uuid_had() {
        let dropping = |uuids: &[&str]| {
            let dropped = |uuid: &&str| Dropped { uuid: (*uuid).to_owned(), ..Dropped::default() };
            ServerSettings { dropped: uuids.iter().map(dropped).collect(), ..ServerSettings::default() }
        };
        let mut collector = Settings::default();
        collector.identify_dropped(dropping(&[]), HashMap::from([(hash("u1"), hash("/t/u1"))]));
        for _ in 0..2 {
            let dropped = collector.identify_dropped(dropping(&["u1", "u2"]), HashMap::new()).dropped;
            assert_eq!([dropped[0].path_hash, dropped[1].path_hash], [Some(hash("/t/u1")), None]);
            assert!(!dropped[1].predates_watch);
        }
        let first = Settings::default().identify_dropped(dropping(&["u1"]), HashMap::new());
        assert!(first.dropped[0].predates_watch);
    }
}
