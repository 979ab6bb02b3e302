//! Series for the load on ensembles, and for their growth.

use std::collections::BTreeMap;

use super::Exposition;
use crate::base::parse::four_letter::{Answer, Timing, Vitals};
use crate::model::view::View;

/// Smaller directories are too many to have series of their own.
const LARGE_DIRECTORY: u64 = 15_000;

pub fn write(out: &mut Exposition<'_>) {
    write_vitals(out);
    write_waits(out);
    write_directories(out);
}

fn vitals<'a>(view: &View<'a>) -> impl Iterator<Item = ([(&'static str, &'a str); 2], &'a Vitals)> {
    view.setup.members().filter_map(|(ensemble, member)| match view.snapshot.members.current(member)? {
        Answer::Serving(stats) => Some(([("ensemble", ensemble), ("member", member)], &*stats.vitals)),
        _ => None,
    })
}

fn count(timing: Timing) -> Option<f64> {
    (timing.count > 0).then_some(timing.count as f64)
}

fn seconds(timing: Timing) -> Option<f64> {
    (timing.count > 0).then_some(timing.millis as f64 / 1000.0)
}

fn write_vitals(out: &mut Exposition<'_>) {
    type Value = fn(&Vitals) -> Option<f64>;
    let gauges: [(&str, &str, Value); 5] = [
        ("open_descriptors", "File descriptors that the member has open (mntr).", |own| own.open_descriptors),
        ("descriptor_limit", "How many it may open (mntr).", |own| own.descriptor_limit),
        ("data_bytes", "The approximate size of its znodes (mntr).", |own| own.data_bytes),
        ("ephemeral_znodes", "Znodes that end with their sessions (mntr).", |own| own.ephemerals),
        ("watches", "Watches that clients have set at the member (mntr).", |own| own.watches),
    ];
    for (name, help, value) in gauges {
        out.gauge(&format!("clickhouse_keeper_{name}"), help, |cluster, series| {
            vitals(&cluster.view).for_each(|(labels, own)| series.add_known(&labels, value(own)));
        });
    }
    let counters: [(&str, &str, Value); 5] = [
        ("digest_mismatches", "Failed checks of the member's digest (ZooKeeper's mntr).", |own| {
            own.digest_mismatches
        }),
        ("fsyncs", "Syncs of its log to disk, if any (ZooKeeper's mntr).", |own| count(own.fsyncs)),
        ("fsync_seconds", "Time that those syncs took.", |own| seconds(own.fsyncs)),
        ("requests", "Reads and updates that it served, if any (ZooKeeper's mntr).", |own| {
            count(own.requests)
        }),
        ("request_seconds", "Time that those requests took.", |own| seconds(own.requests)),
    ];
    for (name, help, value) in counters {
        out.counter(&format!("clickhouse_keeper_{name}_total"), help, |cluster, series| {
            vitals(&cluster.view).for_each(|(labels, own)| series.add_known(&labels, value(own)));
        });
    }
}

fn write_waits(out: &mut Exposition<'_>) {
    type Value = fn(Timing) -> Option<f64>;
    let counters: [(&str, &str, Value); 2] = [
        ("requests", "The server's requests to its ensembles, if any (ZooKeeperTransactions).", count),
        ("wait_seconds", "Time that it waited for them (ZooKeeperWaitMicroseconds).", seconds),
    ];
    for (name, help, value) in counters {
        out.counter(&format!("clickhouse_server_keeper_{name}_total"), help, |cluster, series| {
            for server in &cluster.view.servers {
                let read = server.read(|snapshot| &snapshot.counters);
                series.add_known(&[("server", server.name())], read.and_then(|read| value(read.keeper)));
            }
        });
    }
}

fn write_directories(out: &mut Exposition<'_>) {
    out.gauge(
        "clickhouse_ensemble_largest_directory_znodes",
        "The most children that a table has in its directory of this kind, by ensemble.",
        |cluster, series| {
            let mut largest = BTreeMap::new();
            for table in &cluster.view.tables {
                for (kind, children) in table.znodes.into_iter().flat_map(|read| read.swept.directories()) {
                    let most = largest.entry((table.ensemble, kind)).or_insert(children);
                    *most = children.max(*most);
                }
            }
            for ((ensemble, kind), children) in largest {
                series.add(&[("ensemble", ensemble), ("kind", kind.into())], children as f64);
            }
        },
    );
    out.gauge(
        "clickhouse_table_directory_znodes",
        "Children of the table's directory of this kind, if it has over 15,000.",
        |cluster, series| {
            for table in &cluster.view.tables {
                let directories = table.znodes.into_iter().flat_map(|read| read.swept.directories());
                for (kind, children) in directories.filter(|(_, children)| *children > LARGE_DIRECTORY) {
                    let [database, name, path, ensemble] = table.labels();
                    series.add(&[database, name, path, ensemble, ("kind", kind.into())], children as f64);
                }
            }
        },
    );
}
