//! Picks from a stream of a server's parts without holding it: the newest, the next few in rotation, and the oldest,
//! which a lifecycle rule reaches first. A disk that was never looked at goes before the rotation, however few its parts.

use std::collections::BTreeMap;

use super::catalog::Part;
use super::turns::Share;

/// The rotation runs through the parts' ids, which are hashes.
pub struct Picker {
    cursor: u64,
    share: Share,
    newest: Vec<(u64, Part)>,
    oldest: Vec<(u64, Part)>,
    rotating: Vec<(u64, Part)>,
    /// The newest part of each disk that was never looked at.
    of_new_disks: BTreeMap<String, Vec<(u64, Part)>>,
}

impl Picker {
    pub fn new(cursor: u64, share: Share) -> Self {
        let (newest, oldest, rotating, of_new_disks) = Default::default();
        Self { cursor, share, newest, oldest, rotating, of_new_disks }
    }

    pub fn offer(&mut self, part: &Part, new_disk: Option<&str>) {
        if let Some(disk) = new_disk {
            keep_lowest(
                self.of_new_disks.entry(disk.to_owned()).or_default(),
                1,
                u64::MAX - part.modified,
                part,
            );
        }
        keep_lowest(&mut self.newest, self.share.newest_parts, u64::MAX - part.modified, part);
        keep_lowest(&mut self.oldest, self.share.oldest_parts, part.modified, part);
        keep_lowest(&mut self.rotating, self.share.rotating_parts, part.id().wrapping_sub(self.cursor), part);
    }

    pub fn finish(mut self, cursor: &mut u64) -> Vec<Part> {
        let is_among_newest = |part: &Part| self.newest.iter().any(|(_, newest)| newest.id() == part.id());
        let of_new_disks =
            self.of_new_disks.into_values().flatten().filter(|(_, part)| !is_among_newest(part));
        let of_new_disks = Vec::from_iter(of_new_disks.take(self.share.rotating_parts));
        self.rotating.truncate(self.share.rotating_parts - of_new_disks.len());
        if let Some((_, last)) = self.rotating.last() {
            *cursor = last.id().wrapping_add(1);
        }
        [self.newest, self.oldest, of_new_disks, self.rotating]
            .into_iter()
            .flatten()
            .map(|(_, part)| part)
            .collect()
    }
}

fn keep_lowest(kept: &mut Vec<(u64, Part)>, count: usize, rank: u64, part: &Part) {
    let place = kept.partition_point(|(other, _)| *other <= rank);
    if place < count {
        kept.insert(place, (rank, part.clone()));
        kept.truncate(count);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const SHARE: Share =
        Share { newest_parts: 2, oldest_parts: 1, rotating_parts: 10, objects_per_part: 1, follow_up: 0 };

    fn part(modified: u64) -> Part {
        Part {
            database: "d".to_owned(),
            table: "t".to_owned(),
            name: format!("all_{modified}_{modified}_0"),
            directory: format!("/s3/{modified}/"),
            modified,
        }
    }

    #[test]
    fn a_new_disk_with_one_part_is_picked_within_the_same_share() {
        let mut picker = Picker::new(0, SHARE);
        for modified in 0..1000 {
            picker.offer(&part(modified), Some(if modified == 500 { "/small/" } else { "/large/" }));
        }
        let picked: Vec<u64> = picker.finish(&mut 0).iter().map(|part| part.modified).collect();
        assert_eq!((picked.len(), &picked[..4]), (13, &[999, 998, 0, 500][..]));
    }

    #[test]
    fn every_round_has_the_newest_and_oldest_parts_and_the_rounds_cover_all() {
        let (mut cursor, mut seen) = (u64::MAX / 2, BTreeSet::new());
        for _ in 0..10 {
            let mut picker = Picker::new(cursor, SHARE);
            (0..100).for_each(|modified| picker.offer(&part(modified), None));
            let picked: Vec<u64> = picker.finish(&mut cursor).iter().map(|part| part.modified).collect();
            assert_eq!((picked.len(), &picked[..3]), (13, &[99, 98, 0][..]));
            seen.extend(picked);
        }
        assert_eq!(seen.len(), 100);
    }
}
