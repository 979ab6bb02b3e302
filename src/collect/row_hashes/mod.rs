//! Hashes the rows of a table's replicas, for `verify --rows`.
//!
//! Only parts of one name are compared. A part never changes and is the same on every replica, whatever the engine
//! does in its merges, so writes beside the reading make no difference. One query runs at a time.

mod reader;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use indicatif::ProgressBar;

use self::reader::{Digest, Listing, Part, Reader};
use super::watch::Watch;
use crate::base::failure::Failure;
use crate::base::text::{count, printable, some_of};
use crate::model::cause::FaultCause;
use crate::model::row_check::{Mismatch, RowCheck};
use crate::model::verification::Difference;
use crate::model::view::Table;

/// Blocks that were merged during a round, or at first on only some replicas, are tried again in the next.
const ROUNDS: usize = 4;
const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
/// The error codes of files that are cut short, missing, or fail their checksums.
const DAMAGE: [u32; 12] = [32, 33, 39, 40, 74, 89, 107, 226, 228, 246, 271, 432];

pub async fn check(watch: &Watch, table: &Table<'_>) -> RowCheck {
    // Nothing to compare with. And a read that finds the only copy damaged makes the server give it up.
    if table.replicas.len() < 2 {
        return RowCheck::default();
    }
    let (poll, mut check) = (watch.poll("rows", table.path), RowCheck::default());
    let readers: Result<Vec<_>, _> =
        table.replicas.iter().map(|replica| Reader::new(poll, replica)).collect();
    let outcome = match readers {
        Ok(readers) => {
            let (title, progress) = (table.title(), &watch.progress);
            let (pending, read_as_empty) = Default::default();
            Hashing { title, progress, readers: &readers, check: &mut check, pending, read_as_empty }
                .run()
                .await
        }
        Err(failure) => Err(failure),
    };
    if let Err(failure) = outcome {
        check.gaps.push(format!("Not every row was hashed: {failure}."));
    }
    check
}

struct Hashing<'a> {
    title: String,
    progress: &'a ProgressBar,
    /// Two or more.
    readers: &'a [Reader],
    check: &'a mut RowCheck,
    /// By partition: the ranges of blocks that were there at the start, and have no verdict yet.
    pending: BTreeMap<String, BTreeSet<(i64, i64)>>,
    /// Either merged away, or with every row deleted. The next listing tells which.
    read_as_empty: BTreeSet<String>,
}

enum Read {
    /// One for each reader.
    Digests(Vec<Digest>),
    Damage {
        reader: usize,
        failure: Failure,
    },
}

