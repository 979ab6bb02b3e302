//! What the collectors could not read, with the setting that each cause points to, and the stores' probes.

use super::grants::select_grant;
use super::{Check, Status, ensembles};
use crate::collectors::Scope;
use crate::config::{ObjectStore, StoreKind};
use crate::failure::Cause;
use crate::outputs::store_probe;
use crate::view::{Unseen, View};
use crate::watch::Setup;

const TLS_KEYS: &str = "{ca_file: FILE}, with cert_file and key_file if a client certificate is wanted";

pub fn examine(view: &View<'_>) -> Vec<Check> {
    let mut checks: Vec<_> =
        view.setup.cluster.object_stores.iter().filter_map(|it| probe(view, it)).collect();
    // A URL's own failure and hidden tables have checks of their own.
    for unseen in view.unseen().into_iter().filter(|it| it.scope != Scope::Address || it.waiting) {
        let target = if unseen.scope == Scope::Ensemble {
            ensembles::target(&unseen.target)
        } else {
            unseen.target.clone()
        };
        let check = Check::new(Status::Failed, &target, unseen.collector, &unseen.message);
        checks.push(Check { fix: fix(view, &unseen), ..check });
    }
    checks
}

/// `None` for a store that could not be read, which is among the unseen.
fn probe(view: &View<'_>, store: &ObjectStore) -> Option<Check> {
    let reading = view.snapshot.store_probe.get(&store.name).filter(|it| it.health.gap.is_none())?;
    let probe = reading.current()?;
    if let Some(Err(failure)) = probe.write() {
        let check = Check::new(Status::Failed, &store.name, "write_probe", &failure.message);
        return Some(check.with_fix(store_fix(store, failure.cause)));
    }
    let facts = store_probe::facts(probe);
    Some(Check::new(Status::Ok, &store.name, "store_probe", facts.join("; ")))
}

fn fix(view: &View<'_>, unseen: &Unseen) -> Option<String> {
    let (setup, cause) = (view.setup, unseen.cause);
    match (unseen.scope, cause) {
        _ if unseen.waiting => None,
        (_, Cause::Panic | Cause::Other) => None,
        (_, Cause::MissingGrant) if unseen.message.contains("SHOW TABLES") => None,
        (_, Cause::MissingGrant) => Some(select_grant(setup)),
        (Scope::Cluster, Cause::Denied) if unseen.collector == "discovery" => Some(
            "add those hosts to clickhouse.discovery.allowed_hosts, if they may be sent the password"
                .to_owned(),
        ),
        (Scope::Cluster, Cause::NotFound) if unseen.collector == "discovery" => Some(
            "set clickhouse.discovery.cluster to one of: SELECT DISTINCT cluster FROM system.clusters"
                .to_owned(),
        ),
        (Scope::Store, _) => setup
            .cluster
            .object_stores
            .iter()
            .find(|it| it.name == unseen.target)
            .map(|it| store_fix(it, cause)),
        (Scope::Member, _) => {
            setup.members().find(|it| it.1 == unseen.target).map(|it| ensemble_fix(it.0, cause))
        }
        (Scope::Ensemble, _) if setup.ensemble(&unseen.target).is_some() => {
            Some(ensemble_fix(&unseen.target, cause))
        }
        // These read through the servers, whose own checks say what is wrong.
        (Scope::Ensemble | Scope::Cluster, _) if unseen.collector != "discovery" => None,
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
