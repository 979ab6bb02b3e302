//! Seeded histories of one partition, which goes on changing between any two reads.

use fastrand::Rng;

use super::part;
use crate::collect::verification::compare::{State, Suspect, review, suspects};
use crate::collect::verification::holding::{Backlog, Blocks, Holding, Part};
use crate::model::cause::FaultCause;

const REPLICAS: usize = 3;

#[derive(Clone)]
enum Entry {
    /// An insert, or with sources a merge or a mutation.
    Make(Part, Vec<Blocks>),
    Drop(Blocks),
}

#[derive(Clone, Default)]
struct Replica {
    parts: Vec<Part>,
    /// The entries from `done` up to `pulled` are its queue.
    pulled: usize,
    done: usize,
}

struct Cluster {
    rng: Rng,
    log: Vec<Entry>,
    /// What a replica has once it has done the whole log.
    planned: Vec<Part>,
    replicas: Vec<Replica>,
    next_block: i64,
    keeps_rows: bool,
    only_inserts: bool,
}

fn apply(parts: &mut Vec<Part>, entry: &Entry) {
    let (blocks, made) = match entry {
        Entry::Make(made, _) => (made.blocks, Some(made.clone())),
        Entry::Drop(blocks) => (*blocks, None),
    };
    parts.retain(|part| part.blocks.1 < blocks.0 || part.blocks.0 > blocks.1);
    parts.extend(made);
    parts.sort_by_key(|part| part.blocks);
}

impl Cluster {
    fn new(seed: u64, only_inserts: bool) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            log: Vec::new(),
            planned: Vec::new(),
            replicas: vec![Replica::default(); REPLICAS],
            next_block: 0,
            keeps_rows: seed.is_multiple_of(2),
            only_inserts,
        }
    }

    fn append(&mut self, entry: Entry) {
        apply(&mut self.planned, &entry);
        self.log.push(entry);
    }

    fn make(&mut self, blocks: Blocks, mutation: i64, rows: u64, sources: Vec<Blocks>) {
        let name = format!("0_{}_{}_{}_{mutation}", blocks.0, blocks.1, self.log.len());
        self.append(Entry::Make(Part { keeps_rows: self.keeps_rows, ..part(&name, rows) }, sources));
    }

    fn write(&mut self) {
        // Some block numbers are never used.
        self.next_block += self.rng.i64(1..3);
        let (block, at) = (self.next_block, self.rng.usize(..=self.planned.len()));
        let chosen: Vec<Part> = self.planned.iter().skip(at).take(2).cloned().collect();
        match (if self.only_inserts { 0 } else { self.rng.u8(..6) }, chosen.as_slice()) {
            (1 | 2, [first, second]) => {
                // OPTIMIZE DEDUPLICATE drops rows on any engine.
                let rows = (first.rows + second.rows).saturating_sub(self.rng.u64(..2));
                let (blocks, mutation) =
                    ((first.blocks.0, second.blocks.1), first.mutation.max(second.mutation));
                self.make(blocks, mutation, rows, vec![first.blocks, second.blocks]);
            }
            (3, [first, ..]) => self.make(first.blocks, block, first.rows / 2, vec![first.blocks]),
            (4, [first, ..]) => self.append(Entry::Drop(first.blocks)),
            _ => self.make((block, block), 0, 3, Vec::new()),
        }
    }

    fn churn(&mut self) {
        for _ in 0..self.rng.usize(..6) {
            let (step, replica) = (self.rng.u8(..6), &mut self.replicas[self.rng.usize(..REPLICAS)]);
            match step {
                0 => self.write(),
                1 | 2 => replica.pulled = self.log.len(),
                _ if replica.done < replica.pulled => {
                    apply(&mut replica.parts, &self.log[replica.done]);
                    replica.done += 1;
                }
                _ => {}
            }
        }
    }

    fn backlog(&self, replica: usize) -> Backlog {
        let (mut brings, mut merges, mut removes) = (Vec::<Blocks>::new(), Vec::new(), Vec::new());
        for entry in &self.log[self.replicas[replica].done..self.replicas[replica].pulled] {
            match entry {
                Entry::Make(made, sources) if sources.is_empty() => brings.push(made.blocks),
                Entry::Make(made, sources) => {
                    merges.push(made.blocks);
                    brings.extend(sources);
                }
                Entry::Drop(blocks) => removes.push(*blocks),
            }
        }
        Backlog {
            brings: brings.into(),
            merges: merges.into(),
            removes: removes.into(),
            is_open_ended: false,
        }
    }

    /// In the collector's order. With `waits`, each replica pulls the log while it is waited for.
    fn read(&mut self, waits: bool) -> Vec<Holding> {
        let (end, mut holdings) = (self.log.len(), vec![Holding::default(); REPLICAS]);
        for (replica, holding) in holdings.iter_mut().enumerate() {
            self.churn();
            if waits {
                self.replicas[replica].pulled = self.log.len();
            }
            holding.is_behind_log = self.replicas[replica].pulled < end;
        }
        for (replica, holding) in holdings.iter_mut().enumerate() {
            self.churn();
            holding.backlog = self.backlog(replica);
        }
        for (replica, holding) in holdings.iter_mut().enumerate() {
            self.churn();
            holding.parts.clone_from(&self.replicas[replica].parts);
        }
        holdings
    }

    fn unexplained(&mut self, waits: bool) -> Vec<Suspect> {
        let mut found = suspects(&self.read(false));
        review(&mut found, &self.read(waits));
        review(&mut found, &self.read(waits));
        found.retain(|suspect| suspect.state == State::Unexplained);
        found
    }
}

#[test]
fn no_history_of_healthy_replicas_gives_a_finding() {
    for seed in 0..300 {
        let mut cluster = Cluster::new(seed, false);
        for step in 0..10 {
            let found = cluster.unexplained(step < 5);
            assert!(found.is_empty(), "seed {seed}, step {step}: {found:?}");
        }
    }
}

#[test]
fn every_gap_is_found_under_steady_inserts() {
    for seed in 0..300 {
        let mut cluster = Cluster::new(seed, true);
        while cluster.replicas.iter().any(|replica| replica.done < 3) {
            cluster.churn();
        }
        let short = cluster.rng.usize(..REPLICAS);
        let lost = cluster.replicas[short].parts.remove(cluster.rng.usize(..3));
        let found = cluster.unexplained(true);
        assert_eq!(found.len(), REPLICAS - 1, "seed {seed}: {found:?}");
        for suspect in found {
            let told = (suspect.cause, suspect.replica, suspect.blocks, suspect.rows);
            assert_eq!(told, (FaultCause::MissingBlocks, short, lost.blocks, lost.rows), "seed {seed}");
        }
    }
}
