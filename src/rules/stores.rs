//! Object stores as the daemon sees them, and the objects in them.

use std::collections::BTreeSet;
use std::time::Duration;

use super::evaluate::Verdicts;
use super::rule::{
    CANNOT_TELL, CLEAR, Check, Context, Verdict, holds, holds_because, minutes, older_than, rule,
};
use crate::audits::objects::{self, MissingPart, Orphans};
use crate::collectors::store_probe::{Probe, public_cause};
use crate::config::StoreKind;
use crate::text;

/// Separate failures among the recent probes. One outage, however long, is `UNAVAILABLE`'s.
const ERRING_EPISODES: usize = 3;
/// The latest probes, all of which must be slow.
const SLOW_PROBES: usize = 3;

fn each_store(
    context: &Context<'_>,
    verdicts: &mut Verdicts<'_>,
    judge: impl Fn(&Context<'_>, &str) -> Verdict,
) {
    for store in &context.view.setup.cluster.object_stores {
        let name = store.name.as_str();
        verdicts.judge(context, &[("store", name)], |context| judge(context, name));
    }
}

rule! {
    /// **Meaning.** replwatch's own probe of an object store fails. Its credentials and route are not
    /// ClickHouse's.
    ///
    /// **Impact.** Missing objects cannot be found meanwhile. ClickHouse may be unaffected; if its requests
    /// fail too, `ClickHouseObjectStoreErrors` fires.
    ///
    /// **Confirm.** Run `replwatch doctor` from the daemon's host for the error, and look at
    /// `clickhouse_server_object_store_errors_total` for what the servers meet.
    ///
    /// **Fix.** For `denied`, repair the daemon's credentials or its right to list and read. For `not_found`,
    /// check the bucket, region or HDFS path. For `timeout` or `unreachable`, check the endpoint, the route,
    /// and that a NameNode is active. For `throttled`, check the store's request quota.
    ///
    /// **Do not.** Never change ClickHouse's disks on this alert alone, or give the daemon write access to
    /// ClickHouse's data.
    UNAVAILABLE = ClickHouseObjectStoreUnavailable,
    Warning, minutes(3), None, Check::Own(unavailable)
}

fn unavailable(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    each_store(context, verdicts, |context, store| {
        let Some(failure) = context.view.snapshot.store_probe.current(store)?.failure() else { return CLEAR };
        holds_because(public_cause(failure).into(), format!("replwatch cannot read store {store}: {failure}"))
    });
}

rule! {
    /// **Meaning.** An object store answers, but is slow, fails some probes or is inconsistent after a write;
    /// or HDFS is in safe mode or misses blocks.
    ///
    /// **Impact.** Queries and merges slow down. Safe mode refuses every write, missing blocks make files
    /// unreadable, and an inconsistent store can make fresh parts look broken.
    ///
    /// **Confirm.** Run `replwatch doctor`, and compare `clickhouse_object_store_probe_duration_seconds` with
    /// the servers' own request metrics. On HDFS, run `hdfs dfsadmin -report` and `hdfs fsck` on the path.
    ///
    /// **Fix.** Check the store's load and health, and any caching gateway before it. On HDFS, bring dead
    /// DataNodes back and free the NameNode's disk.
    ///
    /// **Do not.** Never force safe mode off or run `hdfs fsck -delete` while DataNodes may return: that can
    /// lose data.
    DEGRADED = ClickHouseObjectStoreDegraded,
    Warning, minutes(10), older_than(Duration::from_secs(2)), Check::Own(degraded)
}

fn degraded(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    each_store(context, verdicts, |context, store| {
        let reading = context.view.snapshot.store_probe.get(store)?;
        match degradation(reading.current()?, context.threshold_duration()) {
            Some((cause, what)) => holds_because(cause, format!("Store {store} {what}")),
            None if reading.health.gap.is_some() => CANNOT_TELL,
            None => CLEAR,
        }
    });
}

/// The worst thing wrong with a store that answers: its cause, and the words for it.
fn degradation(probe: &Probe, slow: Duration) -> Option<(&'static str, String)> {
    probe.outcome.as_ref().ok()?;
    match probe.hdfs_health() {
        Some(health) if health.missing_blocks > 0 => {
            return Some((
                "missing_blocks",
                format!("misses {}", text::count(health.missing_blocks, "block")),
            ));
        }
        Some(health) if health.safe_mode => {
            return Some(("safe_mode", "is in safe mode, and refuses writes".to_owned()));
        }
        _ => {}
    }
    match probe.write() {
        Some(Err(failure)) => return Some(("write_failed", format!("fails the write probe: {failure}"))),
        Some(Ok(seen)) if !seen.read_back || !seen.listed => {
            let how = if seen.read_back { "list" } else { "return" };
            return Some(("inconsistent", format!("did not {how} an object that it had just accepted")));
        }
        _ => {}
    }
    let recent = &probe.recent;
    let recoveries = recent.iter().zip(recent.iter().skip(1)).filter(|(a, b)| a.is_none() && b.is_some());
    if recoveries.count() >= ERRING_EPISODES {
        let failed = recent.iter().filter(|took| took.is_none()).count();
        return Some(("erring", format!("failed {failed} of the last {} probes", recent.len())));
    }
    let all_slow = recent.iter().rev().take(SLOW_PROBES).all(|took| took.is_some_and(|took| took > slow));
    (recent.len() > 1 && all_slow).then(|| ("slow", format!("takes {} to answer", text::span(probe.took))))
}

rule! {
    /// **Meaning.** Objects behind active parts are gone from the store, or have the wrong size. A second
    /// reading confirmed it.
    ///
    /// **Impact.** Queries on those parts fail. With zero-copy, replicas share the objects, so no replica may
    /// have a good copy.
    ///
    /// **Confirm.** The lock scan only samples. `replwatch check --deep` checks every S3 object, and says
    /// whether a versioned bucket can restore it. Then run `replwatch explain DB.TABLE`.
    ///
    /// **Fix.** First stop whatever deletes: a lifecycle rule, a clean-up script, a missing lock or zero-copy
    /// switched off. Restore the objects from their versions, or the rows from a replica with its own copy or
    /// a backup.
    ///
    /// **Do not.** Never restart servers or drop the parts: their metadata names the keys to restore.
    /// Switching zero-copy off can lose more data.
    OBJECTS_MISSING = ClickHouseObjectsMissing,
    Critical, Duration::ZERO, None, Check::Own(objects_missing)
}

fn objects_missing(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    let view = context.view;
    let missing = objects::missing(view.snapshot);
    for parts in
        missing.chunk_by(|a, b| (&a.store, &a.database, &a.table) == (&b.store, &b.database, &b.table))
    {
        let first = parts[0];
        let labels = [("store", &*first.store), ("database", &*first.database), ("table", &*first.table)];
        verdicts.judge(context, &labels, |_| missing_from_table(first, parts));
    }
    let snapshot = view.snapshot;
    let is_unread = |store: &str| {
        let scan_is_awaited = snapshot.data_scan.get(store).is_some_and(|scan| scan.remembered().is_none());
        scan_is_awaited
            || snapshot
                .object_sample
                .get(store)
                .is_none_or(|it| !it.health.is_up() || it.health.gap.is_some())
    };
    let mut stores = view.setup.cluster.object_stores.iter();
    if stores.any(|store| matches!(store.kind, StoreKind::S3(_)) && is_unread(&store.name)) {
        verdicts.cannot_tell_of_others();
    }
}

fn missing_from_table(first: &MissingPart, parts: &[&MissingPart]) -> Verdict {
    let names: BTreeSet<&str> = parts.iter().map(|it| it.part.as_str()).collect();
    let (cause, state) = if parts.iter().all(|it| it.wrong_size == it.objects) {
        ("wrong_size", "have the wrong size")
    } else {
        ("missing", "are gone")
    };
    let outlook = if parts.iter().any(|it| it.restorable == Some(false)) {
        "not all of them have an older version in the bucket"
    } else if parts.iter().all(|it| it.restorable == Some(true)) {
        "those found can be restored from older versions in the bucket"
    } else {
        "whether the bucket has older versions of all of them was not checked"
    };
    let summary = format!(
        "Objects behind {} of {} {state} in store {}, such as {} of part {} on {}; {outlook}",
        text::count(names.len(), "active part"),
        text::table_name(&first.database, &first.table),
        first.store,
        first.example.key,
        first.part,
        first.server,
    );
    holds_because(cause, summary)
}

rule! {
    /// **Meaning.** The data scan found old objects under the store's prefix that no replica references.
    ///
    /// **Impact.** They cost storage; no rows are at risk. Crashes, dropped replicas and deleted locks leave
    /// such objects behind.
    ///
    /// **Confirm.** `replwatch check --deep` gives their count and bytes. Run `replwatch doctor` to confirm
    /// that every server is watched and frozen parts can be seen, and check that no other cluster or backup
    /// writes under the prefix.
    ///
    /// **Fix.** Leaving them is safe. To reclaim the space, turn bucket versioning on, scan again, and delete
    /// only what both scans found.
    ///
    /// **Do not.** Never expire objects by age with a lifecycle rule: live parts can be any age. Do not
    /// switch zero-copy off to stop the leak: that can lose data.
    OBJECTS_ORPHANED = ClickHouseObjectsOrphaned,
    Info, Duration::ZERO, None, Check::Own(objects_orphaned)
}

fn objects_orphaned(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    each_store(context, verdicts, |context, store| {
        let Some(reading) = context.view.snapshot.data_scan.get(store) else { return CLEAR };
        let orphans = reading.current()?.orphans?;
        let exclusive_root = context.view.setup.cluster.zero_copy.exclusive_root;
        if orphans.objects == 0 { CLEAR } else { holds(orphans_summary(store, orphans, exclusive_root)) }
    });
}

fn orphans_summary(store: &str, orphans: Orphans, exclusive_root: bool) -> String {
    let caveat = match (exclusive_root, orphans.sees_frozen_parts) {
        (true, true) => "",
        (true, false) => "; do not delete them: frozen parts, which cannot be seen, may use them",
        (false, true) => "; do not delete them: servers outside this cluster may use them",
        (false, false) => "; do not delete them: frozen parts or servers outside this cluster may use them",
    };
    format!(
        "Store {store} holds {} ({}) older than {} that no server refers to{caveat}",
        text::count(orphans.objects, "object"),
        text::bytes(orphans.bytes),
        text::span(orphans.older_than),
    )
}

rule! {
    /// **Meaning.** Zero-copy replication is on, and the bucket has no versioning.
    ///
    /// **Impact.** Replicas share one copy of each object, so replication does not protect against a
    /// deletion. One missing lock or mistaken clean-up loses the rows on every replica, for good.
    ///
    /// **Confirm.** Run `replwatch doctor`, and ask the store with
    /// `aws s3api get-bucket-versioning --bucket NAME`. Suspended versioning keeps no new versions.
    ///
    /// **Fix.** Turn versioning on. Merges delete objects all the time, so add a lifecycle rule that expires
    /// noncurrent versions, late enough for you to notice a loss. If backups cover this risk, disable the
    /// rule.
    ///
    /// **Do not.** Never expire current versions, or switch zero-copy off in the hope of separate copies:
    /// existing objects stay shared, and it can lose data.
    BUCKET_UNVERSIONED = ClickHouseBucketUnversioned,
    Info, Duration::ZERO, None, Check::Own(bucket_unversioned)
}

fn bucket_unversioned(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    each_store(context, verdicts, |context, store| {
        let view = context.view;
        if view.snapshot.store_probe.current(store)?.versioning()?.is_enabled()? {
            return CLEAR;
        }
        let replicas = view.tables.iter().flat_map(|table| &table.replicas);
        if replicas.filter_map(|replica| replica.settings()).any(|it| it.is_zero_copy()) {
            let risk = "an object that one replica deletes by mistake is lost to all";
            return holds(format!(
                "Zero-copy is on and the bucket of store {store} keeps no versions: {risk}"
            ));
        }
        if view.servers.iter().all(|server| server.settings().is_some()) { CLEAR } else { CANNOT_TELL }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collectors::store_probe::Reached;
    use crate::failure::Failure;
    use crate::sources::store::write_probe::Consistency;
    use crate::sources::store::{NameNodeHealth, Versioning};

    /// In `recent`, a digit is a probe's seconds and `x` a failure.
    fn cause(reached: Reached, recent: &str) -> Option<&'static str> {
        let recent =
            recent.chars().map(|it| it.to_digit(10).map(|it| Duration::from_secs(it.into()))).collect();
        let probe = Probe { outcome: Ok(reached), took: Duration::ZERO, errors: Default::default(), recent };
        degradation(&probe, Duration::from_secs(2)).map(|(cause, _)| cause)
    }

    fn s3(write: Option<Result<Consistency, Failure>>) -> Reached {
        Reached::S3 { versioning: Versioning::Off, write }
    }

    #[test]
    fn one_slow_probe_or_one_outage_is_no_degradation() {
        for recent in ["0", "9", "09", "9909", "0xxxxxxx0", "x0x0"] {
            assert_eq!(cause(s3(None), recent), None, "{recent}");
        }
        assert_eq!(cause(s3(None), "0999"), Some("slow"));
        assert_eq!(cause(s3(None), "x00xx0x0"), Some("erring"));
    }

    #[test]
    fn writes_and_hdfs_health_degrade_a_store() {
        let written = |read_back, listed| cause(s3(Some(Ok(Consistency { read_back, listed }))), "0");
        assert_eq!([written(true, true), written(true, false)], [None, Some("inconsistent")]);
        assert_eq!(cause(s3(Some(Err(Failure::timeout(Duration::ZERO)))), "x"), Some("write_failed"));
        let hdfs = |safe_mode, missing_blocks| {
            let health = Ok(NameNodeHealth { safe_mode, missing_blocks, dead_datanodes: 1 });
            cause(Reached::Hdfs { namenode: String::new(), health }, "0")
        };
        assert_eq!(
            [hdfs(false, 0), hdfs(true, 0), hdfs(true, 1)],
            [None, Some("safe_mode"), Some("missing_blocks")]
        );
    }

    #[test]
    fn orphans_come_with_a_warning_unless_every_owner_is_known() {
        let warns = |exclusive_root, sees_frozen_parts| {
            let orphans = Orphans { objects: 1, bytes: 1, older_than: minutes(1), sees_frozen_parts };
            orphans_summary("s3", orphans, exclusive_root).contains("do not delete")
        };
        assert_eq!([warns(true, true), warns(true, false), warns(false, true)], [false, true, true]);
    }
}
