//! What the collectors could not read, with the setting that each cause points to, and the stores' probes.

use super::grants::{columns_grant, select_grant};
use super::{Check, Status, ensembles};
use crate::base::failure::Cause;
use crate::cluster_report::ClusterReport;
use crate::config::{ObjectStore, StoreKind};
use crate::diagnosis::blind_spots::{BlindSpot, INCLUDE};
use crate::diagnosis::subject::Subject;
use crate::model::cause::UnknownReason;
use crate::model::collector::{CollectorId, Scope};
use crate::model::setup::Setup;
use crate::model::view::View;
use crate::outputs::store_probe;

const TLS_KEYS: &str = "{ca_file: FILE}, with cert_file and key_file if a client certificate is wanted";

pub fn examine(report: &ClusterReport<'_>) -> Vec<Check> {
    let view = &report.view;
    let mut checks: Vec<_> =
        view.setup.cluster.object_stores.iter().filter_map(|store| probe(view, store)).collect();
    for spot in &report.diagnosis.blind_spots {
        let target = match spot.collector.scope() {
            // A URL's own failure and hidden tables have checks of their own.
            Scope::Address if !spot.waiting => continue,
            Scope::Ensemble => ensembles::target(spot.target),
            _ => spot.target.to_owned(),
        };
        let check = Check::new(Status::Failed, &target, spot.collector.name(), &spot.failure.message);
        checks.push(Check { fix: fix(view.setup, spot), ..check });
    }
    for condition in &report.diagnosis.conditions {
        if let (Subject::Store(store), Some(UnknownReason::NothingStored)) =
            (condition.subject, condition.unknown_because())
        {
            let note = Check::new(Status::Note, store, "prefix", condition.statement());
            checks.push(
                note.with_fix("unless the store is new, check s3.prefix against the disk's <endpoint>"),
            );
        }
    }
    checks
}

/// `None` for a store that could not be read, which is a blind spot.
fn probe(view: &View<'_>, store: &ObjectStore) -> Option<Check> {
    let reading =
        view.snapshot.store_probe.get(&store.name).filter(|reading| reading.health.gap.is_none())?;
    let probe = reading.current()?;
    if let Some(Err(failure)) = probe.write() {
        let check = Check::new(Status::Failed, &store.name, "write_probe", &failure.message);
        return Some(check.with_fix(store_fix(store, failure.cause)));
    }
    let facts = store_probe::facts(probe);
    Some(Check::new(Status::Ok, &store.name, "store_probe", facts.join("; ")))
}

fn fix(setup: &Setup, spot: &BlindSpot<'_>) -> Option<String> {
    let (target, cause, is_discovery) =
        (spot.target, spot.failure.cause, spot.collector == CollectorId::Discovery);
    match (spot.collector.scope(), cause) {
        _ if spot.waiting => None,
        _ if target == INCLUDE => Some("correct or remove that pattern; names are case-sensitive".to_owned()),
        (_, Cause::Panic | Cause::Other) => None,
        (_, Cause::MissingGrant) if spot.failure.message.contains("SHOW TABLES") => None,
        (_, Cause::MissingGrant) if spot.failure.message.contains("SHOW COLUMNS") => {
            Some(columns_grant(setup))
        }
        (_, Cause::MissingGrant) => Some(select_grant(setup)),
        (_, Cause::Denied) if is_discovery => Some(
            "add those hosts to clickhouse.discovery.allowed_hosts, if they may be sent the password"
                .to_owned(),
        ),
        (_, Cause::NotFound) if is_discovery => Some(
            "set clickhouse.discovery.cluster to one of: SELECT DISTINCT cluster FROM system.clusters"
                .to_owned(),
        ),
        (Scope::Store, _) => setup
            .cluster
            .object_stores
            .iter()
            .find(|store| store.name == target)
            .map(|store| store_fix(store, cause)),
        (Scope::Member, _) => setup
            .members()
            .find(|(_, member)| *member == target)
            .map(|(ensemble, _)| ensemble_fix(ensemble, cause)),
        (Scope::Ensemble, _) if setup.ensemble(target).is_some() => Some(ensemble_fix(target, cause)),
        // These read through the servers, whose own checks say what is wrong.
        (Scope::Ensemble | Scope::Cluster, _) if !is_discovery => None,
        _ => Some(clickhouse_fix(setup, cause)),
    }
}

pub fn clickhouse_fix(setup: &Setup, cause: Cause) -> String {
    match cause {
        Cause::MissingGrant => select_grant(setup),
        Cause::AuthFailed => "set clickhouse.user and password (with no file: CLICKHOUSE_USER and CLICKHOUSE_PASSWORD), \
            and let that user connect from this host"
            .to_owned(),
        Cause::Tls => format!("set clickhouse.tls: {TLS_KEYS}; the URL's host must be in the server's certificate"),
        Cause::LoadBalancer => "list each server in clickhouse.urls, or set clickhouse.discovery: \
            {cluster: NAME, allowed_hosts: [PATTERN]}"
            .to_owned(),
        Cause::Timeout => "check the server's load and the route to it, or raise timeout".to_owned(),
        Cause::Throttled | Cause::Limit => "raise the user's quota or limits, or narrow tables.include".to_owned(),
        Cause::NoSession => "restore the server's connection to its ensemble".to_owned(),
        _ => "check that the server runs, and that clickhouse.urls has its HTTP port (8123, or 8443 with https)".to_owned(),
    }
}

fn ensemble_fix(ensemble: &str, cause: Cause) -> String {
    let key = ensembles::config_key(ensemble);
    match cause {
        Cause::AuthFailed | Cause::Denied => {
            format!("set {key}.digest to the <identity> in ClickHouse's configuration")
        }
        Cause::NotFound => {
            format!("set {key}.hosts and chroot to the nodes and <root> in ClickHouse's configuration")
        }
        Cause::Tls => format!("set {key}.tls: {TLS_KEYS}"),
        Cause::Limit => "raise zookeeper.max_reads_per_second, or narrow tables.include".to_owned(),
        _ => format!(
            "check that {key}.hosts has the client ports, and that this host can reach them; without it, znodes are read through ClickHouse"
        ),
    }
}

fn store_fix(store: &ObjectStore, cause: Cause) -> String {
    let refused = matches!(cause, Cause::Denied | Cause::AuthFailed);
    match &store.kind {
        StoreKind::S3(s3) if refused => {
            let bucket = format!("arn:aws:s3:::{}", s3.bucket);
            let writes = s3.write_probe_prefix.as_ref().map_or(String::new(), |prefix| {
                format!(", and s3:PutObject, s3:GetObject and s3:DeleteObject on {bucket}/{prefix}*")
            });
            format!(
                "check s3.access_key_id and secret_access_key; allow s3:ListBucket, s3:ListBucketVersions and \
                 s3:GetBucketVersioning on {bucket}{writes}"
            )
        }
        StoreKind::S3(_) if cause == Cause::Tls => format!("set s3.tls: {TLS_KEYS}"),
        StoreKind::S3(_) => {
            "check s3.endpoint, region, bucket and prefix against the disk's <endpoint>".to_owned()
        }
        StoreKind::Hdfs(hdfs) if refused => format!("set hdfs.user to one who may read {}", hdfs.path),
        StoreKind::Hdfs(_) if cause == Cause::Tls => format!("set hdfs.tls: {TLS_KEYS}"),
        StoreKind::Hdfs(_) => {
            "check hdfs.path, and that hdfs.namenodes has every NameNode's HTTP address".to_owned()
        }
    }
}
