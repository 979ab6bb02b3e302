//! Rules about replicas and parts that are lost, or about to be.

use super::rule::{
    CLEAR, Check, Context, Rule, Verdict, above, holds, holds_because, minutes, older_than, rule,
};
use crate::collectors::znodes::ReplicaZnodes;
use crate::history::Key;
use crate::text::{count, span};
use crate::view::{Replica, Sight, Table};

const DAY: std::time::Duration = minutes(24 * 60);

pub static NEARLY_LOST: Rule =
    rule!(ClickHouseReplicaNearlyLost, Warning, minutes(5), above(0.5), Check::Replica(nearly_lost));
pub static LOST: Rule = rule!(ClickHouseReplicaLost, Critical, minutes(10), None, Check::Replica(lost));
pub static LAST_GOOD: Rule =
    rule!(ClickHouseLastGoodReplica, Warning, minutes(10), None, Check::Table(last_good));
pub static ALL_LOST: Rule =
    rule!(ClickHouseAllReplicasLost, Critical, minutes(1), None, Check::Table(all_lost));
pub static PARTS_LOST: Rule =
    rule!(ClickHousePartsLost, Critical, minutes(0), older_than(DAY), Check::Table(parts_lost));
pub static BROKEN_PARTS: Rule =
    rule!(ClickHouseBrokenParts, Warning, minutes(0), older_than(DAY), Check::Replica(broken_parts));

/// Every replica but the first is created with the flag set.
fn is_new(znodes: &ReplicaZnodes) -> bool {
    znodes.is_lost && znodes.is_lost_version == 0
}

fn nearly_lost(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.is_active()? {
        return CLEAR;
    }
    let (znodes, name, title) = (replica.znodes?, replica.name, table.title());
    if !znodes.registered || znodes.being_dropped || is_new(znodes) {
        return CLEAR;
    }
    if znodes.is_lost {
        return holds(format!(
            "{name} of {title} has no log headroom left, and will clone a peer when it returns: bring it back"
        ));
    }
    let headroom = table.headroom(replica)?;
    if headroom.used() < context.threshold_number() {
        return CLEAR;
    }
    let (left, limit) = (count(headroom.left(), "log entry"), headroom.limit);
    holds(format!(
        "{name} of {title} is inactive, {left} of {limit} from being lost: bring it back, or raise max_replicated_logs_to_keep"
    ))
}

fn lost(_: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    let znodes = replica.znodes?;
    if !znodes.is_lost || is_new(znodes) || znodes.being_dropped {
        return CLEAR;
    }
    let (name, title, explain) = (replica.name, table.title(), table.explain_command());
    if replica.sight == Sight::Writable {
        return holds_because(
            "flag_set_while_running",
            format!(
                "{name} of {title} is marked lost, and acts on that at its next restart: run `{explain}`"
            ),
        );
    }
    // With no good replica to clone, `is_active` only comes and goes with each attempt.
    if znodes.is_active && table.registered()?.iter().any(|peer| !peer.is_lost) {
        return CLEAR;
    }
    holds_because(
        "log_outran_replica",
        format!("{name} of {title} is lost: the log outran it. Run `{explain}` before you change anything"),
    )
}

fn last_good(_: &Context<'_>, table: &Table<'_>) -> Verdict {
    let registered = table.registered()?;
    let mut good = registered.iter().filter(|it| !it.is_lost);
    // A table that is gaining a replica has lost nothing.
    let any_lost = registered.iter().any(|it| it.is_lost && !is_new(it));
    match (good.next(), good.next()) {
        (Some(only), None) if any_lost => holds(format!(
            "{} is the last good replica of {}: protect it, and bring the others back",
            only.name,
            table.title()
        )),
        _ => CLEAR,
    }
}

fn all_lost(_: &Context<'_>, table: &Table<'_>) -> Verdict {
    if table.replicas.iter().any(|replica| replica.is_lost() == Some(false)) {
        return CLEAR;
    }
    if table.registered()?.is_empty() {
        return CLEAR;
    }
    holds(format!(
        "All replicas of {} are lost. Clearing the wrong flag loses data: run `{}`",
        table.title(),
        table.explain_command()
    ))
}

fn parts_lost(context: &Context<'_>, table: &Table<'_>) -> Verdict {
    let swept = &table.znodes?.swept;
    let age = context.view.age_of(swept.lost_parts_changed_unix_millis);
    if swept.lost_parts == 0 || age > context.threshold_duration() {
        return CLEAR;
    }
    let (parts, ago) = (count(swept.lost_parts, "part"), span(age));
    holds(format!(
        "{} has lost {parts} for good, the last {ago} ago: look in detached/ and in backups",
        table.title()
    ))
}

fn broken_parts(context: &Context<'_>, table: &Table<'_>, replica: &Replica<'_>) -> Verdict {
    if replica.sight == Sight::Missing {
        return CLEAR;
    }
    let Some(broken) = replica.read(|it| &it.broken_parts)? else { return CLEAR };
    let within = context.threshold_duration();
    // Renaming a directory need not touch its time, so an old part that breaks shows as a rise only.
    let rose = context
        .history
        .trend(Key::BrokenParts(table.path, replica.name))
        .and_then(|it| it.rose_within(within));
    if broken.newest_seconds > within.as_secs() && rose != Some(true) {
        return CLEAR;
    }
    let parts = count(broken.parts, "broken part");
    holds(format!(
        "{} of {} has detached {parts}: check its disk, and keep detached/ until the rows are confirmed",
        replica.name,
        table.title()
    ))
}
