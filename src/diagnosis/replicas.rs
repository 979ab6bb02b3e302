//! Whether replicas are there and take writes.

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault, minor};
use super::loss::all_are_lost;
use crate::base::parse::error_text::{code, code_of, gist};
use crate::model::cause::{FaultCause, ServerError, UnknownReason};
use crate::model::replica::{ReplicaState, ReplicaStatus};
use crate::model::view::{Replica, Server, Table};

/// For this long after a start, a replica that is read-only for no known reason may still be loading.
const LOADING_SECONDS: u64 = 600;

pub fn read_only(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    if replica.is_unloaded() {
        return Err(UnknownReason::NotRead);
    }
    if matches!(replica.status, ReplicaStatus::Writable | ReplicaStatus::Missing) {
        return RIGHT;
    }
    let (server, state) = replica.server.zip(replica.state).or_unread_on(replica)?;
    // A server in a crash loop is always young.
    let is_young = server.info().is_some_and(|info| info.uptime_seconds < LOADING_SECONDS)
        && context.history.read_only_for(table, replica).as_secs() < LOADING_SECONDS;
    let session_is_gone = (FaultCause::SessionExpired, "its ZooKeeper session is gone");
    let (cause, why) = if server.session(table.ensemble) == Some(false) {
        session_is_gone
    } else if replica.znodes.is_some_and(|znodes| !znodes.registered) {
        (FaultCause::MetadataMissing, "ZooKeeper has no metadata for it")
    } else if all_are_lost(table) == Some(true) {
        (FaultCause::AllReplicasLost, "all replicas are lost")
    } else if let Some(rival) = replica.rival.filter(|_| ensembles_are_compared(context)) {
        let (subject, here, there) = (context.subject, server.name(), &rival.name);
        return fault(
            FaultCause::DuplicateName,
            format!("{subject} is read-only on {here}, because {there} uses the same replica name and path."),
        );
    } else if state.has_intersecting_parts() {
        let (subject, error) = (context.subject, gist(&state.queue_exception));
        return fault(
            FaultCause::IntersectingParts,
            format!("{subject} is read-only, because its znodes name parts that overlap ({error})."),
        );
    } else if has_unexpected_parts(server, replica) {
        (FaultCause::UnexpectedParts, "its disk has parts that its znodes do not list (code 231)")
    } else if is_young && !context.history.has_started(table, replica) {
        return Err(UnknownReason::MayBeLoading);
    } else if state.is_session_expired {
        // The column is also set for other faults, and while loading, so it counts last.
        session_is_gone
    } else {
        return fault(
            FaultCause::Unknown,
            format!("{} is read-only, and no system table says why.", context.subject),
        );
    };
    fault(cause, format!("{} is read-only, because {why}.", context.subject))
}

/// Until then, namesakes in different ensembles look like one replica on two servers.
fn ensembles_are_compared(context: &Context<'_>) -> bool {
    context.view.snapshot.origins.only().is_some_and(|reading| reading.remembered().is_some())
}

fn has_unexpected_parts(server: Server<'_>, replica: &Replica<'_>) -> bool {
    let own_code = replica.state.and_then(|state| code_of(&state.queue_exception));
    let counters = server.read(|snapshot| &snapshot.counters);
    let raised = counters.and_then(|counters| counters.error(ServerError::TooManyUnexpectedDataParts));
    // The server keeps one message for each code, so of several such tables it names only the last.
    let name = format!("{}.{} ", replica.local_name.0, replica.local_name.1);
    // Each raised it once. So it is theirs too, if it was raised as often as there are tables that never started.
    let never_started = |state: &ReplicaState| state.is_readonly && state.delay_seconds().is_none();
    let accounts_for_all = |times: u64| {
        let all = server.replicas().into_iter().flat_map(|listed| &listed.replicas);
        times > 1
            && replica.state.is_some_and(never_started)
            && replica.is_lost() == Some(false)
            && all.filter(|state| never_started(state)).nth(times as usize).is_none()
    };
    own_code == Some(code::TOO_MANY_UNEXPECTED_DATA_PARTS)
        || raised.is_some_and(|error| accounts_for_all(error.count))
        || raised.is_some_and(|error| error.count > 0 && error.last_message.replace('`', "").contains(&name))
}

pub fn inactive(context: &Context<'_>, _: &Table<'_>, replica: &Replica<'_>) -> Outcome {
    // A read-only replica is inactive too, and has a condition of its own.
    if replica.state.is_some() {
        return RIGHT;
    }
    let znodes = replica.znodes.or_not_read()?;
    if znodes.is_active && replica.status == ReplicaStatus::Missing {
        let statement = format!("{} is active, though its server does not have the table.", context.subject);
        return minor(FaultCause::TableMissing, statement);
    }
    if znodes.is_active || znodes.being_dropped {
        return RIGHT;
    }
    let (cause, why) = match replica.server.or_else(|| context.view.nameless_dead_server()) {
        Some(server) if replica.is_unloaded() => {
            (FaultCause::TableMissing, format!("{} has not loaded the table", server.name()))
        }
        Some(server) if replica.status == ReplicaStatus::Missing => {
            (FaultCause::TableMissing, format!("{} does not have the table", server.name()))
        }
        Some(server) if !server.answers().or_not_read()? => {
            (FaultCause::ServerDown, format!("{} is down", server.name()))
        }
        Some(server) => (FaultCause::Unknown, format!("{} cannot be read", server.name())),
        None => (FaultCause::UnknownServer, "no watched server has it".to_owned()),
    };
    fault(cause, format!("{} is inactive, and {why}.", context.subject))
}

pub fn none_active(context: &Context<'_>, table: &Table<'_>) -> Outcome {
    if table.replicas.iter().any(|replica| replica.is_active() == Some(true)) {
        return RIGHT;
    }
    // Read-only replicas have a condition of their own.
    if table.registered().or_not_read()?.is_empty()
        || table.replicas.iter().any(|replica| replica.state.is_some())
    {
        return RIGHT;
    }
    // A write would load it, and only that shows whether it takes writes.
    if table.replicas.iter().any(Replica::is_unloaded) {
        return Err(UnknownReason::NotRead);
    }
    let may_be_dropped = |replica: &Replica<'_>| {
        let known = replica.server.and_then(Server::settings).zip(replica.znodes);
        replica.status == ReplicaStatus::Missing
            && known.is_some_and(|(settings, znodes)| {
                settings.is_dropping(replica.local_name, table.path, znodes).is_none()
            })
    };
    if table.replicas.iter().any(may_be_dropped) {
        return Err(UnknownReason::MayBeDropped);
    }
    fault(None, format!("No replica of {} is active, so it takes no writes.", context.subject))
}

pub fn no_leader(context: &Context<'_>, table: &Table<'_>) -> Outcome {
    let leads =
        |replica: &Replica<'_>| replica.state.is_some_and(|state| state.is_leader && state.is_writable());
    if table.replicas.iter().any(leads) {
        return RIGHT;
    }
    table.znodes.or_not_read()?;
    if let Some(unknown) = table.replicas.iter().find(|replica| replica.status == ReplicaStatus::Unknown) {
        return Err(if unknown.server.is_some() { UnknownReason::NotRead } else { UnknownReason::NotShown });
    }
    if table.replicas.iter().all(|replica| replica.status != ReplicaStatus::Writable) {
        return RIGHT;
    }
    fault(None, format!("{} has no leader, so nothing merges its parts or trims its log.", context.subject))
}
