//! Which disks write to this bucket. No system table says, so it is inferred from the objects.

use std::collections::BTreeSet;

use super::Audit;
use super::catalog::Catalog;
use crate::base::failure::{Cause, Failure};
use crate::model::objects::Coverage;

/// About one server's disks, by path.
#[derive(Clone, Debug, Default)]
pub struct DiskMatch {
    /// Keys are random, so one that is in the bucket proves its disk.
    pub proven: BTreeSet<String>,
    /// Those that hold an active part, and of which one has been looked at.
    pub in_use: BTreeSet<String>,
    /// The one disk and the one bucket are taken to match when the prefix is empty, as after a wipe.
    /// Were it to hold only strangers' objects, the bucket would more likely be the wrong one.
    presumed: bool,
}

impl DiskMatch {
    pub(super) fn new(audit: &Audit<'_>, catalog: &Catalog<'_>, prefix_is_empty: bool) -> Self {
        Self {
            presumed: prefix_is_empty && audit.is_only_bucket() && catalog.has_one_disk(),
            ..Self::default()
        }
    }

    /// Takes over what an earlier sample found.
    pub fn after(self, earlier: &Self) -> Self {
        Self { presumed: self.presumed, ..earlier.clone() }
    }

    /// Notes that an active part's object lies on `disk`. Only a key under the prefix bears a presumption out.
    pub fn note_use(&mut self, disk: &str, is_under_prefix: bool) {
        if !self.in_use.contains(disk) {
            self.in_use.insert(disk.to_owned());
        }
        if self.presumed && is_under_prefix {
            self.prove(disk);
        }
    }

    pub fn prove(&mut self, disk: &str) {
        if !self.proven.contains(disk) {
            self.proven.insert(disk.to_owned());
        }
    }
}

impl Coverage {
    pub(super) fn add(&mut self, catalog: &Catalog<'_>, disk_match: &DiskMatch) {
        self.checked += disk_match.proven.len();
        self.unmatched += disk_match.in_use.difference(&disk_match.proven).count();
        self.unlisted += catalog.unlisted_disks();
    }

    /// A disk of another bucket is normal. The only bucket matching no disk is a mistake, or a wipe.
    pub(super) fn gap(self, is_only_bucket: bool) -> Option<Failure> {
        let message = "objects are not checked: no disk's objects were found in this bucket; either `bucket` \
                       and `prefix` are not those of ClickHouse's disk, or every object is gone";
        (is_only_bucket && self.checked == 0 && self.unmatched > 0)
            .then(|| Failure::new(Cause::NotFound, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_presumed_only_for_keys_under_the_prefix() {
        let proven = |presumed, is_under_prefix| {
            let mut disk_match = DiskMatch { presumed, ..DiskMatch::default() };
            disk_match.note_use("/s3/", is_under_prefix);
            disk_match.proven.contains("/s3/")
        };
        assert_eq!([proven(true, true), proven(true, false), proven(false, true)], [true, false, false]);
    }

    #[test]
    fn a_bucket_that_matches_no_disk_is_not_green() {
        let coverage = |checked, unmatched| Coverage { checked, unmatched, unlisted: 0 };
        assert!(coverage(0, 1).gap(true).is_some());
        assert!(coverage(1, 1).gap(true).is_none());
        assert!(coverage(0, 0).gap(true).is_none());
        assert!(coverage(0, 1).gap(false).is_none());
    }
}
