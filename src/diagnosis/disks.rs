//! Whether a server's disks have room for inserts, and for how long. A full disk is one condition, of its server.

use std::time::Duration;

use super::condition::Kind;
use super::examiner::{Context, Examiner, OrUnknown, Outcome, RIGHT, fault};
use super::subject::Subject;
use crate::base::text::{bytes, some_of, span};
use crate::model::cause::{FaultCause, ServerError, UnknownReason};
use crate::model::view::Server;
use crate::model::writes::{InsertReserve, Space, Storage};

/// The least that the server reserves for a part.
const SMALLEST_RESERVATION: u64 = 1 << 20;
/// A refused insert gives its space back, so a full disk may keep about this much free.
const LARGE_INSERT: u64 = 1 << 30;
const REFUSED_LATELY_SECONDS: u64 = 120;

pub fn full(context: &Context<'_>, server: Server<'_>) -> Outcome {
    let storage = server.read(|snapshot| &snapshot.disks).or_not_read()?;
    let counters = server.read(|snapshot| &snapshot.counters);
    let refusals = counters.and_then(|counters| counters.error(ServerError::NotEnoughSpace));
    let has_refused =
        refusals.is_some_and(|error| error.count > 0 && error.last_seconds_ago <= REFUSED_LATELY_SECONDS);
    let is_full = |space: &Space| {
        space.free_bytes < SMALLEST_RESERVATION
            || (has_refused && space.free_bytes < LARGE_INSERT.min(space.total_bytes / 100))
    };
    for (policy, reserve) in &server.settings().or_not_read()?.write_limits.policies {
        let has_no_room = storage.disks_of(policy).all(|disk| storage.disks.get(disk).is_some_and(is_full));
        let why = match storage.space_of(policy) {
            Some(space) if has_no_room => {
                format!("there is no room on {} ({} free)", disks(storage, policy), bytes(space.free_bytes))
            }
            _ if is_within_reserve(storage, policy, *reserve) => "its first volume has less free than \
                 min_free_disk_bytes_to_perform_insert or min_free_disk_ratio_to_perform_insert asks for"
                .to_owned(),
            _ => continue,
        };
        let statement =
            format!("{} refuses inserts under storage policy {policy}, because {why}.", context.subject);
        return fault(FaultCause::DiskFull, statement);
    }
    RIGHT
}

/// The server holds the reserve against the first volume, whatever room the others have.
fn is_within_reserve(storage: &Storage, policy: &str, reserve: InsertReserve) -> bool {
    let is_short = |space: &Space| {
        space.free_bytes < reserve.bytes.max((space.total_bytes as f64 * reserve.ratio) as u64)
    };
    let first = storage.policies.get(policy).and_then(|volumes| volumes.first());
    first.is_some_and(|disks| {
        !disks.is_empty() && disks.iter().all(|disk| storage.disks.get(disk).is_some_and(is_short))
    })
}

fn disks(storage: &Storage, policy: &str) -> String {
    let noun = if storage.disks_of(policy).count() == 1 { "disk" } else { "disks" };
    format!("{noun} {}", some_of(storage.disks_of(policy), 3))
}

/// A pace takes an hour to show, and a command never has one. That is no condition, but it ends no alert either.
/// A reading that is missing is a condition of `full`.
pub fn examine_paces(examiner: &mut Examiner<'_, '_>) {
    let view = examiner.view;
    for &server in &view.servers {
        examiner.check_if_known(Kind::DiskFilling, Subject::Server(server.name()), |context| {
            filling(context, server)
        });
    }
}

/// A policy's disks count together, since parts move on to its next volume as one fills.
fn filling(context: &Context<'_>, server: Server<'_>) -> Outcome {
    let storage = server.read(|snapshot| &snapshot.disks).or_not_read()?;
    let (within, mut outcome) = (context.threshold_duration(), RIGHT);
    for policy in server.settings().or_not_read()?.write_limits.policies.keys() {
        let Some(space) = storage.space_of(policy) else { continue };
        let history = context.history.free_space(server.name(), policy).or_too_early()?;
        if let Some(forecast) = history.forecast().filter(|forecast| forecast.left <= within) {
            let left = Duration::from_secs((forecast.left.as_secs().saturating_add(30) / 60).max(1) * 60);
            let statement = format!(
                "{} runs out of room on {} in about {}: {} is free, and {} has gone each hour for {}.",
                context.subject,
                disks(storage, policy),
                span(left),
                bytes(space.free_bytes),
                bytes(forecast.bytes_an_hour),
                span(forecast.window),
            );
            return fault(None, statement);
        }
        // To fill half a disk so soon takes a pace that any two readings show.
        let is_idle = space.free_bytes > space.total_bytes / 2 && history.has_lost_nothing();
        if !is_idle && !history.surely_lasts(within) {
            outcome = Err(UnknownReason::TooFewReadings);
        }
    }
    outcome
}
