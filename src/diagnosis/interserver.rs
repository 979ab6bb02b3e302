//! Fetches that fail on their way to a peer which is up.

use crate::model::cause::FaultCause;
use crate::model::replica::{EntryGroup, ReplicaStatus};
use crate::model::view::{Replica, Table};

/// The cause, and a sentence that names the peer. A peer that is down refuses connections too, and is left out.
pub fn obstacle(
    table: &Table<'_>,
    replica: &Replica<'_>,
    group: &EntryGroup,
) -> Option<(FaultCause, String)> {
    let cause = group.interserver_cause().filter(|_| replica.status == ReplicaStatus::Writable)?;
    let peers = || table.replicas.iter().filter(|peer| peer.name != replica.name);
    // Only an HTTP error says who was asked. Any holder may be, and the writer is always among them.
    let was_asked = |peer: &&Replica<'_>| group.exception.contains(&format!("%2Freplicas%2F{}&", peer.name));
    let known = peers().find(was_asked).or_else(|| peers().find(|peer| peer.name == group.source));
    let suspects: Vec<String> = peers()
        .filter(|peer| known.is_none_or(|known| known.name == peer.name) && is_up(peer))
        .map(|peer| described(table, peer))
        .collect();
    if suspects.is_empty() {
        return None;
    }
    let peer = suspects.join(" or ");
    let sentence = match cause {
        FaultCause::InterserverDenied => format!("Its interserver credentials are refused by {peer}."),
        _ => format!("It cannot reach {peer}."),
    };
    Some((cause, sentence))
}

fn is_up(peer: &Replica<'_>) -> bool {
    peer.status == ReplicaStatus::Writable || (peer.server.is_none() && peer.is_active() == Some(true))
}

fn described(table: &Table<'_>, peer: &Replica<'_>) -> String {
    let server = peer.server.map(|server| format!(" on {}", server.name())).unwrap_or_default();
    let address = table.znodes.and_then(|znodes| znodes.announced.get(peer.name));
    let announces = address.map(|address| format!(" and announces {address}")).unwrap_or_default();
    format!("{}{server}, which is up{announces}", peer.name)
}
