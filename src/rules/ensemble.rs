//! Rules about ZooKeeper and ClickHouse Keeper ensembles.

use super::rule::{CANNOT_TELL, CLEAR, Check, Context, Verdict, holds_because, minutes, rule};
use crate::parse::four_letter::Answer;
use crate::snapshot::Reading;
use crate::view::View;

const SLOW_MILLIS: f64 = 500.0;
const MANY_OUTSTANDING: f64 = 500.0;

fn members<'a>(view: &View<'a>, ensemble: &str) -> Vec<(&'a str, Option<&'a Reading<Answer>>)> {
    let own = view.setup.members().filter(|(name, _)| *name == ensemble);
    own.map(|(_, member)| (member, view.snapshot.members.get(member))).collect()
}

rule! {
    /// **Meaning.** No reachable server has a working ZooKeeper or Keeper session, or the ensemble's members
    /// report no quorum.
    ///
    /// **Impact.** Replicated tables on this ensemble are read-only: inserts, ALTERs and merges stop. Reads
    /// of local data still work.
    ///
    /// **Confirm.** Run `replwatch doctor`, and send `srvr` to each member. Keeper answers `ruok` with `imok`
    /// even with no quorum, so that proves nothing.
    ///
    /// **Fix.** Bring a majority of members back with their data; check their disks, memory and the network
    /// between them. If they have a quorum, repair the servers' route to them. Replicas reconnect by
    /// themselves.
    ///
    /// **Do not.** Never start the ensemble with empty data directories, or run `SYSTEM RESTORE REPLICA`.
    /// Avoid querying `system.zookeeper`: such queries hang and pile up.
    UNAVAILABLE = ClickHouseKeeperUnavailable,
    Critical, minutes(1), None, Check::Ensemble(unavailable)
}

fn unavailable(context: &Context<'_>, ensemble: &str) -> Verdict {
    let view = context.view;
    let members = members(view, ensemble);
    let answers = || members.iter().filter_map(|(_, reading)| (*reading)?.current());
    let serving = answers().any(|it| matches!(it, Answer::Serving(_)));
    let sessions: Vec<bool> = view.servers.iter().filter_map(|server| server.session(ensemble)).collect();
    let all_say_so = answers().filter(|it| **it == Answer::NotServing).count() == members.len();
    // A member that is cut off from the rest says the same as one of an ensemble without a quorum.
    if !serving && answers().any(|it| *it == Answer::NotServing) && (all_say_so || !sessions.contains(&true))
    {
        return holds_because(
            "no_quorum",
            format!("Ensemble {ensemble} has no quorum, so its tables are read-only: bring its members back"),
        );
    }
    if sessions.contains(&true) {
        return CLEAR;
    }
    let unasked = view.servers.iter().any(|it| it.info().is_some() && it.read(|all| &all.sessions).is_none());
    if sessions.is_empty() || unasked {
        return CANNOT_TELL;
    }
    holds_because(
        "no_session",
        format!(
            "No server has a session with ensemble {ensemble}, so its tables are read-only: check the ensemble"
        ),
    )
}

rule! {
    /// **Meaning.** A member of the ensemble is down or slow, or the leader has followers that are not
    /// synced.
    ///
    /// **Impact.** The ensemble still works, but one more failure may cost its quorum and make every
    /// replicated table read-only. Latency slows every insert and merge, and can expire sessions.
    ///
    /// **Confirm.** Compare members in the `clickhouse_keeper_*` metrics, or send each `srvr` and `mntr`.
    /// `replwatch doctor` shows which ones answer.
    ///
    /// **Fix.** Start the missing member and wait for it to sync. For a slow one, check the latency of its
    /// log disk, its memory and its request rate; many small inserts are a common source of load.
    ///
    /// **Do not.** Never restart another member until this one is back, or send Keeper `rcvr`, which forces a
    /// recovery.
    DEGRADED = ClickHouseKeeperDegraded,
    Warning, minutes(10), None, Check::Ensemble(degraded)
}

fn degraded(context: &Context<'_>, ensemble: &str) -> Verdict {
    let members = members(context.view, ensemble);
    let mut down = Vec::new();
    for (member, reading) in &members {
        let reading = reading.filter(|it| !it.health.is_waiting())?;
        if matches!(reading.current(), None | Some(Answer::NotServing)) {
            down.push(*member);
        }
    }
    // If no member answers, either the ensemble is out or only replwatch is cut off. Other alerts say which.
    if !members.is_empty() && members.iter().all(|(_, reading)| reading.and_then(Reading::current).is_none())
    {
        return CANNOT_TELL;
    }
    if !down.is_empty() {
        let (down, total) = (down.join(", "), members.len());
        return holds_because(
            "member_down",
            format!(
                "Of ensemble {ensemble}'s {total} members, {down} not serving: restore it before another fails"
            ),
        );
    }
    let stats = || {
        members.iter().filter_map(|(member, it)| match (*it)?.current()? {
            Answer::Serving(stats) => Some((member, stats)),
            _ => None,
        })
    };
    let followers = stats().filter(|(_, it)| it.role == "follower").count() as f64;
    for (member, stats) in stats() {
        if let Some(synced) = stats.synced_followers.filter(|&synced| synced < followers) {
            return holds_because(
                "followers_not_synced",
                format!(
                    "Only {synced} of {followers} followers are synced with {member}: check their disks and network"
                ),
            );
        }
        let (latency, outstanding) =
            (stats.avg_latency_millis.unwrap_or(0.0), stats.outstanding_requests.unwrap_or(0.0));
        if latency > SLOW_MILLIS || outstanding > MANY_OUTSTANDING {
            return holds_because(
                "slow",
                format!(
                    "{member} is slow ({latency:.0} ms on average, {outstanding} requests waiting): check its disk and load"
                ),
            );
        }
    }
    CLEAR
}
