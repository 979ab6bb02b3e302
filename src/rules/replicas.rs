//! Rules about whether replicas are there and take writes.

use super::rule::{
    CANNOT_TELL, CLEAR, Check, Context, Verdict, holds, holds_because, holds_on, minutes, rule,
};
use crate::collectors::counters::ErrorCount;
use crate::history::History;
use crate::parse::error_text::{code, code_of};
use crate::view::{Replica, Sight, Table};

/// For this long after a start, a replica that is read-only for no known reason may still be loading.
const LOADING_SECONDS: u64 = 600;

/// Why a read-only replica is so.
pub fn read_only_cause(table: &Table<'_>, replica: &Replica<'_>) -> &'static str {
    match proven_cause(table, replica) {
        // The column is also set for other faults, and while loading, so it counts last.
        "unknown" if replica.state.is_some_and(|it| it.is_session_expired) => "session_expired",
        cause => cause,
    }
}

fn proven_cause(table: &Table<'_>, replica: &Replica<'_>) -> &'static str {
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
pub fn may_be_loading(history: &History, table: &Table<'_>, replica: &Replica<'_>) -> bool {
    replica.sight == Sight::ReadOnly
        && replica.server.and_then(|it| it.info()).is_some_and(|it| it.uptime_seconds < LOADING_SECONDS)
        && !history.has_started(table, replica)
        && proven_cause(table, replica) == "unknown"
}

rule! {
    /// **Meaning.** A replica refuses writes, and is not just loading after a start.
    ///
    /// **Impact.** Inserts and ALTERs sent to it fail, and its reads grow stale.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` gives the cause and a plan. For `unknown`, read the server's
    /// log.
    ///
    /// **Fix.** For `session_expired`, restore the route to ZooKeeper; the replica reconnects. For
    /// `metadata_missing`, check the ensemble and chroot, then follow the plan. For `all_replicas_lost`,
    /// follow the plan too. For `unexpected_parts` (code 231), find out first which rows those parts hold.
    ///
    /// **Do not.** Never use `force_restore_data` as a general cure for code 231: it makes the unexpected
    /// parts active on that replica alone, so the replicas disagree. Never run `SYSTEM RESTORE REPLICA`
    /// unless the plan does: it drops parts of equal content, moves lightweight updates to other rows, and is
    /// reported unsafe on zero-copy tables.
    READ_ONLY = ClickHouseReplicaReadOnly,
    Critical, minutes(3), None, Check::Replica(read_only)
}

fn read_only(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    match replica.sight {
        Sight::Writable | Sight::Missing => return CLEAR,
        Sight::Unseen => return CANNOT_TELL,
        Sight::ReadOnly => {}
    }
    if may_be_loading(context.history, table, replica) {
        return CANNOT_TELL;
    }
    let cause = read_only_cause(table, replica);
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

rule! {
    /// **Meaning.** A registered replica has no `is_active` znode. Its server is down (`server_down`), its
    /// server answers without the table (`table_missing`), or no watched server claims it (`unknown_server`).
    ///
    /// **Impact.** It receives no new data, the table has one copy fewer, and it is marked lost once the log
    /// outruns it.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` shows the replicas side by side, with their log pointers.
    ///
    /// **Fix.** Start the server. Attach a detached table, or follow the plan for a server that came back
    /// empty. Add an unknown server to the configuration. Remove a retired replica with
    /// `SYSTEM DROP REPLICA`.
    ///
    /// **Do not.** Never drop a replica that may return or holds the only copy of some parts. On zero-copy
    /// tables, dropping it leaves its locks behind.
    INACTIVE = ClickHouseReplicaInactive,
    Warning, minutes(10), None, Check::Replica(inactive)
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

rule! {
    /// **Meaning.** No replica of a known table is active in ZooKeeper.
    ///
    /// **Impact.** No server accepts writes to this shard of the table. Reads fail, or return what a
    /// read-only replica last had.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` shows why each replica is inactive: its server is down, it
    /// has no session, it is read-only, or the table is detached. `replwatch doctor` checks the connections.
    ///
    /// **Fix.** Bring back a replica with `is_lost=0` first, by starting its server or attaching the table;
    /// lost replicas need it to clone from. If every replica is lost, follow the plan from `explain`.
    ///
    /// **Do not.** Never drop replicas or re-create the table. Dropping the last replica removes the table's
    /// znodes, and the stopped servers may hold the only data.
    NONE_ACTIVE = ClickHouseNoActiveReplica,
    Critical, minutes(3), None, Check::Table(none_active)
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

rule! {
    /// **Meaning.** A table has writable replicas, all were seen, and none is a leader.
    ///
    /// **Impact.** Nothing assigns merges or trims the log. Parts pile up until inserts are refused, and
    /// `OPTIMIZE` fails with `NOT_A_LEADER` (529).
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` shows who leads. Check `can_become_leader` in
    /// `system.replicas`, and `replicated_can_become_leader` in the table's settings and the server's
    /// defaults.
    ///
    /// **Fix.** Start a replica that may lead, or set `replicated_can_become_leader=1` on a running one and
    /// restart that replica, as the plan shows. `MODIFY SETTING` applies to one replica only. From 20.6 every
    /// replica that may lead does; older servers elect one.
    ///
    /// **Do not.** Never edit `leader_election` or trim the log by hand, or raise the limits on parts to hide
    /// the symptom.
    NO_LEADER = ClickHouseNoLeader,
    Warning, minutes(5), None, Check::Table(no_leader)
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
