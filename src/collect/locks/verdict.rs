//! The verdict on a lock whose holder has no part of that name. Any doubt makes it unexplained.

use crate::model::cause::FaultCause;
use crate::model::locks::LockVerdict;

#[derive(Clone, Copy, Default)]
pub struct Facts<'a> {
    pub holder: &'a str,
    pub has_table: bool,
    pub exclusive_root: bool,
    /// A directory on the holder's server that refers to the lock's object.
    pub referred_from: Option<&'a str>,
    pub references_unread: bool,
    pub registered: bool,
    pub unread: bool,
    pub read_only: bool,
    pub started_lately: bool,
    pub freeze_permitted: bool,
    /// On the holder's server.
    pub sees_frozen_parts: bool,
    pub unread_shard: Option<&'a str>,
    pub unread_server: Option<&'a str>,
}

pub struct Judged {
    pub verdict: LockVerdict,
    pub cause: Option<FaultCause>,
    /// For an unexplained lock, it says what would settle it.
    pub reason: String,
}

/// What a holder's active copies of a part do with the objects of one of its locks.
#[derive(Clone, Copy)]
pub enum Copies {
    UseIt,
    /// Each was seen to refer to another of the part's object ids.
    UseOthers,
    Unknown,
}

pub const NO_TABLE: &str =
    "no table here has this shared id; set zero_copy.exclusive_root if no other cluster uses this root";

pub fn unread_holder(holder: &str) -> String {
    format!("{holder} is registered but its parts were not read; bring it back, watch its server, or drop it")
}

pub fn of_partless_lock(facts: &Facts<'_>) -> Judged {
    let holder = facts.holder;
    if let Some(directory) = facts.referred_from {
        let how = if directory.starts_with("shadow/") {
            "the part is frozen in"
        } else {
            "its objects are used by"
        };
        return Judged { verdict: LockVerdict::InUse, cause: None, reason: format!("{how} {directory}") };
    }
    if let Some(reason) = doubt(facts) {
        return Judged { verdict: LockVerdict::Unexplained, cause: None, reason };
    }
    let (cause, reason) = match (facts.has_table, facts.registered) {
        (false, _) => (FaultCause::TableGone, "no table has this shared id".to_owned()),
        (true, false) => (FaultCause::ReplicaGone, format!("{holder} is no longer a replica")),
        (true, true) => (FaultCause::PartGone, format!("{holder} does not have the part in any state")),
    };
    Judged { verdict: LockVerdict::Suspect, cause: Some(cause), reason }
}

/// `None` if an active part explains the lock. That no directory was seen to use it is not enough to suspect it.
pub fn of_surplus_lock(facts: &Facts<'_>, copies: Copies) -> Option<Judged> {
    let (holder, judged) = (facts.holder, of_partless_lock(facts));
    match copies {
        Copies::UseIt => None,
        _ if judged.verdict != LockVerdict::Suspect => Some(judged),
        Copies::UseOthers => Some(Judged {
            reason: format!("{holder} has a part of this name, but with other objects"),
            ..judged
        }),
        Copies::Unknown => Some(Judged {
            verdict: LockVerdict::Unexplained,
            cause: None,
            reason: format!(
                "{holder} has the part, with objects that were not identified; wait until it is merged"
            ),
        }),
    }
}

fn doubt(facts: &Facts<'_>) -> Option<String> {
    let holder = facts.holder;
    Some(if !facts.has_table && !facts.exclusive_root {
        NO_TABLE.to_owned()
    } else if facts.unread {
        unread_holder(holder)
    } else if facts.read_only {
        format!("{holder} is read-only, and cannot release locks until it is writable")
    } else if facts.started_lately {
        "its server started less than zero_copy.grace ago, and may still be loading parts".to_owned()
    } else if let Some(shard) = facts.unread_shard {
        format!("no server of {shard} was read, and it may share these locks; watch every shard")
    } else if let Some(server) = facts.unread_server.filter(|_| !facts.has_table) {
        format!("{server} was not read, and may have the table")
    } else if facts.freeze_permitted && !facts.sees_frozen_parts {
        format!(
            "{holder} may have frozen the part; watch its server with traverse_shadow_remote_data_paths=1 in the profile"
        )
    } else if facts.references_unread {
        "system.remote_data_paths could not be read, so a renamed part may use the objects".to_owned()
    } else {
        return None;
    })
}

