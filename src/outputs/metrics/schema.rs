//! Series for the tables that differ between servers, and for shards that overlap.

use super::Exposition;
use crate::diagnosis::condition::Kind;

pub fn write(out: &mut Exposition<'_>) {
    let families = [
        (
            Kind::SchemaDrift,
            "clickhouse_schema_drift",
            "1 for each table, view or database that has differed within a shard past the threshold, if any.",
        ),
        (
            Kind::ShardsOverlap,
            "clickhouse_schema_shards_overlap",
            "1 for each Distributed table that reads the same rows through two shards, if any.",
        ),
    ];
    for (kind, name, help) in families {
        out.gauge(name, help, |cluster, series| {
            let conditions = cluster.diagnosis.conditions.iter();
            for condition in conditions.filter(|condition| condition.kind == kind && condition.is_fault()) {
                let cause = condition.cause().map(|cause| ("cause", <&str>::from(cause)));
                let labels = condition.subject.labels().into_iter().chain(cause);
                series.add(&labels.filter(|(_, value)| !value.is_empty()).collect::<Vec<_>>(), 1.0);
            }
        });
    }
}
