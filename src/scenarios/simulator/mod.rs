//! Whole days in virtual time, at default settings: a seeded cluster, one or two daemons, and their Alertmanager.
//! `SIMULATOR_SEED=N` runs that day alone.

mod cluster;
mod daemon;
mod day;
mod faults;
mod recorded;
mod routine;

use std::collections::BTreeSet;
use std::ops::Range;

use self::day::{Day, Summary};
use self::faults::FAULTS;

/// In seconds. A tick is the default interval.
const TICK: u32 = 15;
const MINUTE: u32 = 60;
const HOUR: u32 = 3600;
const THREADS: usize = 2;

fn chosen_seed() -> Option<u64> {
    std::env::var("SIMULATOR_SEED").ok().map(|seed| seed.parse().expect("SIMULATOR_SEED is no number"))
}

fn simulate(seeds: Range<u64>) -> Vec<Summary> {
    let seeds = Vec::from_iter(chosen_seed().map_or(seeds, |seed| seed..seed + 1));
    let results: Vec<_> = std::thread::scope(|scope| {
        let share = |seeds: &[u64]| Vec::from_iter(seeds.iter().copied().map(Day::run));
        let shares = seeds.chunks(seeds.len().div_ceil(THREADS));
        let threads: Vec<_> = shares.map(|seeds| scope.spawn(move || share(seeds))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let broken: Vec<&str> =
        results.iter().filter_map(|result| result.as_ref().err().map(String::as_str)).collect();
    assert!(broken.is_empty(), "{} of {} days failed:\n{}", broken.len(), seeds.len(), broken.join("\n"));
    results.into_iter().flatten().collect()
}

#[test]
fn one_day_of_each_kind() {
    simulate(0..4);
}

#[test]
#[ignore = "needs an optimized build: cargo xtask simulate"]
fn a_hundred_days() {
    let days = simulate(0..100);
    let episodes = || days.iter().flat_map(|day| &day.episodes);
    let kinds: BTreeSet<_> = episodes().map(|episode| (episode.fault, episode.wavers)).collect();
    assert!(
        chosen_seed().is_some() || kinds.len() == 2 * FAULTS.len(),
        "only {} kinds were played",
        kinds.len()
    );
    println!(
        "{} days, {} steps, {} daemon restarts, {} faults of {} kinds, {} of them beside a blind twin",
        days.len(),
        days.iter().map(|day| day.steps).sum::<u32>(),
        days.iter().map(|day| day.daemon_restarts).sum::<u32>(),
        episodes().count(),
        kinds.len(),
        episodes().filter(|episode| episode.has_blind_twin).count(),
    );
}
