//! Replicated databases. A replica that is behind their log lacks the newest tables and columns.

use super::answer::{Gate, Reason, ReasonKind};
use super::evidence::GateEvidence;
use crate::base::text::some_of;
use crate::model::ddl::DatabaseReplica;

pub fn reasons(gate: Gate, evidence: &GateEvidence) -> Vec<Reason> {
    let is_named = |replica: &DatabaseReplica| {
        replica.server.as_ref().is_some_and(|server| evidence.named.servers.contains(server))
    };
    let reason = |own: &DatabaseReplica| {
        let peers = evidence.databases.iter().filter(|peer| {
            !is_named(peer) && peer.database == own.database && shard_of(peer) == shard_of(own)
        });
        let flaws: Vec<String> = match gate {
            Gate::Wait => Vec::from_iter(flaw(own)),
            // One sound peer is enough. With no peer at all, the tables say what would be missed.
            _ => peers.map(flaw).collect::<Option<_>>()?,
        };
        (!flaws.is_empty()).then(|| Reason {
            database: Some(own.database.clone()),
            ..Reason::new(ReasonKind::Database, format!("Database {}: {}.", own.database, some_of(flaws, 5)))
        })
    };
    evidence.databases.iter().filter(|replica| is_named(replica)).filter_map(reason).collect()
}

fn shard_of(replica: &DatabaseReplica) -> Option<&str> {
    replica.name.split('|').next()
}

fn flaw(replica: &DatabaseReplica) -> Option<String> {
    let flaw = match replica {
        DatabaseReplica { registered: false, .. } => "is not registered",
        DatabaseReplica { active: false, .. } => "is not active",
        DatabaseReplica { next_statement: Some(_), .. } => "has statements still to carry out",
        _ => return None,
    };
    Some(format!("replica {} {flaw}", replica.name))
}
