//! What each replica has of each partition, and what it has yet to do there, for plans that move single parts.

use std::collections::{BTreeMap, BTreeSet};

use super::case::Case;
use super::znode_query;
use crate::base::parse::engine::depends_on_block_order;
use crate::base::parse::log_entry::{Entry, Merge};
use crate::base::parse::part_name::PartName;
use crate::model::evidence::{BlockEvidence, Directory, Part};
use crate::model::replica::ReplicaStatus;
use crate::model::view::Replica;

pub struct Holdings<'a> {
    pub evidence: &'a BlockEvidence,
    pub partitions: BTreeMap<&'a str, Partition<'a>>,
    /// A part that gets a new block number can then replace or cancel later rows.
    pub order_matters: bool,
}

pub struct Partition<'a> {
    pub id: &'a str,
    /// One for each replica.
    pub held: Vec<Held<'a>>,
    /// All that the log still has.
    pub logged: Vec<&'a Entry>,
    pub logged_merges: Vec<&'a Merge>,
}

pub struct Held<'a> {
    pub replica: &'a Replica<'a>,
    pub active: Vec<&'a Part>,
    pub outdated: Vec<&'a Part>,
    /// Of every partition.
    pub detached: &'a [Directory],
    registered: BTreeSet<&'a str>,
    /// In its queue, or in the log beyond its pointer.
    pub pending: Vec<&'a Entry>,
    pub pending_merges: Vec<&'a Merge>,
}

impl<'a> Holdings<'a> {
    /// The error is the one fact that is in the way, as a clause.
    pub fn of(case: &Case<'a>) -> Result<Self, String> {
        let replicas = &case.table.replicas;
        let is_away = |replica: &&Replica<'_>| {
            replica.status != ReplicaStatus::Writable || case.is_lost(replica) != Some(false)
        };
        if let Some(away) = replicas.iter().find(is_away) {
            return Err(format!("{} is not a working replica just now", away.name));
        } else if case.may_be_zero_copy() {
            return Err("this table may use zero-copy replication".to_owned());
        } else if let Some(obstacle) = znode_query::obstacle(case) {
            return Err(obstacle.to_owned());
        }
        let evidence = case.evidence.and_then(|evidence| evidence.blocks.as_ref());
        let is_whole = |evidence: &&BlockEvidence| {
            evidence.records.parts.len() == replicas.len()
                && replicas.iter().all(|replica| evidence.disks.contains_key(replica.name))
        };
        let Some(evidence) = evidence.filter(is_whole) else {
            return Err("the table's log, queues and parts were not all read".to_owned());
        };
        let order_matters = replicas.iter().any(|replica| {
            case.definition(replica).is_none_or(|definition| depends_on_block_order(&definition.engine_full))
        });
        let mut holdings = Self { evidence, partitions: BTreeMap::new(), order_matters };
        holdings.sort_into_partitions(case);
        Ok(holdings)
    }

    /// A patch refers to parts by their names, so no part may be renamed beside one.
    pub fn require_no_patches(&self) -> Result<(), String> {
        match self.evidence.disks.values().flat_map(|disk| &disk.active).find(|part| part.is_patch()) {
            Some(patch) => Err(format!("no merge has yet applied the lightweight update {}", patch.name)),
            None => Ok(()),
        }
    }

    /// An empty one, if nothing refers to it.
    pub fn partition(&mut self, case: &Case<'a>, id: &'a str) -> &mut Partition<'a> {
        let evidence = self.evidence;
        let empty = |replica: &'a Replica<'a>| Held {
            replica,
            active: Vec::new(),
            outdated: Vec::new(),
            detached: evidence.disks.get(replica.name).map_or(&[], |disk| &disk.detached),
            registered: BTreeSet::new(),
            pending: Vec::new(),
            pending_merges: Vec::new(),
        };
        self.partitions.entry(id).or_insert_with(|| Partition {
            id,
            held: case.table.replicas.iter().map(empty).collect(),
            logged: Vec::new(),
            logged_merges: Vec::new(),
        })
    }

    fn sort_into_partitions(&mut self, case: &Case<'a>) {
        let BlockEvidence { records, disks, .. } = self.evidence;
        for (_, entry) in &records.log {
            self.partition(case, &entry.range().partition).logged.push(entry);
        }
        for (_, merge) in &records.logged_merges {
            self.partition(case, &merge.result.partition).logged_merges.push(merge);
        }
        for (index, replica) in case.table.replicas.iter().enumerate() {
            let disk = disks.get(replica.name);
            for part in disk.into_iter().flat_map(|disk| &disk.active) {
                self.partition(case, &part.range.partition).held[index].active.push(part);
            }
            for part in disk.into_iter().flat_map(|disk| &disk.outdated) {
                self.partition(case, &part.range.partition).held[index].outdated.push(part);
            }
            for part in records.parts.get(replica.name).into_iter().flatten() {
                self.partition(case, &part.range.partition).held[index].registered.insert(&part.name);
            }
            let pointer = case.registration(replica).and_then(|found| found.log_pointer).unwrap_or(0);
            for entry in
                unread(&records.log, pointer).chain(records.queues.get(replica.name).into_iter().flatten())
            {
                self.partition(case, &entry.range().partition).held[index].pending.push(entry);
            }
            let queued = records.queued_merges.get(replica.name).into_iter().flatten();
            for merge in unread(&records.logged_merges, pointer).chain(queued) {
                self.partition(case, &merge.result.partition).held[index].pending_merges.push(merge);
            }
        }
    }
}

fn unread<T>(log: &[(u64, T)], pointer: u64) -> impl Iterator<Item = &T> {
    log.iter().filter(move |(index, _)| *index >= pointer).map(|(_, entry)| entry)
}

impl<'a> Partition<'a> {
    /// Every replica's active parts.
    pub fn active(&self) -> impl Iterator<Item = (&Held<'a>, &'a Part)> {
        self.held.iter().flat_map(|held| held.active.iter().map(move |part| (held, *part)))
    }

    /// Whether the log or a queue has a drop of these blocks.
    pub fn has_drop_of(&self, range: &PartName) -> bool {
        let mut entries = self.logged.iter().chain(self.held.iter().flat_map(|held| &held.pending));
        entries.any(|entry| matches!(entry, Entry::Drop(dropped) if dropped.overlaps(range)))
    }
}

impl<'a> Held<'a> {
    pub fn is_registered(&self, part: &Part) -> bool {
        self.registered.contains(part.name.as_str())
    }

    pub fn directory(&self, name: &str) -> Option<&'a Directory> {
        self.detached.iter().find(|directory| directory.name == name)
    }

    /// Whether it has the blocks in one part, or will have.
    pub fn has_or_awaits(&self, range: &PartName) -> bool {
        let arriving = self.pending.iter().filter(|entry| !matches!(entry, Entry::Drop(_)));
        self.active.iter().any(|part| part.range.spans(range))
            || arriving.into_iter().any(|entry| entry.range().spans(range))
            || self.pending_merges.iter().any(|merge| merge.result.spans(range))
    }
}
