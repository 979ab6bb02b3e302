//! What a table's znodes say about its blocks: log and queue entries, and mutations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::part_name::PartName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// GET_PART. A replica that clones keeps its own part of that very name.
    Fetch(PartName),
    /// A part that comes from ATTACH or REPLACE.
    Attach(PartName),
    Drop(PartName),
}

impl Entry {
    pub fn range(&self) -> &PartName {
        let (Self::Fetch(range) | Self::Attach(range) | Self::Drop(range)) = self;
        range
    }
}

/// An entry that makes one part of others: a merge, or a mutation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub sources: Vec<PartName>,
    pub result: PartName,
}

impl Merge {
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().skip_while(|line| line.contains(": "));
        lines.next().filter(|kind| matches!(*kind, "merge" | "mutate"))?;
        let sources = lines.by_ref().take_while(|line| !matches!(*line, "into" | "to")).map(part_name);
        Some(Self { sources: sources.collect::<Option<_>>()?, result: part_name(lines.next()?)? })
    }

    /// Its result covers the part without having read it, and so destroys its rows.
    pub fn skips(&self, part: &PartName) -> bool {
        self.result.spans(part) && !self.sources.iter().any(|source| source.overlaps(part))
    }
}

/// A name in either format. A dated one never reads as a current one, since its block range would be upside down.
pub fn part_name(name: &str) -> Option<PartName> {
    PartName::parse(name, false).or_else(|| PartName::parse(name, true))
}

/// Merges, mutations and ALTERs neither add nor remove blocks, and give nothing.
pub fn entries(text: &str) -> Vec<Entry> {
    let mut lines = text.lines().skip_while(|line| line.contains(": "));
    let one = |make: fn(PartName) -> Entry, name: Option<&str>| -> Vec<Entry> {
        name.and_then(part_name).map(make).into_iter().collect()
    };
    match lines.next() {
        Some("get") => one(Entry::Fetch, lines.next()),
        Some("attach") => one(Entry::Attach, lines.next()),
        Some("drop" | "detach" | "drop_part" | "detach_part") => one(Entry::Drop, lines.next()),
        Some("REPLACE_RANGE") => {
            let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
            // ATTACH PARTITION FROM drops nothing, and has a dummy range of level 0.
            let range = field("drop_range_name: ").and_then(part_name).filter(|range| range.level > 0);
            let added = field("new_parts: ").unwrap_or_default().split('\'').filter_map(part_name);
            range.map(Entry::Drop).into_iter().chain(added.map(Entry::Attach)).collect()
        }
        _ => Vec::new(),
    }
}

/// The word for an entry's kind, and the part that it makes or the range that it drops.
pub fn made_part(text: &str) -> Option<(&str, &str)> {
    let mut lines = text.lines().skip_while(|line| line.contains(": "));
    let kind = lines.next()?;
    if matches!(kind, "merge" | "mutate") {
        lines.find(|line| matches!(*line, "into" | "to"))?;
    }
    Some((kind, lines.next()?))
}

/// The block number of each partition's latest mutation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mutations {
    latest: BTreeMap<String, i64>,
    /// A znode was not read whole, so any part may have been mutated.
    incomplete: bool,
}

impl Mutations {
    pub fn add(&mut self, text: &str) {
        let mut lines = text.lines();
        let count = lines.find_map(|line| line.strip_prefix("block numbers count: ")?.parse::<usize>().ok());
        let numbers = lines.take(count.unwrap_or(0)).filter_map(|line| line.split_once('\t'));
        for (partition, number) in numbers {
            self.record(partition, number.parse().unwrap_or(i64::MAX));
        }
        self.incomplete |= count.is_none() || !text.contains("\ncommands: ");
    }

    pub fn record(&mut self, partition: &str, number: i64) {
        let latest = self.latest.entry(partition.to_owned()).or_default();
        *latest = number.max(*latest);
    }

    pub fn missed_by(&self, part: &PartName) -> bool {
        let version = part.mutation.max(part.min_block);
        self.incomplete || self.latest.get(&part.partition).is_some_and(|&latest| latest > version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str =
        "format version: 4\ncreate_time: 2026-01-01 00:00:00\nsource replica: r1\nblock_id: \n";

    fn name(text: &str) -> PartName {
        part_name(text).unwrap()
    }

    #[test]
    fn entries_that_add_or_remove_blocks() {
        let read = |body: &str| entries(&format!("{HEADER}{body}"));
        assert_eq!(read("get\n0_1_1_0\npart_type: Compact\n"), [Entry::Fetch(name("0_1_1_0"))]);
        assert_eq!(
            read("drop\n1_0_7_999999999_999999999\n"),
            [Entry::Drop(name("1_0_7_999999999_999999999"))]
        );
        assert_eq!(read("merge\n0_1_1_0\n0_2_2_0\ninto\n0_1_2_1\n"), []);
        let replace =
            |range: &str| read(&format!("REPLACE_RANGE\ndrop_range_name: {range}\nnew_parts: ['0_5_5_0']\n"));
        assert_eq!(
            replace("0_0_4_999999999"),
            [Entry::Drop(name("0_0_4_999999999")), Entry::Attach(name("0_5_5_0"))]
        );
        assert_eq!(replace("0_0_0_0"), [Entry::Attach(name("0_5_5_0"))]);
    }

    #[test]
    fn a_mutation_applies_to_older_parts_of_its_partitions() {
        let mut mutations = Mutations::default();
        mutations.add("format version: 1\nblock numbers count: 1\n0\t5\ncommands: DELETE WHERE 1\n");
        let missed =
            ["0_1_1_0", "0_1_1_0_5", "0_6_6_0", "1_1_1_0"].map(|part| mutations.missed_by(&name(part)));
        assert_eq!(missed, [true, false, false, false]);
        mutations.add("format version: 1\nblock numbers count: 900\n0\t5\n");
        assert!(mutations.missed_by(&name("1_1_1_0")));
    }
}