impl Hashing<'_> {
    async fn run(mut self) -> Result<(), Failure> {
        let mut listings = self.list().await?;
        for part in listings.iter().flat_map(|listing| listing.parts.values()) {
            self.pending.entry(part.partition_id.clone()).or_default().insert(part.blocks);
        }
        for round in 0..ROUNDS {
            if self.pending.values().all(BTreeSet::is_empty) {
                return Ok(());
            }
            if round > 0 {
                tokio::time::sleep(BETWEEN_ROUNDS).await;
                listings = self.list().await?;
            }
            self.hash_common_parts(&listings).await?;
        }
        let left =
            listings.iter().flat_map(|listing| &listing.parts).filter(|(_, part)| self.is_pending(part));
        let left: BTreeSet<&str> = left.map(|(name, _)| name.as_str()).collect();
        if !left.is_empty() {
            self.check.gaps.push(format!(
                "The rows of {} could not be compared ({}). Not every replica has such a part, or it is being \
                 changed, or a row policy or another server version alters what is read.",
                count(left.len(), "part"),
                some_of(left, 5)
            ));
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Listing>, Failure> {
        let mut listings = Vec::new();
        for reader in self.readers {
            listings.push(reader.list().await?);
        }
        Ok(listings)
    }

    fn is_pending(&self, part: &Part) -> bool {
        let mut ranges = self.pending.get(&part.partition_id).into_iter().flatten();
        ranges.any(|&(first, last)| first <= part.blocks.1 && part.blocks.0 <= last)
    }

    async fn hash_common_parts(&mut self, listings: &[Listing]) -> Result<(), Failure> {
        let is_common = |name: &str, part: &Part| {
            listings
                .iter()
                .all(|listing| listing.parts.get(name).is_some_and(|own| own.columns == part.columns))
        };
        let mut due: Vec<(&String, &Part)> = listings[0].parts.iter().collect();
        due.retain(|(name, part)| is_common(name, part) && self.is_pending(part));
        due.sort_by(|(_, a), (_, b)| (&a.partition_id, a.blocks).cmp(&(&b.partition_id, b.blocks)));
        self.progress.set_length(due.len() as u64);
        self.progress.set_position(0);
        for (name, part) in due {
            self.progress.set_message(printable(&format!("{}, partition {}", self.title, part.partition_id)));
            if self.compare(name, part, listings).await?
                && let Some(ranges) = self.pending.get_mut(&part.partition_id)
            {
                ranges.retain(|&(first, last)| first < part.blocks.0 || part.blocks.1 < last);
            }
            self.progress.inc(1);
        }
        Ok(())
    }

    /// Whether it came to a verdict.
    async fn compare(&mut self, name: &str, part: &Part, listings: &[Listing]) -> Result<bool, Failure> {
        if self.read_as_empty.contains(name) {
            return Ok(true);
        }
        let digests = match self.read(name, part).await? {
            Read::Digests(digests) => digests,
            Read::Damage { reader, failure } => {
                // There is no second reading: after the first, the server sets the part aside.
                self.record(name, part, (reader, usize::from(reader == 0)), Some(failure.message));
                return Ok(true);
            }
        };
        let hides_rows = part.has_mask || listings.iter().any(|listing| listing.has_patches);
        if hides_rows && digests.iter().all(|digest| digest.rows == 0) {
            self.read_as_empty.insert(name.to_owned());
        }
        let is_whole = |(digest, listing): (&Digest, &Listing)| {
            let listed_rows = listing.parts.get(name).map(|own| own.rows);
            Some(digest.rows) == listed_rows || (hides_rows && digest.rows > 0)
        };
        if !digests.iter().zip(listings).all(is_whole) {
            return Ok(false);
        }
        if digests.iter().all(|digest| digest.has_same_rows(&digests[0])) {
            self.check.equal_rows = self.check.equal_rows.saturating_add(digests[0].rows);
            return Ok(true);
        }
        if listings.iter().any(|listing| listing.has_patches) || !self.confirms(name, part, &digests).await? {
            return Ok(false);
        }
        // The majority is taken to be right, and among equals the first.
        let votes = |index: &usize| digests.iter().filter(|other| **other == digests[*index]).count();
        let holder = (0..digests.len()).rev().max_by_key(votes).unwrap_or(0);
        for (reader, _) in digests.iter().enumerate().filter(|(_, digest)| **digest != digests[holder]) {
            self.record(name, part, (reader, holder), None);
        }
        Ok(true)
    }

    /// It stops at the first damage, so that it never makes every server set its copy aside.
    async fn read(&self, name: &str, part: &Part) -> Result<Read, Failure> {
        let use_format_row = self.readers.iter().all(Reader::has_format_row);
        let mut digests = Vec::new();
        for (index, reader) in self.readers.iter().enumerate() {
            match reader.hash(name, part, use_format_row).await {
                Ok(digest) => digests.push(digest),
                Err(failure) if failure.code.is_some_and(|code| DAMAGE.contains(&code)) => {
                    return Ok(Read::Damage { reader: index, failure });
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(Read::Digests(digests))
    }

    /// Whether unequal digests can only come from unequal rows, and a second reading gives the same ones.
    async fn confirms(&self, name: &str, part: &Part, first: &[Digest]) -> Result<bool, Failure> {
        if first.iter().any(|digest| digest.context != first[0].context) {
            return Ok(false);
        }
        for reader in self.readers {
            if reader.is_being_changed().await? {
                return Ok(false);
            }
        }
        Ok(matches!(self.read(name, part).await?, Read::Digests(second) if second == first))
    }

    fn record(&mut self, name: &str, part: &Part, (reader, holder): (usize, usize), damage: Option<String>) {
        let difference = Difference {
            cause: FaultCause::DifferentContent,
            replica: self.readers[reader].name.clone(),
            partition_id: part.partition_id.clone(),
            rows: part.rows,
            holder: self.readers[holder].name.clone(),
            parts: vec![name.to_owned()],
        };
        self.check.mismatches.push(Mismatch { difference, damage });
    }
}
