//! All that is known of one shard: its conditions, and the evidence that a plan needs beyond them.

use std::sync::LazyLock;

use super::explanation::ReplicaSummary;
use crate::base::text::one_line;
use crate::cluster_report::ClusterReport;
use crate::diagnosis::condition::{Condition, Kind};
use crate::diagnosis::subject::Subject;
use crate::model::catalog::Catalogs;
use crate::model::cause::FaultCause;
use crate::model::evidence::{Definition, Evidence, Local, Part, Registration, TableRecords, rows_in};
use crate::model::replica::ReplicaStatus;
use crate::model::view::{Replica, Table, View};

pub struct Case<'a> {
    pub report: &'a ClusterReport<'a>,
    pub view: &'a View<'a>,
    pub table: &'a Table<'a>,
    pub conditions: Vec<&'a Condition<'a>>,
    /// `None` if no extra read was allowed.
    pub evidence: Option<&'a Evidence>,
    /// The evidence and the conditions are of different states of the table, so no step can rest on both.
    pub has_changed: bool,
    /// It is one entry of a plan for several tables, in which a server's own task rebuilds or retires that server.
    pub is_part_of_incident: bool,
    /// Empty unless a condition called for them.
    pub catalogs: &'a Catalogs,
}

impl<'a> Case<'a> {
    pub fn new(report: &'a ClusterReport<'a>, table: &'a Table<'a>, evidence: Option<&'a Evidence>) -> Self {
        let conditions = report.diagnosis.concerning(&report.view, table);
        let has_changed =
            evidence.is_some_and(|evidence| table.replicas.iter().any(|replica| differs(replica, evidence)));
        static NONE: LazyLock<Catalogs> = LazyLock::new(Catalogs::default);
        let (view, catalogs) = (&report.view, &*NONE);
        Self { report, view, table, conditions, evidence, has_changed, is_part_of_incident: false, catalogs }
    }

    pub fn has_fault(&self, kind: Kind) -> bool {
        self.conditions.iter().any(|condition| condition.kind == kind && condition.is_fault())
    }

    /// The replicas with a condition of this kind, of whatever grade.
    pub fn replicas_with(&self, kind: Kind) -> Vec<(&'a Replica<'a>, &'a Condition<'a>)> {
        let with_replica = |condition: &&'a Condition<'a>| {
            let Subject::Replica { name, .. } = condition.subject else { return None };
            Some((self.table.replicas.iter().find(|replica| replica.name == name)?, *condition))
        };
        self.conditions.iter().filter(|condition| condition.kind == kind).filter_map(with_replica).collect()
    }

    pub fn replicas_with_fault(&self, kind: Kind) -> Vec<(&'a Replica<'a>, Option<FaultCause>)> {
        let faulty = self.replicas_with(kind).into_iter().filter(|(_, condition)| condition.is_fault());
        faulty.map(|(replica, condition)| (replica, condition.cause())).collect()
    }

    /// For the names of backups and side tables.
    pub fn stamp(&self) -> i64 {
        self.evidence.map_or(self.view.now.unix_millis, |evidence| evidence.read_unix_millis)
    }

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
        let fresh = self.evidence.and_then(|evidence| evidence.registered.as_ref());
        fresh.map(|all| all.contains_key(replica.name)).or(replica.znodes.map(|znodes| znodes.registered))
    }

    pub fn is_lost(&self, replica: &Replica<'_>) -> Option<bool> {
        let flag = self.registration(replica).map(|registration| registration.is_lost).or(replica.is_lost());
        flag.filter(|_| self.is_registered(replica) == Some(true))
    }

    /// The replicas that take writes and are not marked as lost, shortest queue first.
    pub fn good_replicas(&self) -> Vec<&'a Replica<'a>> {
        let mut good = self.replicas(|replica| {
            replica.status == ReplicaStatus::Writable && self.is_lost(replica) == Some(false)
        });
        good.sort_by_key(|replica| replica.state.map(|state| state.queue_size));
        good
    }

    pub fn records(&self) -> Option<&'a TableRecords> {
        self.evidence?.records.as_ref()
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

    pub fn definition(&self, replica: &Replica<'_>) -> Option<&'a Definition> {
        let Local::Table { definition, .. } = self.local(replica)? else { return None };
        definition.as_ref()
    }

    /// `None` unless other tables can be made from it. An inline disk has secrets, shown or not, and a
    /// Replicated database refuses DETACH and repeats CREATE on every server.
    pub fn plain_definition(&self, replica: &Replica<'_>) -> Option<&'a Definition> {
        let Local::Table { definition, .. } = self.local(replica)? else { return None };
        definition.as_ref().filter(|definition| {
            let has_secrets =
                ["disk(", "[HIDDEN]"].iter().any(|sign| definition.create_table_query.contains(sign));
            definition.database_engine == "Atomic" && !has_secrets
        })
    }

    /// Whether a merged part has as many rows as its pieces. False if that is not known.
    pub fn merges_keep_rows(&self) -> bool {
        let replicas = &self.table.replicas;
        let definitions: Vec<_> = replicas.iter().filter_map(|replica| self.definition(replica)).collect();
        let keeps_rows = |definition: &&Definition| {
            definition.engine_full.starts_with("ReplicatedMergeTree")
                && !definition.create_table_query.contains(" TTL ")
        };
        !definitions.is_empty()
            && definitions.iter().all(keeps_rows)
            && replicas.iter().all(|replica| self.patches(replica).is_empty())
    }

    /// Unknown settings count as zero-copy, which rules out more steps.
    pub fn may_be_zero_copy(&self) -> bool {
        let mut seen = self.table.replicas.iter().filter(|replica| replica.state.is_some());
        seen.any(|replica| replica.settings().is_none_or(|settings| settings.is_zero_copy()))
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
            state: match replica.status {
                ReplicaStatus::Writable => "writable",
                ReplicaStatus::ReadOnly => "read_only",
                ReplicaStatus::Missing => "table_missing",
                ReplicaStatus::Unknown => "unseen",
            },
            is_active: replica.is_active(),
            is_lost: self.is_lost(replica),
            is_leader: replica.state.map(|state| state.is_leader),
            log_pointer: self
                .registration(replica)
                .map_or(replica.znodes.and_then(|znodes| znodes.log_pointer), |fresh| fresh.log_pointer),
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

fn differs(replica: &Replica<'_>, evidence: &Evidence) -> bool {
    let flags = evidence.registered.as_ref().filter(|_| replica.znodes.is_some());
    evidence.statuses.get(replica.name) != Some(&replica.status)
        || flags.is_some_and(|all| all.get(replica.name).map(|fresh| fresh.is_lost) != replica.is_lost())
}

fn last_error(replica: &Replica<'_>) -> Option<String> {
    let groups = replica.entry_groups().iter();
    let mut errors =
        groups.map(|group| &group.exception).chain(replica.state.map(|state| &state.queue_exception));
    errors.find(|error| !error.is_empty()).map(|error| one_line(error, 300))
}
