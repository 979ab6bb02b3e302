use super::*;
use crate::base::parse::log_entry::part_name;
use crate::model::evidence::Part;

fn range(name: &str) -> PartName {
    part_name(name).unwrap()
}

fn parts(names: &str) -> Vec<Part> {
    names.split_whitespace().map(|name| Part { rows: 1, ..Part::named(name).unwrap() }).collect()
}

/// The source, then each leftover as `replica part fate`.
fn outcome(replicas: &[(&str, Option<u64>)], records: &TableRecords) -> Vec<String> {
    let held: Vec<_> = replicas.iter().map(|(names, _)| parts(names)).collect();
    let holder = |i: usize| Holder {
        name: ["r1", "r2", "r3"][i],
        parts: &held[i],
        patches: &[],
        log_pointer: replicas[i].1,
        stays: false,
    };
    let holders: Vec<_> = (0..replicas.len()).map(holder).collect();
    let choice = choose(&holders, records, Rejoin::Clone).unwrap();
    let leftovers = choice
        .leftovers
        .iter()
        .map(|leftover| format!("{} {} {:?}", leftover.replica, leftover.part.name, leftover.fate));
    std::iter::once(choice.source.to_owned()).chain(leftovers).collect()
}

#[test]
fn one_merged_part_beats_many_small_ones() {
    assert_eq!(
        outcome(&[("0_0_0_0 0_1_1_0 0_2_2_0", None), ("0_0_9_2", None)], &TableRecords::default()),
        ["r2"]
    );
}

#[test]
fn dropped_blocks_count_for_nothing() {
    let records =
        TableRecords { log: vec![(5, Entry::Drop(range("0_0_99_999999999")))], ..TableRecords::default() };
    let found = outcome(&[("0_0_99_3 1_0_0_0", Some(5)), ("1_0_1_1", Some(7))], &records);
    assert_eq!(found, ["r2", "r1 0_0_99_3 Dropped"]);
}

#[test]
fn a_drop_that_the_log_has_forgotten_is_inferred() {
    let records = TableRecords { log_start: 40, ..TableRecords::default() };
    let found = outcome(&[("0_0_99_3 1_0_0_0", Some(5)), ("1_0_1_1", Some(50))], &records);
    assert_eq!(found, ["r2", "r1 0_0_99_3 Passed"]);
}

#[test]
fn a_replica_that_lost_its_parts_is_not_trusted_for_its_pointer() {
    let mut records = TableRecords { log_start: 40, ..TableRecords::default() };
    records.parts.insert("r2".to_owned(), parts("0_0_9_2"));
    assert_eq!(outcome(&[("0_0_9_2", Some(5)), ("", Some(50))], &records), ["r1"]);
}

#[test]
fn a_part_that_the_source_waits_for_is_not_attached_too() {
    let mut records = TableRecords::default();
    records.queues.insert("r1".to_owned(), vec![Entry::Fetch(range("0_0_0_0"))]);
    let found = outcome(&[("1_0_9_2", Some(11)), ("0_0_0_0", Some(1)), ("0_0_0_0", Some(1))], &records);
    assert_eq!(found, ["r1", "r2 0_0_0_0 Fetched"]);
}

#[test]
fn a_restore_is_not_trusted_with_a_part_that_the_source_waits_to_attach() {
    let (theirs, own) = (parts("0_0_0_0"), parts("1_0_9_2"));
    let holders = [
        Holder { name: "r1", parts: &own, patches: &[], log_pointer: Some(11), stays: true },
        Holder { name: "r2", parts: &theirs, patches: &[], log_pointer: None, stays: false },
    ];
    for (awaited, expected) in [("0_0_0_0", true), ("0_1_1_0", false)] {
        let mut records = TableRecords::default();
        records.queues.insert("r1".to_owned(), vec![Entry::Attach(range(awaited))]);
        assert_eq!(
            choose(&holders, &records, Rejoin::Restore).unwrap().may_attach_twice,
            expected,
            "{awaited}"
        );
    }
}

#[test]
fn mutations_break_ties_and_bar_attaching() {
    let records = TableRecords::default();
    assert_eq!(outcome(&[("0_0_0_0", None), ("0_0_0_0_1", None)], &records), ["r2"]);
    assert_eq!(outcome(&[("0_0_0_0", None), ("0_1_5_1_6", None)], &records), ["r2", "r1 0_0_0_0 Unmutated"]);
}

#[test]
fn parts_that_share_blocks_are_never_attached() {
    let found = outcome(&[("0_0_5_1 1_0_0_0", None), ("0_0_0_0 1_0_1_1", None)], &TableRecords::default());
    assert_eq!(found, ["r1", "r2 1_0_1_1 Overlaps"]);
}

/// Blocks 0 to 23 of two partitions, cut into parts at random, of which some are missing.
fn random_parts(random: &mut fastrand::Rng) -> Vec<Part> {
    let mut names = String::new();
    for partition in 0..2 {
        let mut start = 0;
        while start < 24 {
            let end = (start + [0, 0, 0, 1, 3][random.usize(..5)]).min(23);
            if random.u8(..4) > 0 {
                names += &format!("{partition}_{start}_{end}_0 ");
            }
            start = end + 1;
        }
    }
    parts(&names)
}

fn numbers(part: &Part) -> impl Iterator<Item = (&str, i64)> {
    (part.range.min_block..=part.range.max_block).map(|block| (part.range.partition.as_str(), block))
}

#[test]
fn no_block_is_duplicated_or_lost_without_a_word() {
    let records = TableRecords::default();
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let held: Vec<_> = (0..random.usize(2..=3)).map(|_| random_parts(&mut random)).collect();
        let named = ["r1", "r2", "r3"].into_iter().zip(&held);
        let mut holders: Vec<_> = named
            .map(|(name, parts)| Holder { name, parts, patches: &[], log_pointer: None, stays: false })
            .collect();
        let choice = choose(&holders, &records, Rejoin::Restore).unwrap();
        let source = holders.iter().find(|holder| holder.name == choice.source).unwrap().parts;
        let with_fate = |fate: Fate| {
            choice
                .leftovers
                .iter()
                .filter(move |leftover| leftover.fate == fate)
                .map(|leftover| leftover.part)
        };
        let mut kept: Vec<_> = source.iter().chain(with_fate(Fate::Reattached)).flat_map(numbers).collect();
        kept.sort_unstable();
        assert!(kept.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed} duplicates a block");
        kept.extend(with_fate(Fate::Overlaps).flat_map(numbers));
        assert!(
            held.iter().flatten().flat_map(numbers).all(|block| kept.contains(&block)),
            "seed {seed} loses a block"
        );
        holders.reverse();
        assert_eq!(choose(&holders, &records, Rejoin::Restore).unwrap().source, choice.source, "seed {seed}");
    }
}
