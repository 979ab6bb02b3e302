//! Rules about whole servers, and about what replwatch cannot see.

use std::collections::BTreeMap;

use super::Finding;
use super::evaluate::Verdicts;
use super::rule::{CANNOT_TELL, CLEAR, Check, Context, Verdict, above, holds, holds_because, minutes, rule};
use crate::collectors::Scope;
use crate::collectors::counters::{ERRORS, ErrorCount, ServerCounters};
use crate::config::DEFAULT_ENSEMBLE;
use crate::history::{Key, WINDOW};
use crate::labels::{CLUSTER, Labels};
use crate::parse::error_text::store_cause;
use crate::text::count;
use crate::view::{Server, Unseen};
use crate::watch::Mode;

rule! {
    /// **Meaning.** replwatch cannot see a target, or sees only part of it. The cause is usually
    /// `missing_grant`, `auth_failed`, `timeout` or `limit` (a read hit one of replwatch's size limits).
    ///
    /// **Impact.** Rules that need this target cannot tell whether they hold. A real fault there may raise no
    /// alert.
    ///
    /// **Confirm.** Run `replwatch doctor`: it tries every connection and grant, and prints what cannot be
    /// seen.
    ///
    /// **Fix.** Apply the fix that `doctor` prints. The user needs `SELECT ON system.*` and
    /// `SHOW TABLES ON *.*`; without the second, tables are silently absent. For `timeout`, check the route
    /// and the target's load. If a writable replica has no znodes, check the configured ensemble and chroot.
    ///
    /// **Do not.** Never take the absence of other alerts for health, or silence this one for good.
    BLIND = ReplwatchBlind,
    Warning, minutes(10), None, Check::Own(blind)
}

/// One finding for each target, however many of its collectors fail.
fn blind(context: &Context<'_>, verdicts: &mut Verdicts<'_>) {
    let (view, unseen) = (context.view, context.view.unseen());
    let mut by_target: BTreeMap<&str, Vec<&Unseen>> = BTreeMap::new();
    unseen.iter().for_each(|entry| by_target.entry(&entry.target).or_default().push(entry));
    // A store whose probe fails has an alert of its own.
    by_target.retain(|target, _| {
        view.snapshot.store_probe.current(target).is_none_or(|it| it.failure().is_none())
    });
    for (target, entries) in by_target {
        let first = entries.iter().find(|entry| !entry.waiting).unwrap_or(&entries[0]);
        let server = matches!(first.scope, Scope::Address | Scope::Server).then_some(target);
        let ensemble = match first.scope {
            Scope::Ensemble => Some(target),
            Scope::Member => view.setup.members().find(|(_, member)| *member == target).map(|it| it.0),
            Scope::Cluster => Some(DEFAULT_ENSEMBLE),
            _ => None,
        };
        verdicts.judge_linked(context, &[("target", target)], server, ensemble, |_| {
            if first.waiting {
                return CANNOT_TELL;
            }
            let more = if entries.len() > 1 {
                format!(" and {}", count(entries.len() - 1, "other collector"))
            } else {
                String::new()
            };
            let summary = format!(
                "Cannot see {target} ({}{more}): {}; run `replwatch doctor`",
                first.collector, first.message
            );
            holds_because(first.cause.into(), summary)
        });
    }
}

/// Blindness that is replwatch's own doing: more of something than it will hold.
pub fn over_limit(cluster: &str, target: &str, summary: String) -> Finding {
    let (labels, cause) = (Labels::new([(CLUSTER, cluster), ("target", target)]), Some("limit".to_owned()));
    Finding {
        rule: &BLIND,
        severity: BLIND.severity,
        hold: BLIND.hold,
        labels,
        cause,
        summary,
        server: None,
        ensemble: None,
    }
}

rule! {
    /// **Meaning.** A server does not answer replwatch over HTTP. It is stopped, hung, or cut off from the
    /// daemon.
    ///
    /// **Impact.** Its replicas are unseen. If it is really down they fall behind, and are marked lost once
    /// the log outruns them.
    ///
    /// **Confirm.** Run `replwatch doctor` for the error. `replwatch explain DB.TABLE` shows whether its
    /// replicas are still active in ZooKeeper; if so, the server is running, and its HTTP port or the route
    /// is at fault.
    ///
    /// **Fix.** Read the server's log, then start it or repair the route. Its replicas catch up by
    /// themselves. If it is retired, drop its replicas and remove it from the configuration.
    ///
    /// **Do not.** Never wipe its data directory, or drop the replicas of a server that will return.
    NODE_UNREACHABLE = ClickHouseNodeUnreachable,
    Warning, minutes(10), None, Check::Server(node_unreachable)
}

