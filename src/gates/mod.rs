//! Whether servers can be stopped or dropped, and whether one has caught up. Pure: evidence in, reasons out.

mod answer;
mod coverage;
mod databases;
mod downtime;
pub mod evidence;
mod local;
mod names;
mod quorum;
mod replicated;

pub use self::answer::{Gate, GateAnswer, Reason, ReasonKind, Verdict};
use self::evidence::{GateEvidence, Question, ShardCopies, Unread};
pub use self::names::{NameError, Named, has_address, knows, nameless_servers};
pub use self::quorum::is_concerned as concerns_member;
use crate::base::failure::Cause;
use crate::base::text::{count, printable, some_of};

pub fn judge(cluster: &str, question: &Question, evidence: &GateEvidence) -> GateAnswer {
    let (gate, named) = (question.gate, &evidence.named);
    let mut reasons: Vec<Reason> =
        evidence.shards.iter().flat_map(|shard| replicated::reasons(gate, evidence, shard)).collect();
    // A server of another shard is in nobody's way.
    let peers_matter =
        !named.unresolved.is_empty() || reasons.iter().any(|reason| reason.kind == ReasonKind::Unseen);
    for (server, unread) in &evidence.unread {
        if peers_matter || named.servers.contains(server) {
            reasons.push(unread_server(gate, server, unread));
        }
    }
    reasons.extend(evidence.local.iter().flat_map(|(server, data)| local::reasons(evidence, server, data)));
    reasons.extend(databases::reasons(gate, evidence));
    reasons.extend(quorum::reasons(question, evidence));
    let unresolved = named.unresolved.iter().map(|name| format!("No server that answers is named {name}."));
    reasons.extend(
        unresolved.chain(evidence.gaps.iter().cloned()).map(|gap| Reason::new(ReasonKind::Unseen, gap)),
    );
    // What concerns a whole server or ensemble explains the rest.
    reasons.sort_by(|one, other| (one.table.is_some(), one).cmp(&(other.table.is_some(), other)));
    reasons.dedup();

    let answer = match reasons.iter().any(|reason| reason.kind != ReasonKind::Unseen) {
        true => Verdict::No,
        false if reasons.is_empty() => Verdict::Yes,
        false => Verdict::Unknown,
    };
    let servers: Vec<String> = named.servers.iter().chain(&named.members).cloned().collect();
    let subject = printable(&some_of(servers.iter().chain(&named.unresolved), 4));
    GateAnswer {
        gate,
        cluster: cluster.to_owned(),
        servers,
        answer,
        summary: summary(gate, answer, &subject),
        reasons,
        notes: evidence
            .notes
            .iter()
            .cloned()
            .chain(zero_copy_note(gate, evidence))
            .map(|note| printable(&note))
            .collect(),
        downtime: (gate == Gate::OkToStop).then(|| downtime::estimate(evidence)).flatten(),
    }
}

/// Whether another look at this shard may open the gate.
pub fn is_catching_up(gate: Gate, evidence: &GateEvidence, shard: &ShardCopies) -> bool {
    replicated::reasons(gate, evidence, shard).iter().any(|reason| reason.kind.may_pass())
}

fn unread_server(gate: Gate, server: &str, unread: &Unread) -> Reason {
    let (kind, why) = match unread {
        Unread::Loading => (ReasonKind::Loading, "is still loading its tables".to_owned()),
        Unread::Failed(failure) if matches!(failure.cause, Cause::Unreachable | Cause::Timeout) => {
            (ReasonKind::Down, format!("does not answer: {failure}"))
        }
        Unread::Failed(failure) => (ReasonKind::Unseen, format!("cannot be read: {failure}")),
    };
    // To the other gates, it only hides what it holds.
    let kind = if gate == Gate::Wait { kind } else { ReasonKind::Unseen };
    Reason::new(kind, format!("{server} {}.", why.trim_end_matches('.')))
}

fn zero_copy_note(gate: Gate, evidence: &GateEvidence) -> Option<String> {
    let tables = evidence.shards.iter().filter(|shard| shard.named().any(|own| own.is_zero_copy)).count();
    (gate == Gate::OkToDrop && tables > 0).then(|| {
        format!(
            "Zero-copy replication shares the objects of {} with the peers. Delete nothing in the bucket.",
            count(tables, "table")
        )
    })
}

fn summary(gate: Gate, answer: Verdict, subject: &str) -> String {
    match (gate, answer) {
        (Gate::OkToStop, Verdict::Yes) => format!("Yes: {subject} can be stopped."),
        (Gate::OkToStop, Verdict::No) => format!("No: do not stop {subject}."),
        (Gate::OkToStop, Verdict::Unknown) => format!("Cannot tell whether {subject} can be stopped."),
        (Gate::OkToDrop, Verdict::Yes) => format!("Yes: no row exists only on {subject}."),
        (Gate::OkToDrop, Verdict::No) => format!("No: do not drop {subject}."),
        (Gate::OkToDrop, Verdict::Unknown) => format!("Cannot tell whether {subject} can be dropped."),
        (Gate::Wait, Verdict::Yes) => format!("Up and caught up: {subject}."),
        (Gate::Wait, _) => format!("Not ready: {subject}."),
    }
}
