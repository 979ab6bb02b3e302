//! Locks whose holder has a part of that name, but perhaps with other objects. A copy of a part has one object
//! id, so a name with more locks than copies has one too many: leaked, or left by a namesake in another shard.

use super::holdings::{Parts, References};
use super::inventory::{HostedReplica, Subtree};
use super::object::Object;
use super::verdict::{Copies, is_live_directory};
use crate::model::locks::Lock;

/// The owner of each replica of this name, the replica, and whether it has the part.
fn namesakes<'a>(
    subtree: &'a Subtree,
    parts: &[Option<Parts>],
    holder: &str,
    part: &str,
) -> Vec<(usize, &'a HostedReplica, bool)> {
    let own = subtree.replicas().zip(parts).filter(|((_, replica), _)| replica.name == holder);
    own.map(|((owner, replica), held)| (owner, replica, has(held.as_ref(), part))).collect()
}

fn has(held: Option<&Parts>, part: &str) -> bool {
    held.is_some_and(|held| held.get(part).is_some())
}

/// Whether replicas of one shard seem to have different objects of the part. That is normal, but a leaked lock
/// that stands in for a missing one looks the same.
pub fn is_split(subtree: &Subtree, of_part: &[(Object, Vec<String>)], parts: &[Option<Parts>]) -> bool {
    let [(first, _), _, ..] = of_part else { return false };
    let having = subtree.replicas().zip(parts).filter(|(_, held)| has(held.as_ref(), &first.part));
    let mut owners: Vec<usize> = having.map(|((owner, _), _)| owner).collect();
    owners.dedup();
    of_part.iter().filter(|(_, holders)| !holders.is_empty()).count() > owners.len()
}

/// If the holder's locks on this part are in doubt, the owner to which a stale one would belong.
pub fn doubt(
    subtree: &Subtree,
    of_part: &[(Object, Vec<String>)],
    holder: &str,
    parts: &[Option<Parts>],
    is_thorough: bool,
) -> Option<usize> {
    let [(first, _), _, ..] = of_part else { return None };
    let namesakes = namesakes(subtree, parts, holder, &first.part);
    let copies = namesakes.iter().filter(|(_, _, has_part)| *has_part).count();
    let locks = of_part.iter().filter(|(_, holders)| holders.iter().any(|other| other == holder)).count();
    let is_doubtful = locks > copies || (is_thorough && is_split(subtree, of_part, parts));
    let likeliest = namesakes.iter().min_by_key(|(_, _, has_part)| *has_part);
    likeliest.filter(|_| is_doubtful).map(|(owner, _, _)| *owner)
}

/// Which objects the holder's copies of the part use. `ids` are the part's. `None` if it has no copy.
pub fn copies(
    subtree: &Subtree,
    lock: &Lock,
    ids: &[String],
    parts: &[Option<Parts>],
    references: &[Option<References>],
) -> Option<Copies> {
    let mut having = namesakes(subtree, parts, &lock.holder, &lock.part);
    having.retain(|(_, _, has_part)| *has_part);
    let uses = |replica: &HostedReplica, id: &str| {
        references[replica.host].as_ref().is_some_and(|of_host| {
            of_host.directories(id).iter().any(|directory| is_live_directory(directory, &lock.part))
        })
    };
    if having.is_empty() {
        None
    } else if having.iter().any(|&(_, replica, _)| uses(replica, &lock.object_id)) {
        Some(Copies::UseIt)
    } else if having.iter().all(|&(_, replica, _)| ids.iter().any(|id| uses(replica, id))) {
        Some(Copies::UseOthers)
    } else {
        Some(Copies::Unknown)
    }
}