fn node_unreachable(_: &Context<'_>, server: Server<'_>) -> Verdict {
    if server.answers()? {
        return CLEAR;
    }
    let failure = server.failure()?;
    holds_because(
        failure.cause.into(),
        format!("{} does not answer ({failure}): check the host and its log", server.name()),
    )
}

rule! {
    /// **Meaning.** No server of this cluster answers replwatch.
    ///
    /// **Impact.** Either the cluster is down, and every read and write fails, or the daemon is cut off from
    /// it. In both cases the state of its replicas is unknown.
    ///
    /// **Confirm.** Run `replwatch doctor` from the daemon's host, then `SELECT 1` from an application's
    /// host. If the second works, look at DNS, firewalls, certificates and the configured URLs.
    ///
    /// **Fix.** Repair the route, or read the servers' logs and start them. Bring the ZooKeeper or Keeper
    /// ensemble up first: without it replicas start read-only. Then run `replwatch check`.
    ///
    /// **Do not.** Never re-create tables, wipe data directories or edit znodes to get servers started. Give
    /// replicas time to load before judging them.
    CLUSTER_UNREACHABLE = ClickHouseClusterUnreachable,
    Critical, minutes(3), None, Check::Cluster(cluster_unreachable)
}

fn cluster_unreachable(context: &Context<'_>) -> Verdict {
    let servers = &context.view.servers;
    if servers.iter().any(|server| server.answers() == Some(true)) {
        return CLEAR;
    }
    servers.iter().try_for_each(|server| server.answers().map(drop))?;
    let cluster = context.view.cluster();
    holds(format!(
        "No server of {cluster} answers ({} tried): check them, and the network from replwatch",
        servers.len()
    ))
}

/// Shorter than the inhibition that follows an outage, or the outage's errors would page after it.
const RISING_INTERVALS: u32 = 8;

/// A daemon that has only just started cannot tell that a counter is flat. A command has to.
fn rose_within(context: &Context<'_>, key: Key<'_>, intervals: u32) -> Option<bool> {
    let (trend, span) = (context.history.trend(key)?, context.intervals(intervals));
    let can_tell = context.view.setup.mode != Mode::Daemon || trend.covers(span);
    trend.rose_within(span).filter(|&rose| rose || can_tell)
}

rule! {
    /// **Meaning.** A replication or storage code in a server's `system.errors` keeps rising. The cause is
    /// the error's name.
    ///
    /// **Impact.** Something fails again and again. Retries may hide it for now, at the cost of delay and
    /// load.
    ///
    /// **Confirm.** Read `last_error_message` for that name in `system.errors`, and find the table in the
    /// server's log. Then run `replwatch explain DB.TABLE`.
    ///
    /// **Fix.** Treat what the message names: the ensemble, a peer, a disk or the store. Checksum errors are
    /// normal while versions differ, so finish the upgrade. A user's bad query can raise `S3_ERROR`.
    /// `ZERO_COPY_REPLICATION_ERROR` (593) means that a fetch missed an object: run `replwatch check --deep`.
    ///
    /// **Do not.** Never restart the server to reset the counter, or delete locks over 593: stale locks raise
    /// no error.
    REPLICATION_ERRORS = ClickHouseReplicationErrors,
    Warning, minutes(15), None, Check::Server(replication_errors)
}

fn replication_errors(context: &Context<'_>, server: Server<'_>) -> Verdict {
    let counters = server.read(|it| &it.counters)?;
    let version = |server: &Server<'_>| {
        context.view.snapshot.server.remembered(server.name()).map(|it| it.version.clone())
    };
    let versions_differ =
        context.view.servers.iter().filter_map(version).any(|other| Some(other) != version(&server));
    let counts = |name: &str, error: &ErrorCount| match name {
        "CHECKSUM_DOESNT_MATCH" => !versions_differ,
        // "Node exists" and "Bad version" are how replicas settle races.
        "KEEPER_EXCEPTION" => !["Node exists", "No node", "Bad version", "Not empty"]
            .iter()
            .any(|it| error.last_message.contains(it)),
        _ => true,
    };
    for name in ERRORS {
        let Some(error) = counters.errors.get(name).filter(|error| error.count > 0 && counts(name, error))
        else {
            continue;
        };
        if rose_within(context, Key::Errors(server.name(), name), RISING_INTERVALS)? {
            let (server, so_far) = (server.name(), error.count);
            return holds_because(
                name,
                format!("{name} keeps rising on {server} ({so_far} so far): see system.errors there"),
            );
        }
    }
    CLEAR
}