/// Whether a directory is where an attached part of this name lives.
pub fn is_live_directory(directory: &str, part: &str) -> bool {
    let mut names = directory.rsplit('/');
    let is_set_aside =
        directory.starts_with("shadow/") || matches!(names.clone().nth(1), Some("detached" | "moving"));
    !is_set_aside && names.next().is_some_and(|name| name == part)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAR_CASE: Facts<'static> = Facts {
        holder: "r1",
        has_table: true,
        exclusive_root: false,
        referred_from: None,
        references_unread: false,
        registered: true,
        unread: false,
        read_only: false,
        started_lately: false,
        freeze_permitted: false,
        sees_frozen_parts: false,
        unread_shard: None,
        unread_server: None,
    };

    #[test]
    fn a_suspect_has_its_cause() {
        let cause = |facts| of_partless_lock(&facts).cause;
        assert_eq!(cause(CLEAR_CASE), Some(FaultCause::PartGone));
        assert_eq!(cause(Facts { registered: false, ..CLEAR_CASE }), Some(FaultCause::ReplicaGone));
        assert_eq!(
            cause(Facts { has_table: false, exclusive_root: true, ..CLEAR_CASE }),
            Some(FaultCause::TableGone)
        );
        assert_eq!(
            cause(Facts { freeze_permitted: true, sees_frozen_parts: true, ..CLEAR_CASE }),
            Some(FaultCause::PartGone)
        );
    }

    #[test]
    fn any_owner_out_of_sight_leaves_it_unexplained() {
        let doubtful = [
            Facts { has_table: false, ..CLEAR_CASE },
            Facts { has_table: false, exclusive_root: true, unread_server: Some("s"), ..CLEAR_CASE },
            Facts { unread: true, ..CLEAR_CASE },
            Facts { read_only: true, ..CLEAR_CASE },
            Facts { started_lately: true, ..CLEAR_CASE },
            Facts { unread_shard: Some("c shard 2"), ..CLEAR_CASE },
            Facts { freeze_permitted: true, ..CLEAR_CASE },
            Facts { references_unread: true, ..CLEAR_CASE },
        ];
        for (index, facts) in doubtful.iter().enumerate() {
            assert_eq!(of_partless_lock(facts).verdict, LockVerdict::Unexplained, "case {index}");
        }
        assert_eq!(
            of_partless_lock(&Facts { referred_from: Some("shadow/1/x"), ..CLEAR_CASE }).verdict,
            LockVerdict::InUse
        );
    }

    #[test]
    fn a_surplus_lock_is_suspect_only_if_the_part_is_seen_to_use_another() {
        let verdict = |facts, copies| of_surplus_lock(&facts, copies).map(|judged| judged.verdict);
        assert_eq!(verdict(CLEAR_CASE, Copies::UseIt), None);
        assert_eq!(verdict(CLEAR_CASE, Copies::UseOthers), Some(LockVerdict::Suspect));
        assert_eq!(verdict(CLEAR_CASE, Copies::Unknown), Some(LockVerdict::Unexplained));
        let frozen = Facts { referred_from: Some("shadow/1/x"), ..CLEAR_CASE };
        assert_eq!(verdict(frozen, Copies::UseOthers), Some(LockVerdict::InUse));
    }

    #[test]
    fn copies_set_aside_are_not_live() {
        let live = ["store/a/u/p", "store/a/u/detached/p", "shadow/1/store/a/u/p", "store/a/u/tmp_p"];
        assert_eq!(live.map(|directory| is_live_directory(directory, "p")), [true, false, false, false]);
    }
}
