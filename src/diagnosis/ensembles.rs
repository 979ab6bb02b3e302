//! ZooKeeper and ClickHouse Keeper ensembles, and the servers' sessions with them.

use super::examiner::{Context, OrUnknown, Outcome, RIGHT, fault, minor};
use super::strain;
use crate::base::failure::Cause;
use crate::base::parse::four_letter::Answer;
use crate::base::text::count;
use crate::model::cause::{FaultCause, UnknownReason};
use crate::model::reading::Reading;
use crate::model::view::{Server, View};

fn members<'a>(view: &View<'a>, ensemble: &str) -> Vec<(&'a str, Option<&'a Reading<Answer>>)> {
    let own = view.setup.members().filter(|(name, _)| *name == ensemble);
    own.map(|(_, member)| (member, view.snapshot.members.get(member))).collect()
}

pub fn unavailable(context: &Context<'_>, ensemble: &str) -> Outcome {
    let servers = &context.view.servers;
    let members = members(context.view, ensemble);
    let answers = || members.iter().filter_map(|(_, reading)| (*reading)?.current());
    let sessions: Vec<bool> = servers.iter().filter_map(|server| server.session(ensemble)).collect();
    let any_serves = answers().any(|answer| matches!(answer, Answer::Serving(_)));
    let not_serving = answers().filter(|answer| **answer == Answer::NotServing).count();
    // A member that is cut off from the rest says the same as one of an ensemble without a quorum.
    if !any_serves && not_serving > 0 && (not_serving == members.len() || !sessions.contains(&true)) {
        return fault(
            FaultCause::NoQuorum,
            format!("Ensemble {ensemble} has no quorum, so its tables are read-only."),
        );
    }
    if sessions.contains(&true) {
        return super::wipe::wiped(context, ensemble);
    }
    let unasked = || servers.iter().filter(|server| server.read(|snapshot| &snapshot.sessions).is_none());
    if sessions.is_empty() && unasked().next().is_none() {
        return Err(UnknownReason::NotShown);
    }
    if sessions.is_empty() || unasked().any(|server| server.info().is_some()) {
        return Err(UnknownReason::NotRead);
    }
    let statement = format!("No server has a session with ensemble {ensemble}, so its tables are read-only.");
    fault(FaultCause::Request(Cause::NoSession), statement)
}

/// One server's lost session. Its replicas page for it, if it has any.
pub fn session_lost(context: &Context<'_>, server: Server<'_>) -> Outcome {
    match server.sessions().find(|(_, works)| !works) {
        Some((ensemble, _)) => minor(
            FaultCause::Request(Cause::NoSession),
            format!("{} has no session with ensemble {ensemble}.", context.subject),
        ),
        None => RIGHT,
    }
}

pub fn degraded(context: &Context<'_>, ensemble: &str) -> Outcome {
    let members = members(context.view, ensemble);
    let mut answers = Vec::new();
    for (member, reading) in members {
        answers
            .push((member, reading.filter(|reading| !reading.health.is_waiting()).or_not_read()?.current()));
    }
    // If no member answers, either the ensemble is out or only replwatch is cut off. Other conditions say which.
    if !answers.is_empty() && answers.iter().all(|(_, answer)| answer.is_none()) {
        return Err(UnknownReason::NotRead);
    }
    let down = answers.iter().filter(|(_, answer)| matches!(answer, None | Some(Answer::NotServing)));
    let down: Vec<&str> = down.map(|(member, _)| *member).collect();
    if !down.is_empty() {
        return fault(FaultCause::MemberDown, members_down(ensemble, &down, answers.len()));
    }
    let serving = answers.iter().filter_map(|(member, answer)| match answer {
        Some(Answer::Serving(stats)) => Some((*member, stats)),
        _ => None,
    });
    strain::examine(context, ensemble, &serving.collect::<Vec<_>>())
}

fn members_down(ensemble: &str, down: &[&str], total: usize) -> String {
    let (up, quorum) = (total - down.len(), total / 2 + 1);
    let (members, are) = if down.len() == 1 { ("Member", "is") } else { ("Members", "are") };
    let outlook = match up.checked_sub(quorum) {
        None => "which is no quorum".to_owned(),
        Some(0) => "so one more failure loses quorum".to_owned(),
        Some(spare) => format!("so quorum survives {}", count(spare, "more failure")),
    };
    let up_are = if up == 1 { "is" } else { "are" };
    format!(
        "{members} {} of ensemble {ensemble} {are} down. {up} of {total} {up_are} up, {outlook}.",
        down.join(", ")
    )
}

#[test]
fn a_member_that_is_down_is_told_with_what_is_left() {
    assert_eq!(
        members_down("default", &["zk1:2181"], 3),
        "Member zk1:2181 of ensemble default is down. 2 of 3 are up, so one more failure loses quorum."
    );
    assert!(
        members_down("default", &["a:1"], 5).ends_with("4 of 5 are up, so quorum survives 1 more failure.")
    );
    assert!(members_down("default", &["a:1", "b:1"], 3).ends_with("1 of 3 is up, which is no quorum."));
}
