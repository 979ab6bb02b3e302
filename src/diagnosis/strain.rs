//! Whether an ensemble that is up keeps up. Its own averages reach back to its start, so only changes count.

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault};
use super::history::{Key, Timed};
use crate::base::parse::four_letter::{Stats, Timing};
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::setup::Mode;
use crate::model::view::Server;

const SLOW_MILLIS: f64 = 500.0;
const MANY_OUTSTANDING: f64 = 500.0;
const MOST_DESCRIPTORS: f64 = 0.9;
const RECENT_INTERVALS: u32 = 4;
/// The mean of fewer is one hiccup.
const FEWEST_TIMED: f64 = 5.0;

pub fn examine(context: &Context<'_>, ensemble: &str, serving: &[(&str, &Stats)]) -> Outcome {
    let followers = serving.iter().filter(|(_, stats)| stats.role == "follower").count() as f64;
    let of_members = serving.iter().flat_map(|&(member, stats)| {
        [vitals(member, stats, followers), disk(context, member, stats), latency(context, member, stats)]
    });
    let of_servers = context.view.servers.iter().map(|&server| waits(context, ensemble, server));
    let mut outcome = RIGHT;
    for answer in of_members.chain(of_servers) {
        match answer {
            Ok(Some(_)) => return answer,
            Ok(None) => {}
            Err(_) => outcome = answer,
        }
    }
    outcome
}

fn vitals(member: &str, stats: &Stats, followers: f64) -> Outcome {
    if stats.vitals.digest_mismatches.is_some_and(|mismatches| mismatches > 0.0) {
        let statement =
            format!("{member} reports a digest mismatch, so its znodes may differ from its peers'.");
        return fault(FaultCause::DigestMismatch, statement);
    }
    // Every member is asked `mntr`, but only a leader's count means anything.
    if let Some(synced) =
        stats.synced_followers.filter(|&synced| stats.role == "leader" && synced < followers)
    {
        let statement = format!("Only {synced} of {followers} followers are synced with {member}.");
        return fault(FaultCause::FollowersNotSynced, statement);
    }
    if let Some((open, limit)) = stats.vitals.open_descriptors.zip(stats.vitals.descriptor_limit)
        && open > limit * MOST_DESCRIPTORS
    {
        let statement = format!("{member} uses {open} of its {limit} file descriptors.");
        return fault(FaultCause::FewDescriptors, statement);
    }
    RIGHT
}

fn disk(context: &Context<'_>, member: &str, stats: &Stats) -> Outcome {
    let Some(millis) = slow_mean(context, member, Timed::Fsyncs, stats.vitals.fsyncs)? else { return RIGHT };
    fault(FaultCause::SlowFsync, format!("The log disk of {member} is slow: an fsync takes {millis:.0} ms."))
}

fn latency(context: &Context<'_>, member: &str, stats: &Stats) -> Outcome {
    if let Some(outstanding) = stats.outstanding_requests.filter(|&requests| requests > MANY_OUTSTANDING) {
        return fault(FaultCause::Slow, format!("{member} is slow: {outstanding} requests wait."));
    }
    let Some(millis) = slow_mean(context, member, Timed::Requests, stats.vitals.requests)? else {
        return RIGHT;
    };
    fault(FaultCause::Slow, format!("{member} is slow: a request takes {millis:.0} ms."))
}

/// Keeper gives no sums, but its clients time it too. A server adds up its waits for all its ensembles.
fn waits(context: &Context<'_>, ensemble: &str, server: Server<'_>) -> Outcome {
    let name = server.name();
    if server.info().is_none() {
        return RIGHT;
    }
    let counters = server.read(|snapshot| &snapshot.counters).or_not_read()?;
    if counters.keeper.count == 0 {
        return RIGHT;
    }
    server.read(|snapshot| &snapshot.sessions).or_not_read()?;
    if !server.sessions().map(|(used, _)| used).eq([ensemble]) {
        return RIGHT;
    }
    let Some(millis) = slow_mean(context, name, Timed::Waits, counters.keeper)? else { return RIGHT };
    fault(
        FaultCause::Slow,
        format!(
            "Ensemble {ensemble} is slow: {} waits {millis:.0} ms for each request.",
            context.view.server_title(name)
        ),
    )
}

/// The recent mean in milliseconds, if that is slow.
fn slow_mean(
    context: &Context<'_>,
    who: &str,
    what: Timed,
    so_far: Timing,
) -> Result<Option<f64>, UnknownReason> {
    if so_far.count == 0 {
        return Ok(None);
    }
    let change = |key: Key<'_>| context.history.trend(key).and_then(|trend| trend.change(RECENT_INTERVALS));
    match change(Key::TimeSpent(who, what)).zip(change(Key::TimesDone(who, what))) {
        Some((millis, count)) if count >= FEWEST_TIMED => {
            Ok(Some(millis / count).filter(|&mean| mean > SLOW_MILLIS))
        }
        None if context.view.setup.mode == Mode::Daemon => Err(UnknownReason::TooFewReadings),
        // To a command, the count began between its two samples.
        _ => Ok(None),
    }
}
