//! The result of `replwatch verify`.

use std::collections::HashMap;

use serde::Serialize;

use super::overview::Unknown;
use super::report::{Status, unknown_text};
use crate::base::text::{count, printable, some_of};
use crate::cluster_report::ClusterReport;
use crate::diagnosis::protection::Protection;
use crate::diagnosis::verification::{Agreement, Compared};
use crate::model::cause::FaultCause;
use crate::model::verification::Difference;
use crate::model::view::Table;

#[derive(Serialize)]
struct ListedDifference {
    #[serde(flatten)]
    difference: Difference,
    damage: Option<String>,
}

#[derive(Serialize)]
struct Shard {
    cluster: String,
    database: String,
    table: String,
    /// The same for all the shards of a table.
    #[serde(skip)]
    table_title: String,
    title: String,
    ensemble: String,
    zookeeper_path: String,
    verdict: Agreement,
    differences: Vec<ListedDifference>,
    /// What keeps the rows from a merge.
    advice: Vec<String>,
    not_compared: Vec<String>,
    /// Only with `--rows`.
    equal_rows: Option<u64>,
}

#[derive(Serialize)]
pub struct VerifiedTables {
    verdict: Agreement,
    tables: Vec<Shard>,
    #[serde(rename = "unseen")]
    unknown: Vec<Unknown>,
}

impl Default for VerifiedTables {
    fn default() -> Self {
        Self { verdict: Agreement::Same, tables: Vec::new(), unknown: Vec::new() }
    }
}

impl VerifiedTables {
    pub fn add(&mut self, report: &ClusterReport<'_>, wanted: impl Fn(&Table<'_>) -> bool) {
        let ClusterReport { view, diagnosis, .. } = report;
        for table in view.tables.iter().filter(|table| wanted(table)) {
            let compared = Compared::of(view, table);
            let differences = compared.differences().map(|(difference, damage)| ListedDifference {
                difference: difference.clone(),
                damage: damage.map(str::to_owned),
            });
            self.verdict = self.verdict.max(compared.agreement());
            self.tables.push(Shard {
                cluster: view.cluster().to_owned(),
                database: table.database.to_owned(),
                table: table.name.to_owned(),
                table_title: table.title(),
                title: table.shard_title(),
                ensemble: table.ensemble.to_owned(),
                zookeeper_path: table.path.to_owned(),
                verdict: compared.agreement(),
                differences: differences.collect(),
                advice: compared.protections().iter().map(Protection::advice).collect(),
                not_compared: compared.doubts(),
                equal_rows: compared.rows.map(|check| check.equal_rows),
            });
        }
        // What was not seen may be another shard, or another replica.
        for spot in &diagnosis.blind_spots {
            self.verdict = self.verdict.max(Agreement::Unknown);
            self.unknown.push(Unknown::of_blind_spot(view.cluster(), spot));
        }
    }

    /// Everything was seen, and no table was among it.
    pub fn found_no_table(&self) -> bool {
        self.tables.is_empty() && self.unknown.is_empty()
    }

    pub fn status(&self) -> Status {
        match self.verdict {
            Agreement::Same => Status::Ok,
            Agreement::Unknown => Status::Unknown,
            Agreement::Different => Status::Critical,
        }
    }

    pub fn text(&self) -> String {
        // A table is as bad as its worst shard.
        let mut verdicts = HashMap::new();
        for shard in &self.tables {
            let worst = verdicts.entry((&shard.cluster, &shard.table_title)).or_insert(shard.verdict);
            *worst = shard.verdict.max(*worst);
        }
        let [same, different, unknown] = [Agreement::Same, Agreement::Different, Agreement::Unknown]
            .map(|verdict| verdicts.values().filter(|&&worst| worst == verdict).count());
        let mut out = format!(
            "{}: of {}, {same} the same, {different} different, {unknown} undecided\n",
            title(self.verdict),
            count(verdicts.len(), "replicated table")
        );
        let hashed = self.tables.iter().filter_map(|shard| shard.equal_rows).reduce(u64::saturating_add);
        out += &match hashed {
            Some(rows) => format!("Hashed and found equal: {}.\n", count(rows, "row")),
            None => "No row was read. To find damage on disk too, add --rows.\n".to_owned(),
        };
        for shard in self.tables.iter().filter(|shard| shard.verdict != Agreement::Same) {
            let name = &shard.title;
            let heading =
                format!("{} [{}] {name} at {}", title(shard.verdict), shard.cluster, shard.zookeeper_path);
            out += &format!("\n{}\n", printable(&heading));
            let differences =
                shard.differences.iter().map(|listed| describe(&listed.difference, listed.damage.as_deref()));
            for line in differences.chain(shard.advice.iter().chain(&shard.not_compared).cloned()) {
                out += &format!("  {}\n", printable(&line));
            }
        }
        out + &unknown_text(&self.unknown)
    }
}

pub fn describe(difference: &Difference, damage: Option<&str>) -> String {
    let Difference { cause, replica, partition_id, rows, holder, parts } = difference;
    let (rows, parts) = (count(*rows, "row"), some_of(parts.iter().map(String::as_str), 5));
    let what = match (damage, cause) {
        (Some(error), _) => format!("cannot read {rows} from its own files ({parts}): {error}"),
        (None, FaultCause::MissingBlocks) => format!("lacks {rows} that {holder} has ({parts})."),
        (None, FaultCause::DifferentContent) => format!("differs from {holder} within {rows} ({parts})."),
        (None, _) => format!("has {rows} in parts that ZooKeeper does not know ({parts})."),
    };
    format!("In partition {partition_id}, {replica} {what}")
}

fn title(verdict: Agreement) -> &'static str {
    match verdict {
        Agreement::Same => "THE SAME",
        Agreement::Unknown => "CANNOT TELL",
        Agreement::Different => "DIFFERENT",
    }
}
