//! The comparison of a million parts on each replica. The daemon is real; the cluster is a stand-in.

use super::results::{Results, Target, Unit};
use super::scale::{report_growth, report_memory};
use super::stand_in::{Defect, Shape};
use super::trial::{PAIR, Stage, Trial};

const PARTS: usize = 1_000_000;
/// No part is listed in fewer.
const BYTES_PER_LISTED_PART: usize = 50;

pub fn run(stage: &Stage<'_>, results: &mut Results) {
    every_digest_differs(stage, results);
    replicas_agree(stage, results);
}

/// The worst case, in which every part is listed.
fn every_digest_differs(stage: &Stage<'_>, results: &mut Results) {
    const TABLES: usize = 200;
    let [tenth, usage] = [PARTS / 10, PARTS].map(|parts| {
        let defect = Defect::MergedOnOneReplica;
        let shape = Shape { tables: TABLES, local_parts: parts / TABLES, defect, ..PAIR };
        let trial = Trial::start(stage, shape);
        let bytes = trial.cluster.comparison_bytes();
        assert!(bytes > parts * shape.servers() * BYTES_PER_LISTED_PART, "{parts} parts in {bytes} bytes");
        trial.usage_since(0.0)
    });
    let work = format!("Comparison of {PARTS} parts on each of two replicas, all listed (stand-in)");
    report_growth(results, &work, &usage, &tenth);
    report_memory(results, &work, &usage, &tenth);
}

fn replicas_agree(stage: &Stage<'_>, results: &mut Results) {
    const TABLES: usize = 40;
    let kilobytes = |tables: usize, parts: usize| {
        let trial = Trial::start(stage, Shape { tables, local_parts: parts / tables, ..PAIR });
        trial.cluster.comparison_bytes() as f64 / 1000.0
    };
    let tenth = kilobytes(TABLES, PARTS / 10);
    // A count of parts gains a digit.
    for (tables, baseline, most) in
        [(TABLES, "a tenth of the parts", 1.1), (TABLES * 10, "a tenth of the tables and parts", 12.0)]
    {
        let work = format!("Comparison of {PARTS} equal parts in {tables} tables (stand-in): bytes read");
        results.compare(
            &work,
            Unit::Kilobytes,
            kilobytes(tables, PARTS),
            (tenth, baseline),
            Target::Times(most),
        );
    }
}
