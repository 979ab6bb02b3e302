//! All that is known of one shard. A fresh reading, where there is one, wins over the snapshot.

use super::evidence::{Definition, Evidence, Local, Registration};
use super::model::ReplicaSummary;
use super::source::{Part, rows_in};
use crate::history::History;
use crate::text::one_line;
use crate::view::{Replica, Sight, Table, View};

pub struct Case<'a> {
    pub view: &'a View<'a>,
    pub history: &'a History,
    pub table: &'a Table<'a>,
    /// `None` if no extra read was allowed.
    pub evidence: Option<&'a Evidence>,
}

impl<'a> Case<'a> {
    pub fn replicas(&self, keep: impl Fn(&Replica<'a>) -> bool) -> Vec<&'a Replica<'a>> {
        self.table.replicas.iter().filter(|replica| keep(replica)).collect()
    }

    pub fn replica_path(&self, replica: &Replica<'_>) -> String {
        format!("{}/replicas/{}", self.table.path, replica.name)
    }

    pub fn registration(&self, replica: &Replica<'_>) -> Option<&'a Registration> {
        self.evidence?.registered.as_ref()?.get(replica.name)
    }

    pub fn is_registered(&self, replica: &Replica<'_>) -> Option<bool> {
        let fresh = self.evidence.and_then(|it| it.registered.as_ref());
        fresh.map(|all| all.contains_key(replica.name)).or(replica.znodes.map(|it| it.registered))
    }

    pub fn is_lost(&self, replica: &Replica<'_>) -> Option<bool> {
        let flag = self.registration(replica).map(|it| it.is_lost).or(replica.is_lost());
        flag.filter(|_| self.is_registered(replica) == Some(true))
    }

    /// The replicas that take writes and are not marked as lost, shortest queue first.
    pub fn good_replicas(&self) -> Vec<&'a Replica<'a>> {
        let mut good = self.replicas(|it| it.sight == Sight::Writable && self.is_lost(it) == Some(false));
        good.sort_by_key(|replica| replica.state.map(|state| state.queue_size));
        good
    }

    pub fn local(&self, replica: &Replica<'_>) -> Option<&'a Local> {
        self.evidence?.local.get(replica.name)
    }

    pub fn parts(&self, replica: &Replica<'_>) -> Option<&'a [Part]> {
        if let Local::Table { parts, .. } = self.local(replica)? { Some(parts) } else { None }
    }

    pub fn patches(&self, replica: &Replica<'_>) -> &'a [Part] {
        if let Some(Local::Table { patches, .. }) = self.local(replica) { patches } else { &[] }
    }

    /// `None` unless other tables can be made from it. An inline disk has secrets, shown or not, and a
    /// Replicated database refuses DETACH and repeats CREATE on every server.
    pub fn plain_definition(&self, replica: &Replica<'_>) -> Option<&'a Definition> {
        let Local::Table { definition, .. } = self.local(replica)? else { return None };
        definition.as_ref().filter(|it| {
            let has_secrets = ["disk(", "[HIDDEN]"].iter().any(|sign| it.create_table_query.contains(sign));
            it.database_engine == "Atomic" && !has_secrets
        })
    }

    /// Unknown settings count as zero-copy, which rules out more steps.
    pub fn may_be_zero_copy(&self) -> bool {
        let mut seen = self.table.replicas.iter().filter(|replica| replica.state.is_some());
        seen.any(|replica| replica.settings().is_none_or(|it| it.is_zero_copy()))
    }

    /// Whether every server that answers has the statements that plans use. The column came after all of them.
    pub fn is_modern(&self) -> bool {
        let mut servers = self.table.replicas.iter().filter_map(|replica| replica.server?.info());
        servers.all(|info| info.schema.has("replicas", "last_queue_update_exception"))
    }

    pub fn summary(&self, replica: &Replica<'_>) -> ReplicaSummary {
        let parts = self.parts(replica);
        ReplicaSummary {
            name: replica.name.to_owned(),
            node: replica.server.map(|server| server.address.shown.clone()),
            state: match replica.sight {
                Sight::Writable => "writable",
                Sight::ReadOnly => "read_only",
                Sight::Missing => "table_missing",
                Sight::Unseen => "unseen",
            },
            is_active: replica.is_active(),
            is_lost: self.is_lost(replica),
            is_leader: replica.state.map(|state| state.is_leader),
            log_pointer: self
                .registration(replica)
                .map_or(replica.znodes.and_then(|it| it.log_pointer), |it| it.log_pointer),
            rows: parts.map(rows_in),
            parts: parts.map(|parts| parts.len() as u64),
            detached_parts: match self.local(replica) {
                Some(Local::Table { detached_parts, .. }) => *detached_parts,
                _ => None,
            },
            queue: replica.state.map(|state| state.queue_size.into()),
            last_error: last_error(replica),
        }
    }
}

fn last_error(replica: &Replica<'_>) -> Option<String> {
    let groups = replica.queue().flatten().into_iter().flat_map(|queue| &queue.groups);
    let mut errors =
        groups.map(|group| &group.exception).chain(replica.state.map(|state| &state.queue_exception));
    errors.find(|error| !error.is_empty()).map(|error| one_line(error, 300))
}
