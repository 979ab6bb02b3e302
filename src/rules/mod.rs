//! A rule says when a fault is worth a page: its alert's name, severity, `for`, threshold and runbook.
//!
//! To add one: write a `rule!` for a kind of condition, and add it to `ALL`.

mod detached;
mod distributed;
mod divergence;
mod ensemble;
pub mod finding;
pub mod headline;
mod loading;
mod loss;
mod queues;
mod recovery;
mod replicas;
pub mod rule;
pub mod rulebook;
mod schema;
pub mod server_label;
mod servers;
mod stores;
mod verification;
mod writes;
mod zero_copy;

use self::rule::Rule;
use crate::config::RuleSpec;
use crate::diagnosis::condition::Kind;

/// In the order of `Kind`.
pub static ALL: &[&Rule] = &[
    &servers::BLIND,
    &servers::NODE_UNREACHABLE,
    &servers::CLUSTER_UNREACHABLE,
    &ensemble::UNAVAILABLE,
    &ensemble::DEGRADED,
    &replicas::READ_ONLY,
    &replicas::INACTIVE,
    &replicas::NONE_ACTIVE,
    &loss::NEARLY_LOST,
    &loss::LOST,
    &loss::LAST_GOOD,
    &loss::ALL_LOST,
    &queues::LAGGING,
    &queues::BACKLOG,
    &queues::STUCK,
    &replicas::NO_LEADER,
    &servers::REPLICATION_ERRORS,
    &zero_copy::STALE_LOCKS,
    &zero_copy::MISSING_LOCKS,
    &zero_copy::DISABLED_WHILE_SHARED,
    &zero_copy::MERGE_LOCK_STUCK,
    &servers::STORE_ERRORS,
    &stores::UNAVAILABLE,
    &stores::DEGRADED,
    &stores::OBJECTS_MISSING,
    &stores::OBJECTS_ORPHANED,
    &stores::BUCKET_UNVERSIONED,
    &loss::PARTS_LOST,
    &loss::BROKEN_PARTS,
    &queues::MUTATION_STUCK,
    &divergence::LOG_PINNED,
    &divergence::METADATA_MISMATCH,
    &divergence::SPLIT_BRAIN,
    &divergence::DDL_STUCK,
    &divergence::DATABASE_REPLICA_UNHEALTHY,
    &verification::DIVERGED,
    &detached::ROWS_DETACHED,
    &schema::DRIFT,
    &schema::SHARDS_OVERLAP,
    &writes::INSERTS_REFUSED,
    &writes::TOO_MANY_PARTS,
    &writes::DISK_FILLING,
    &distributed::SENDS_STUCK,
    &loading::TABLE_NOT_LOADED,
    &ensemble::TOO_MANY_ZNODES,
    &recovery::UNFINISHED,
];

pub fn named(name: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.name == name)
}

/// What the configuration needs to know of the rules.
pub fn specs() -> Vec<RuleSpec> {
    ALL.iter().map(|rule| RuleSpec { name: rule.name, threshold: rule.threshold }).collect()
}

pub fn of_kind(kind: Kind) -> &'static Rule {
    ALL[kind as usize]
}

#[test]
fn every_kind_has_its_rule() {
    assert_eq!(ALL.iter().map(|rule| rule.kind).collect::<Vec<_>>(), <Kind as strum::VariantArray>::VARIANTS);
}
