//! One page for one cause: which alert explains which.
//!
//! No outage explains a warning of coming data loss, so those appear here only under a worse loss.

use std::collections::HashMap;
use std::time::Duration;

use crate::clock::Moment;
use crate::hash::hash;
use crate::rules::Finding;

/// What a cause and its symptom must have in common.
#[derive(Clone, Copy, Hash)]
enum Link {
    Cluster,
    Ensemble,
    Server,
    Table,
    Replica,
    /// The symptom's `target` is a member of the cause's ensemble.
    Member,
}

/// A symptom's name, and the causes for which it is explained. None listed means any.
type Symptom = (&'static str, &'static [&'static str]);

const OUT_OF_REACH: &[&str] = &["unreachable", "timeout", "no_session", "bad_reply"];
const BLIND: Symptom = ("ReplwatchBlind", OUT_OF_REACH);
const INACTIVE: Symptom = ("ClickHouseReplicaInactive", &[]);
const NONE_ACTIVE: Symptom = ("ClickHouseNoActiveReplica", &[]);
const LAGGING: Symptom = ("ClickHouseReplicaLagging", &[]);
const BACKLOG: Symptom = ("ClickHouseQueueBacklog", &[]);
const MUTATION: Symptom = ("ClickHouseMutationStuck", &[]);
const NO_LEADER: Symptom = ("ClickHouseNoLeader", &[]);
const DDL: Symptom = ("ClickHouseDDLStuck", &[]);
const DATABASE: Symptom = ("ClickHouseDatabaseReplicaUnhealthy", &["inactive"]);
const NEARLY_LOST: Symptom = ("ClickHouseReplicaNearlyLost", &[]);
/// A part that no replica has may be lost for good, so no outage explains it.
const STUCK: Symptom = ("ClickHouseQueueStuck", &["storage_error", "zero_copy_error", "postponed", "other"]);
const ERRORS: &str = "ClickHouseReplicationErrors";
const READ_ONLY: &str = "ClickHouseReplicaReadOnly";

/// The first that applies is named.
const EXPLAINS: &[(&str, Link, &[Symptom])] = &[
    (
        "ClickHouseClusterUnreachable",
        Link::Cluster,
        &[("ClickHouseNodeUnreachable", &[]), BLIND, INACTIVE, NONE_ACTIVE, DATABASE, DDL],
    ),
    (
        "ClickHouseKeeperUnavailable",
        Link::Ensemble,
        &[
            (READ_ONLY, &["session_expired", "unknown"]),
            ("ClickHouseKeeperDegraded", &[]),
            BLIND,
            INACTIVE,
            NONE_ACTIVE,
            LAGGING,
            BACKLOG,
            STUCK,
            MUTATION,
            NO_LEADER,
            DATABASE,
        ],
    ),
    (
        "ClickHouseKeeperUnavailable",
        Link::Cluster,
        &[(ERRORS, &["KEEPER_EXCEPTION", "NO_ZOOKEEPER", "TABLE_IS_READ_ONLY"]), DDL],
    ),
    ("ClickHouseKeeperDegraded", Link::Member, &[BLIND]),
    ("ClickHouseNodeUnreachable", Link::Server, &[BLIND, INACTIVE, DATABASE]),
    ("ClickHouseNodeUnreachable", Link::Cluster, &[DDL]),
    (
        "ClickHouseAllReplicasLost",
        Link::Table,
        &[
            (READ_ONLY, &[]),
            ("ClickHouseReplicaLost", &[]),
            NEARLY_LOST,
            ("ClickHouseLastGoodReplica", &[]),
            INACTIVE,
            NONE_ACTIVE,
        ],
    ),
    ("ClickHouseAllReplicasLost", Link::Cluster, &[(ERRORS, &["ALL_REPLICAS_LOST", "TABLE_IS_READ_ONLY"])]),
    ("ClickHouseReplicaLost", Link::Replica, &[NEARLY_LOST, INACTIVE]),
    ("ClickHouseReplicaLost", Link::Table, &[("ClickHouseLastGoodReplica", &[])]),
    ("ClickHouseNoActiveReplica", Link::Table, &[INACTIVE]),
    (
        "ClickHouseObjectStoreErrors",
        Link::Server,
        &[
            STUCK,
            LAGGING,
            BACKLOG,
            MUTATION,
            (ERRORS, &["S3_ERROR", "HDFS_ERROR", "ZERO_COPY_REPLICATION_ERROR"]),
        ],
    ),
    (READ_ONLY, Link::Replica, &[LAGGING, BACKLOG, STUCK, MUTATION]),
    (READ_ONLY, Link::Server, &[(ERRORS, &["TABLE_IS_READ_ONLY", "TOO_MANY_UNEXPECTED_DATA_PARTS"])]),
    ("ClickHouseNoLeader", Link::Cluster, &[(ERRORS, &["NOT_A_LEADER"])]),
];

impl Link {
    fn key(self, finding: &Finding) -> Option<u64> {
        let label = |name| finding.labels.get(name);
        Some(match self {
            Self::Cluster => 0,
            Self::Ensemble => hash(finding.ensemble.as_deref()?),
            Self::Server => hash(finding.server.as_deref()?),
            Self::Table => hash(label("zookeeper_path")?),
            Self::Replica => hash((label("zookeeper_path")?, label("replica")?)),
            Self::Member => {
                let is_member = label("target").is_none_or(|target| target.contains(':'));
                hash(finding.ensemble.as_deref().filter(|_| is_member)?)
            }
        })
    }
}

#[derive(Default)]
pub struct Inhibitor {
    /// By row of `EXPLAINS` and link key: when a cause that has fired last held. `None` while it is pending.
    causes: HashMap<(usize, u64), Option<Moment>>,
}

impl Inhibitor {
    /// `holding` is each current alert, and whether it has held for its `for`.
    pub fn update<'a>(
        &mut self,
        holding: impl Iterator<Item = (&'a Finding, bool)>,
        now: Moment,
        hold: Duration,
    ) {
        self.causes.retain(|_, fired| fired.is_some_and(|at| now.since(at) < hold));
        for (finding, ripe) in holding {
            for (row, (_, link, _)) in EXPLAINS.iter().enumerate().filter(|(_, it)| it.0 == finding.rule.name)
            {
                if let Some(key) = link.key(finding) {
                    let fired = self.causes.entry((row, key)).or_default();
                    *fired = (*fired).max(ripe.then_some(now));
                }
            }
        }
    }

    /// A page that is out is withdrawn only for a cause that pages too.
    pub fn explanation(&self, finding: &Finding, is_firing: bool) -> Option<&'static str> {
        let is_it = |(name, causes): &Symptom| {
            *name == finding.rule.name
                && (causes.is_empty() || finding.cause.as_deref().is_some_and(|it| causes.contains(&it)))
        };
        let mut rows = EXPLAINS.iter().enumerate().filter(|(_, (_, _, symptoms))| symptoms.iter().any(is_it));
        rows.find_map(|(row, (name, link, _))| {
            let fired = self.causes.get(&(row, link.key(finding)?))?;
            (fired.is_some() || !is_firing).then_some(*name)
        })
    }
}

#[test]
fn every_name_is_a_rule() {
    let names =
        EXPLAINS.iter().flat_map(|(cause, _, symptoms)| symptoms.iter().map(|it| it.0).chain([*cause]));
    assert_eq!(names.filter(|name| crate::rules::named(name).is_none()).collect::<Vec<_>>(), [""; 0]);
}
