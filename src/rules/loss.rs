//! Rules about replicas and parts that are lost, or about to be.

use super::rule::{CLEAR, Check, Context, Verdict, above, holds, holds_because, minutes, older_than, rule};
use crate::collectors::znodes::ReplicaZnodes;
use crate::history::Key;
use crate::text::{count, span};
use crate::view::{Replica, Sight, Table};

const DAY: std::time::Duration = minutes(24 * 60);

/// Every replica but the first is created with the flag set.
fn is_new(znodes: &ReplicaZnodes) -> bool {
    znodes.is_lost && znodes.is_lost_version == 0
}

rule! {
    /// **Meaning.** An inactive replica has used much of its log headroom. Once it is more than
    /// `max_replicated_logs_to_keep` entries behind, a leader marks it lost. The alert holds until it is
    /// active or dropped.
    ///
    /// **Impact.** A lost replica must clone a peer when it returns. Parts that only it holds then go to
    /// `detached/clone_*`.
    ///
    /// **Confirm.** Watch `clickhouse_replica_log_headroom_entries` for the pace, and run
    /// `replwatch explain DB.TABLE`.
    ///
    /// **Fix.** Bring the replica back. To gain time, slow the inserts, or raise
    /// `max_replicated_logs_to_keep` on every replica that can lead: each uses its own value. If the replica
    /// is retired, drop it.
    ///
    /// **Do not.** Never edit `log_pointer` or `is_lost`. The replica would skip entries that it never
    /// applied, and silently miss data.
    NEARLY_LOST = ClickHouseReplicaNearlyLost,
    Warning, minutes(5), above(0.5), Check::Replica(nearly_lost)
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

rule! {
    /// **Meaning.** A replica has `is_lost=1`, and is not new, being dropped or already cloning. With
    /// `log_outran_replica`, it was inactive while the log moved past its pointer.
    ///
    /// **Impact.** It cannot catch up from the log, so the table has one good copy fewer.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` shows each replica's flag, and names the parts that only one
    /// replica holds.
    ///
    /// **Fix.** Check that a replica with `is_lost=0` is up and complete, then start the lost one. It clones
    /// by itself on activation; parts that the source lacks go to `detached/clone_*`. Follow the plan to
    /// bring those back. Drop the replica if it is retired.
    ///
    /// **Do not.** Never set `is_lost=0` on it while a good replica exists: it would skip the clone and
    /// silently miss rows.
    LOST = ClickHouseReplicaLost,
    Critical, minutes(10), None, Check::Replica(lost)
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

rule! {
    /// **Meaning.** A table of several replicas has only one with `is_lost=0`.
    ///
    /// **Impact.** That replica is the only complete copy, and the only source that the others can clone. If
    /// its disk fails, every row that the others missed is gone.
    ///
    /// **Confirm.** `replwatch explain DB.TABLE` names the good replica, and shows what the others hold.
    ///
    /// **Fix.** Keep the good replica running, and back it up. Start the lost replicas, which clone by
    /// themselves. Wait for their queues to drain: the flag clears once the fetches are queued, before the
    /// data arrives. Replace replicas that are gone for good.
    ///
    /// **Do not.** Never drop, rebuild or upgrade the good replica until another has caught up, or clear the
    /// others' flags by hand.
    LAST_GOOD = ClickHouseLastGoodReplica,
    Warning, minutes(10), None, Check::Table(last_good)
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

rule! {
    /// **Meaning.** Every registered replica has `is_lost=1`, so none has a source to clone (code 415).
    ///
    /// **Impact.** Each replica is read-only from its next activation. The data is still on disk, but a wrong
    /// recovery detaches it.
    ///
    /// **Confirm.** Start every server, then run `replwatch explain DB.TABLE`. It chooses the source by the
    /// block ranges that its parts cover, and names parts that only others hold.
    ///
    /// **Fix.** Follow the plan: keep a copy, set `is_lost=0` on that source alone, and wait. The others
    /// recover by themselves. Then bring back their own parts from `detached/clone_*`.
    ///
    /// **Do not.** Never clear the flag on just any replica with data: it becomes the truth. Restart nothing
    /// afterwards: `SYSTEM RESTART REPLICA` can leave a fresh clone empty and read-only.
    ALL_LOST = ClickHouseAllReplicasLost,
    Critical, minutes(1), None, Check::Table(all_lost)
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

rule! {
    /// **Meaning.** A table's `lost_part_count` rose recently. ClickHouse found a part on no replica, and put
    /// an empty part in its place.
    ///
    /// **Impact.** That part's rows are gone from the table. Queries succeed without them, and the queue
    /// looks healthy.
    ///
    /// **Confirm.** Search the servers' logs for `lost forever` to get the parts' names. Run
    /// `replwatch explain DB.TABLE`, and look for them in `system.detached_parts` and on the disks of retired
    /// replicas.
    ///
    /// **Fix.** Copy any surviving part somewhere safe and attach it on one replica, or insert the rows again
    /// from their source or a backup. Then find why the only copy vanished.
    ///
    /// **Do not.** Never clear `detached/`, reset the counter, or attach one part on several replicas, which
    /// can duplicate its rows.
    PARTS_LOST = ClickHousePartsLost,
    Critical, minutes(0), older_than(DAY), Check::Table(parts_lost)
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

rule! {
    /// **Meaning.** A replica recently moved parts to `detached/` as broken: their files were missing,
    /// unreadable or failed a checksum.
    ///
    /// **Impact.** The replica fetches each part again from a peer. If no peer has it, its rows are lost.
    /// Repeats point to a failing disk or store.
    ///
    /// **Confirm.** Read `system.detached_parts` and the server's log for the reason.
    /// `replwatch explain DB.TABLE` shows whether the replicas agree again, and `CHECK TABLE` checks the
    /// remaining parts.
    ///
    /// **Fix.** Check the disk, the object store and recent unclean shutdowns. Once active parts hold the
    /// same rows, remove the copies with `ALTER TABLE ... DROP DETACHED PART`.
    ///
    /// **Do not.** Never attach a broken part, or delete it before its rows are confirmed elsewhere. On
    /// zero-copy tables, its objects may still be shared.
    BROKEN_PARTS = ClickHouseBrokenParts,
    Warning, minutes(0), older_than(DAY), Check::Replica(broken_parts)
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