/// Short, so that a burst of a few seconds is over well before the `for`.
const RECENT_INTERVALS: u32 = 4;

rule! {
    /// **Meaning.** A large share of a server's own reads or writes on an S3 or HDFS disk fail.
    ///
    /// **Impact.** Inserts, merges and queries that touch that disk fail, and replication queues stall.
    ///
    /// **Confirm.** Read `last_error_message` in `system.errors`, and compare the `DiskS3*` counters in
    /// `system.events` over time. `system.disks` is no health check for a remote disk.
    ///
    /// **Fix.** For `denied`, repair ClickHouse's credentials or the bucket policy. For `not_found`, check
    /// the bucket and path, then run `replwatch check --deep`. For `timeout` or `unreachable`, check the
    /// store and this server's route. For `throttled`, lower the request rate or raise the quota.
    ///
    /// **Do not.** Never drop parts that cannot be read during the outage, or switch zero-copy off. Both can
    /// lose data.
    STORE_ERRORS = ClickHouseObjectStoreErrors,
    Critical, minutes(3), above(0.2), Check::Server(store_errors)
}

fn store_errors(context: &Context<'_>, server: Server<'_>) -> Verdict {
    let (counters, name) = (server.read(|it| &it.counters)?, server.name());
    let recent = |key| context.history.trend(key)?.change(RECENT_INTERVALS);
    let mut verdict = hdfs_errors(context, name, counters);
    for operation in ["write", "read"] {
        let (requests, failures) =
            (recent(Key::StoreRequests(name, operation))?, recent(Key::StoreFailures(name, operation))?);
        let share = (failures / requests.max(1.0)).min(1.0);
        if failures > 1.0 && share > context.threshold_number() {
            let throttled = recent(Key::StoreThrottled(name, operation))? * 2.0 > failures;
            let cause = if throttled { "throttled" } else { s3_cause(context, counters) };
            let percent = share * 100.0;
            return holds_because(
                cause,
                format!(
                    "{percent:.0}% of {name}'s S3 {operation}s fail ({cause}): check its disk's credentials and the store"
                ),
            );
        }
        // Without requests, nothing shows that the store is well again.
        let has_failed = counters.store.get(operation).is_some_and(|it| it.failed > 0);
        let failed_lately =
            has_failed && rose_within(context, Key::StoreFailures(name, operation), WINDOW) != Some(false);
        if requests < 2.0 && failed_lately && !matches!(verdict, Some(super::rule::Answer::Holds(_))) {
            verdict = CANNOT_TELL;
        }
    }
    verdict
}

fn s3_cause(context: &Context<'_>, counters: &ServerCounters) -> &'static str {
    let is_fresh =
        |error: &&ErrorCount| error.last_seconds_ago <= context.intervals(WINDOW).as_secs().max(60);
    // Requests that are still being retried have raised nothing yet, and only connection errors are retried.
    counters
        .errors
        .get("S3_ERROR")
        .filter(is_fresh)
        .filter(|it| it.count > 0)
        .map_or("unreachable", |it| store_cause(&it.last_message))
}

/// HDFS disks count no requests, so only their errors can be watched.
fn hdfs_errors(context: &Context<'_>, server: &str, counters: &ServerCounters) -> Verdict {
    let has_remote_disk =
        context.view.snapshot.settings.remembered(server).is_none_or(|it| !it.remote_disks.is_empty());
    for (name, error) in counters.hdfs_errors().filter(|(_, error)| has_remote_disk && error.count > 0) {
        if context.history.trend(Key::Errors(server, name))?.change(RECENT_INTERVALS)? > 1.0 {
            let cause = store_cause(&error.last_message);
            return holds_because(
                cause,
                format!(
                    "{server}'s requests to HDFS keep failing ({cause}): see {name} in system.errors there"
                ),
            );
        }
    }
    CLEAR
}
