//! Part names: `<partition>_<min block>_<max block>_<level>[_<mutation>]`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartName {
    pub partition: String,
    pub min_block: i64,
    pub max_block: i64,
    pub level: u64,
    pub mutation: i64,
}

impl PartName {
    /// Also reads the format of the oldest tables, `<min date>_<max date>_<min>_<max>_<level>`, when told to.
    pub fn parse(name: &str, dated: bool) -> Option<Self> {
        let fields: Vec<&str> = name.split('_').collect();
        let (partition, numbers) = match fields.as_slice() {
            [date, _, numbers @ ..] if dated => (date.get(..6)?, numbers),
            [partition, numbers @ ..] if !partition.is_empty() => (*partition, numbers),
            _ => return None,
        };
        let (min, max, level, mutation) = match numbers {
            [min, max, level] => (min, max, level, &"0"),
            [min, max, level, mutation] => (min, max, level, mutation),
            _ => return None,
        };
        let part = Self {
            partition: partition.to_owned(),
            min_block: min.parse().ok()?,
            max_block: max.parse().ok()?,
            level: level.parse().ok()?,
            mutation: mutation.parse().ok()?,
        };
        (part.min_block <= part.max_block).then_some(part)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.min_block <= other.max_block
            && other.min_block <= self.max_block
            && self.partition == other.partition
    }

    /// Whether every block of `other` lies within this part.
    pub fn spans(&self, other: &Self) -> bool {
        self.min_block <= other.min_block
            && other.max_block <= self.max_block
            && self.partition == other.partition
    }

    /// Whether ClickHouse takes `other` for an earlier piece of this part. It refuses any other overlap.
    pub fn replaces(&self, other: &Self) -> bool {
        let is_later = self.level > other.level || (self.level == other.level && other.spans(self));
        self.spans(other) && is_later && self.mutation >= other.mutation && self != other
    }

    /// Sorts a partition's parts by their first block, each before those within it.
    pub fn widest_first(&self) -> (i64, std::cmp::Reverse<(i64, u64, i64)>) {
        (self.min_block, std::cmp::Reverse((self.max_block, self.level, self.mutation)))
    }
}

/// What a part's name has in common with those of its mutations.
pub fn without_mutation(name: &str) -> &str {
    name.match_indices('_').nth(3).map_or(name, |(end, _)| &name[..end])
}

/// The parts that a directory may be, if it was renamed to `[<reason>_]<part>[_tryN]` when detached.
pub fn originals(directory: &str) -> impl Iterator<Item = &str> {
    let is_attempt = |number: &str| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    let name =
        directory.rsplit_once("_try").filter(|(_, n)| is_attempt(n)).map_or(directory, |(name, _)| name);
    let has_reason = name.starts_with(|c: char| c.is_ascii_alphabetic());
    let after_reason =
        name.match_indices('_').take(if has_reason { 3 } else { 0 }).map(|(at, _)| &name[at + 1..]);
    std::iter::once(name).chain(after_reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mutation_keeps_the_rest_of_a_name() {
        let names = ["all_1_2_1", "all_1_2_1_7", "all_1_2_2_7"];
        assert_eq!(names.map(without_mutation), ["all_1_2_1", "all_1_2_1", "all_1_2_2"]);
    }

    #[test]
    fn names() {
        let part = PartName::parse("all_3_9_2_11", false).unwrap();
        assert_eq!((part.min_block, part.max_block, part.level, part.mutation), (3, 9, 2, 11));
        assert_eq!(PartName::parse("20240101_20240131_1_5_1", true).unwrap().partition, "202401");
        assert_eq!(PartName::parse("all_9_3_0", false), None);
    }

    #[test]
    fn renamed_directories() {
        for directory in ["1_0_0_0", "clone_1_0_0_0", "broken-on-start_1_0_0_0_try2", "tmp_merge_1_0_0_0"] {
            assert!(originals(directory).any(|part| part == "1_0_0_0"), "{directory}");
        }
        for directory in ["11_0_0_0", "7_1_0_0_0", "1_0_0_0_1"] {
            assert!(originals(directory).all(|part| part != "1_0_0_0"), "{directory}");
        }
    }
}
