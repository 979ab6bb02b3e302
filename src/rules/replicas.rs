//! Rules about whether replicas are there and take writes.

use super::rule::{
    CANNOT_TELL, CLEAR, Check, Context, Rule, Verdict, holds, holds_because, holds_on, minutes, rule,
};
use crate::collectors::counters::ErrorCount;
use crate::history::History;
use crate::parse::error_text::{code, code_of};
use crate::view::{Replica, Sight, Table, View};

pub static READ_ONLY: Rule =
    rule!(ClickHouseReplicaReadOnly, Critical, minutes(3), None, Check::Replica(read_only));
pub static INACTIVE: Rule =
    rule!(ClickHouseReplicaInactive, Warning, minutes(10), None, Check::Replica(inactive));
pub static NONE_ACTIVE: Rule =
    rule!(ClickHouseNoActiveReplica, Critical, minutes(3), None, Check::Table(none_active));
pub static NO_LEADER: Rule = rule!(ClickHouseNoLeader, Warning, minutes(5), None, Check::Table(no_leader));

/// For this long after a start, a replica that is read-only for no known reason may still be loading.
const LOADING_SECONDS: u64 = 600;

/// Why a read-only replica is so.
pub fn read_only_cause(_: &View<'_>, table: &Table<'_>, replica: &Replica<'_>) -> &'static str {
    let Some(server) = replica.server else { return "unknown" };
    let all_lost = table.registered().is_some_and(|all| !all.is_empty() && all.iter().all(|it| it.is_lost));
    let last_231 =
        server.read(|it| &it.counters).and_then(|it| it.errors.get("TOO_MANY_UNEXPECTED_DATA_PARTS"));
    // The server keeps one message for each code, so of several such tables it names only the last.
    let is_ours = |error: &ErrorCount| {
        let name = format!("{}.{} ", replica.local_name.0, replica.local_name.1);
        error.count > 0 && error.last_message.replace('`', "").contains(&name)
    };
    let own_231 = replica.state.and_then(|it| code_of(&it.queue_exception))
        == Some(code::TOO_MANY_UNEXPECTED_DATA_PARTS);
    if server.session(table.ensemble) == Some(false) {
        "session_expired"
    } else if replica.znodes.is_some_and(|it| !it.registered) {
        "metadata_missing"
    } else if all_lost {
        "all_replicas_lost"
    } else if own_231 || last_231.is_some_and(is_ours) {
        "unexpected_parts"
    } else {
        "unknown"
    }
}

/// Read-only for no known reason, and not yet seen writable since a recent start.
pub fn may_be_loading(view: &View<'_>, history: &History, table: &Table<'_>, replica: &Replica<'_>) -> bool {
    replica.sight == Sight::ReadOnly
        && replica.server.and_then(|it| it.info()).is_some_and(|it| it.uptime_seconds < LOADING_SECONDS)
        && !history.has_started(table, replica)
        && read_only_cause(view, table, replica) == "unknown"
}

fn read_only(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    match replica.sight {
        Sight::Writable | Sight::Missing => return CLEAR,
        Sight::Unseen => return CANNOT_TELL,
        Sight::ReadOnly => {}
    }
    let mut cause = read_only_cause(context.view, table, replica);
    if may_be_loading(context.view, context.history, table, replica) {
        return CANNOT_TELL;
    }
    if cause == "unknown" && replica.state?.is_session_expired {
        cause = "session_expired";
    }
    let why = match cause {
        "session_expired" => "its ZooKeeper session is gone",
        "metadata_missing" => "its metadata is missing in ZooKeeper",
        "all_replicas_lost" => "all replicas are lost",
        "unexpected_parts" => "it has too many unexpected parts",
        _ => "see its server's log",
    };
    holds_because(
        cause,
        format!(
            "{} is read-only on {} ({why}): run `{}`",
            table.title(),
            replica.name,
            table.explain_command()
        ),
    )
}

fn inactive(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    // A read-only replica is inactive too, and has an alert of its own.
    if replica.state.is_some() {
        return CLEAR;
    }
    let znodes = replica.znodes?;
    if znodes.is_active || znodes.being_dropped {
        return CLEAR;
    }
    // A server that has been down since replwatch started has never said which replica it is.
    let nameless_and_down = context
        .view
        .servers
        .iter()
        .find(|it| it.answers() == Some(false) && it.macro_value("replica").is_none());
    let server = replica.server.or(nameless_and_down.copied());
    let (cause, why) = match server {
        Some(server) if replica.sight == Sight::Missing => {
            ("table_missing", format!("{} does not have the table", server.name()))
        }
        Some(server) if !server.answers()? => ("server_down", format!("{} is down", server.name())),
        Some(server) => ("unknown", format!("{} cannot be read", server.name())),
        None => ("unknown_server", "no watched server has it".to_owned()),
    };
    let summary = format!(
        "{} of {} is inactive ({why}): bring it back, or run `{}`",
        replica.name,
        table.title(),
        table.explain_command()
    );
    holds_on(server.map(|it| it.name()), cause, summary)
}

fn none_active(_: &Context<'_>, table: &Table<'_>) -> Verdict {
    if table.replicas.iter().any(|replica| replica.is_active() == Some(true)) {
        return CLEAR;
    }
    // Read-only replicas have an alert of their own.
    if table.registered()?.is_empty() || table.replicas.iter().any(|replica| replica.state.is_some()) {
        return CLEAR;
    }
    // A table that was renamed and dropped between two polls waits for deletion under a name not seen here.
    let drops_pending = |replica: &Replica<'_>| {
        replica.server.and_then(|it| it.settings()).is_some_and(|it| !it.dropped.is_empty())
    };
    if table.replicas.iter().any(|replica| replica.sight == Sight::Missing && drops_pending(replica)) {
        return CANNOT_TELL;
    }
    holds(format!(
        "No replica of {} is active, so it takes no writes: run `{}`",
        table.title(),
        table.explain_command()
    ))
}

fn no_leader(_: &Context<'_>, table: &Table<'_>) -> Verdict {
    if table.replicas.iter().any(|replica| replica.state.is_some_and(|it| it.is_leader && it.is_writable())) {
        return CLEAR;
    }
    table.znodes?;
    if table.replicas.iter().any(|replica| replica.sight == Sight::Unseen) {
        return CANNOT_TELL;
    }
    if table.replicas.iter().all(|replica| replica.sight != Sight::Writable) {
        return CLEAR;
    }
    holds(format!(
        "{} has no leader, so nothing merges its parts or trims its log: run `{}`",
        table.title(),
        table.explain_command()
    ))
}
