//! Rules are pure functions of a view and its history. Each answers *holds*, *does not hold* or *cannot tell*.
//!
//! To add one: write a `rule!` beside its function, and add a line to `ALL`.

mod evaluate;
mod rule;

mod divergence;
mod ensemble;
mod loss;
mod queues;
mod replicas;
mod servers;
mod stores;
#[cfg(test)]
mod tests;
mod zero_copy;

#[cfg(test)]
pub use self::evaluate::Evaluation;
pub use self::evaluate::{Finding, evaluate};
pub use self::replicas::{may_be_loading, read_only_cause};
pub use self::rule::Rule;
pub use self::servers::over_limit;
use crate::config::RuleSpec;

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
];

pub fn named(name: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.name == name)
}

/// What the configuration needs to know of the rules.
pub fn specs() -> Vec<RuleSpec> {
    ALL.iter().map(|rule| RuleSpec { name: rule.name, threshold: rule.threshold }).collect()
}
