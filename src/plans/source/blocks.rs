//! Sets of block numbers, by partition. Merges and mutations rename parts, but never renumber their blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::base::parse::part_name::PartName;

/// Wider than a block number, so that the end of any range fits.
pub type Span = Range<i128>;

pub fn span(part: &PartName) -> Span {
    i128::from(part.min_block)..i128::from(part.max_block) + 1
}

/// For each partition, the ends of disjoint spans by their starts.
#[derive(Clone, Debug, Default)]
pub struct Blocks(BTreeMap<String, BTreeMap<i128, i128>>);

impl Blocks {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a PartName>) -> Self {
        let mut blocks = Self::default();
        for part in parts {
            blocks.add(&part.partition, span(part));
        }
        blocks
    }

    pub fn add(&mut self, partition: &str, span: Span) {
        let new = self.outside(partition, &[span]);
        self.0
            .entry(partition.to_owned())
            .or_default()
            .extend(new.into_iter().map(|added| (added.start, added.end)));
    }

    pub fn count(&self) -> i128 {
        self.0.values().flatten().map(|(start, end)| end - start).sum()
    }

    pub fn touches(&self, part: &PartName) -> bool {
        !self.inside(&part.partition, &[span(part)]).is_empty()
    }

    /// The pieces of `spans` that are in this set.
    pub fn inside(&self, partition: &str, spans: &[Span]) -> Vec<Span> {
        let Some(own) = self.0.get(partition) else { return Vec::new() };
        let mut pieces = Vec::new();
        for span in spans {
            let from = own.range(..=span.start).next_back().map_or(span.start, |(&start, _)| start);
            let clipped =
                own.range(from..span.end).map(|(&start, &end)| start.max(span.start)..end.min(span.end));
            pieces.extend(clipped.filter(|piece| !piece.is_empty()));
        }
        pieces
    }

    /// The pieces of `spans` that are not in this set.
    pub fn outside(&self, partition: &str, spans: &[Span]) -> Vec<Span> {
        let mut pieces = Vec::new();
        for span in spans {
            let mut start = span.start;
            for held in self.inside(partition, std::slice::from_ref(span)) {
                pieces.push(start..held.start);
                start = held.end;
            }
            pieces.push(start..span.end);
        }
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}
