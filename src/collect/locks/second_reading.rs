//! Reads again whatever the first reading left in doubt, and hands it to the verdicts.

use std::collections::{BTreeSet, HashSet};

use futures::future::join_all;

use super::first_reading::FirstReading;
use super::holdings::{Hold, Parts, References, Sought, is_at_stake};
use super::inventory::{HostedReplica, Inventory};
use super::lockless::{self, Unshared};
use super::surplus;
use super::verdict::{self, Facts, Judged};
use crate::base::failure::{Cause, Failure};
use crate::base::parse::lock_path::object_tail;
use crate::collect::watch::Poll;
use crate::model::locks::{ExclusiveLock, Lock, LockVerdict, SharedPart, TableLocks};
use crate::sources::keeper::{Znode, Znodes};

/// Every table's report, and why a server that is up could not be read.
pub async fn read(
    poll: Poll<'_>,
    znodes: &Znodes,
    inventory: &Inventory,
    mut readings: Vec<FirstReading<'_>>,
    unshared: &mut Unshared<'_>,
) -> Result<(Vec<TableLocks>, Option<Failure>), Failure> {
    for reading in &mut readings {
        lockless::find_directories(inventory, reading, unshared).await;
        let parts = read_parts(inventory, reading).await;
        release_explained(reading, &parts, None);
    }
    let (references, mut gap) = read_references(inventory, &readings).await;
    let mut tables = Vec::new();
    for mut reading in readings {
        let lock_paths: Vec<String> = reading.partless.iter().map(|(_, lock)| lock.path.clone()).collect();
        let object_paths: Vec<String> =
            reading.unprotected.iter().map(|(_, object)| object.path.clone()).collect();
        let exclusive_paths: Vec<String> = reading.exclusive.iter().map(|(path, _)| path.clone()).collect();
        let unlocked = lockless::read_again(znodes, &mut reading, &references, unshared).await?;
        if lock_paths.len() + object_paths.len() + exclusive_paths.len() + unlocked.len() > 0 {
            let (leaves, holders) = (znodes.get(&lock_paths).await?, znodes.list(&object_paths).await?);
            let exclusive = znodes.get(&exclusive_paths).await?;
            let parts = read_parts(inventory, &mut reading).await;
            release_explained(&mut reading, &parts, Some(leaves));
            let audit = Audit { poll, inventory, parts: &parts, references: &references };
            audit.judge_partless(&mut reading);
            audit.judge_unprotected(&mut reading, holders);
            audit.judge_exclusive(&mut reading, exclusive);
            lockless::judge(&mut reading, unlocked, &parts);
        }
        gap = gap.or(reading.failure);
        tables.extend(
            reading.reports.into_iter().filter(|report| report.total > 0 || !report.database.is_empty()),
        );
    }
    Ok((tables, gap))
}

/// Each replica's hold on the parts in doubt. Empty if there are none.
async fn read_parts(inventory: &Inventory, reading: &mut FirstReading<'_>) -> Vec<Option<Parts>> {
    let partless = reading.partless.iter().map(|(_, lock)| &lock.part);
    let unprotected = reading.unprotected.iter().map(|(_, object)| &object.part);
    let without_lock = reading.lockless.iter().map(|candidate| &candidate.part);
    let names: HashSet<String> = partless
        .chain(unprotected)
        .chain(without_lock)
        .chain(reading.exclusive.iter().map(|(_, part)| part))
        .cloned()
        .collect();
    if names.is_empty() {
        return Vec::new();
    }
    let replicas = reading.subtree.replicas();
    let reads: Vec<_> = replicas
        .map(|(_, replica)| Parts::read(&inventory.hosts[replica.host], replica, Some(&names)))
        .collect();
    let parts: Vec<_> = join_all(reads).await.into_iter().map(|result| reading.keep(result)).collect();
    reading.note_unread(&parts);
    parts
}

/// Takes out the locks whose holder has the part after all and, given their znodes, those that are gone.
fn release_explained(
    reading: &mut FirstReading<'_>,
    parts: &[Option<Parts>],
    leaves: Option<Vec<Option<Znode>>>,
) {
    let mut leaves = leaves.map(Vec::into_iter);
    for (report, mut lock) in std::mem::take(&mut reading.partless) {
        let mut in_use = None;
        if let Some(leaf) = leaves.as_mut().and_then(Iterator::next) {
            let Some(leaf) = leaf else { continue };
            (lock.czxid, lock.version, lock.created_unix_millis) =
                (leaf.czxid, leaf.version, leaf.created_unix_millis);
            in_use = leaf.ephemeral.then_some("the lock is temporary: the part is being fetched or written");
        }
        let having = || {
            reading
                .subtree
                .replicas()
                .zip(parts)
                .filter_map(|((_, replica), parts)| Some((replica, parts.as_ref()?.get(&lock.part)?)))
        };
        lock.pinned_bytes = having().find_map(|(_, part)| part.bytes);
        let hold =
            having().filter(|(replica, _)| replica.name == lock.holder).map(|(_, part)| part.hold).min();
        let may_be_surplus = hold == Some(Hold::Active)
            && in_use.is_none()
            && reading.ids_of_part.contains_key(&lock.path)
            && having().all(|(replica, part)| replica.name != lock.holder || part.work_bytes.is_none());
        match hold.map(|hold| hold.reason()).or(in_use).filter(|_| !may_be_surplus) {
            Some(_) if hold == Some(Hold::Active) => {}
            Some(reason) => {
                reading.list(report, Lock { verdict: LockVerdict::InUse, reason: reason.to_owned(), ..lock })
            }
            None => reading.partless.push((report, lock)),
        }
    }
}

/// The servers on which a lock's holder may keep the part: its own, and any without the table.
fn hosts_of(holder: &str, reading: &FirstReading<'_>, inventory: &Inventory) -> Vec<usize> {
    let replicas = || reading.subtree.replicas().map(|(_, replica)| replica);
    let own: Vec<usize> =
        replicas().filter(|replica| replica.name == holder).map(|replica| replica.host).collect();
    let others = (0..inventory.hosts.len()).filter(|&host| replicas().all(|replica| replica.host != host));
    own.into_iter().chain(others).collect()
}

/// By host. A host that no doubt concerns is not asked.
async fn read_references(
    inventory: &Inventory,
    readings: &[FirstReading<'_>],
) -> (Vec<Option<References>>, Option<Failure>) {
    let (mut sought, mut concerned) = (Sought::default(), BTreeSet::new());
    for reading in readings {
        let holders: BTreeSet<&str> = reading.partless.iter().map(|(_, lock)| lock.holder.as_str()).collect();
        concerned.extend(holders.iter().flat_map(|holder| hosts_of(holder, reading, inventory)));
        concerned.extend(
            reading
                .unprotected
                .iter()
                .filter_map(|(index, _)| Some(reading.subtree.replicas().nth(*index)?.1.host)),
        );
        let ids = reading
            .partless
            .iter()
            .map(|(_, lock)| &lock.object_id)
            .chain(reading.ids_of_part.values().flatten())
            .chain(reading.unprotected.iter().map(|(_, object)| &object.id));
        sought.tails.extend(ids.map(|id| object_tail(id).to_owned()));
        for candidate in &reading.lockless {
            concerned
                .extend(reading.subtree.replicas().nth(candidate.replica).map(|(_, replica)| replica.host));
            sought.directories.extend(candidate.directory.clone());
        }
    }
    let reads: Vec<_> =
        concerned.iter().map(|&host| References::read(&inventory.hosts[host], &sought)).collect();
    let (mut references, mut gap): (Vec<_>, _) = (inventory.hosts.iter().map(|_| None).collect(), None);
    for (&host, result) in concerned.iter().zip(join_all(reads).await) {
        match result {
            Ok(found) => references[host] = Some(found),
            Err(failure) if matches!(failure.cause, Cause::Unreachable | Cause::NotFound) => {}
            Err(failure) => gap = Some(failure.context(&inventory.hosts[host].connection.name)),
        }
    }
    (references, gap)
}

struct Audit<'a> {
    poll: Poll<'a>,
    inventory: &'a Inventory,
    /// By index in `Subtree::replicas`.
    parts: &'a [Option<Parts>],
    references: &'a [Option<References>],
}

impl Audit<'_> {
    fn judge_partless(&self, reading: &mut FirstReading<'_>) {
        for (report, lock) in std::mem::take(&mut reading.partless) {
            let facts = self.facts(reading, &lock);
            let ids = reading.ids_of_part.get(&lock.path);
            let copies =
                ids.and_then(|ids| surplus::copies(reading.subtree, &lock, ids, self.parts, self.references));
            let judged = match copies {
                Some(copies) => verdict::of_surplus_lock(&facts, copies),
                None => Some(verdict::of_partless_lock(&facts)),
            };
            let Some(Judged { verdict, cause, reason }) = judged else { continue };
            reading.list(report, Lock { verdict, cause, reason, ..lock });
        }
    }

    fn facts<'a>(&'a self, reading: &'a FirstReading<'_>, lock: &'a Lock) -> Facts<'a> {
        let (holder, inventory, config) = (&lock.holder, self.inventory, &self.poll.setup.cluster.zero_copy);
        let hosts = hosts_of(holder, reading, inventory);
        let references = || hosts.iter().map(|&host| self.references[host].as_ref());
        let replicas = || reading.subtree.replicas().map(|(_, replica)| replica).zip(self.parts);
        let own = || replicas().filter(|(replica, _)| replica.name == *holder);
        let has_table = !reading.subtree.owners.is_empty();
        let young = |seconds: u64| std::time::Duration::from_secs(seconds) < config.grace;
        let is_holders = |&host: &usize| {
            own().any(|(replica, _)| replica.host == host)
                || inventory.hosts[host].connection.info.macros.get("replica") == Some(holder)
        };
        Facts {
            holder,
            has_table,
            exclusive_root: config.exclusive_root,
            referred_from: references()
                .flatten()
                .flat_map(|of_host| of_host.directories(&lock.object_id))
                .next()
                .map(String::as_str),
            references_unread: references().any(|of_host| of_host.is_none()),
            registered: reading.registered.iter().any(|names| names.contains(holder)),
            unread: reading.reports.iter().any(|report| report.unread_replicas.contains(holder))
                || own().any(|(_, parts)| parts.is_none()),
            read_only: own()
                .any(|(_, parts)| parts.as_ref().is_some_and(|parts| parts.writable_for_seconds.is_none())),
            started_lately: match has_table {
                true => own().filter_map(|(_, parts)| parts.as_ref()?.writable_for_seconds).any(young),
                false => inventory.hosts.iter().any(|host| young(host.connection.info.uptime_seconds)),
            },
            freeze_permitted: match has_table {
                true => replicas().any(|(replica, _)| replica.settings.freeze_permitted),
                false => inventory.hosts.iter().any(|host| host.settings.defaults.freeze_permitted),
            },
            sees_frozen_parts: inventory.sees_frozen_parts() && hosts.iter().any(is_holders),
            unread_shard: inventory.unread_shards.first().map(String::as_str),
            unread_server: inventory.unread_servers.first().map(String::as_str).or_else(|| {
                (inventory.has_unwatched_hosts && !hosts.iter().any(is_holders))
                    .then_some("a host of system.clusters")
            }),
        }
    }

    /// The part was active before the first reading of the locks, and is still so after the second.
    fn judge_unprotected(&self, reading: &mut FirstReading<'_>, holders: Vec<Vec<String>>) {
        let replicas: Vec<(usize, &HostedReplica)> = reading.subtree.replicas().collect();
        for ((index, object), holders) in std::mem::take(&mut reading.unprotected).into_iter().zip(holders) {
            let (owner, replica) = replicas[index];
            let report = &mut reading.reports[owner];
            let parts = self.parts[index].as_ref().filter(|parts| parts.writable_for_seconds.is_some());
            let Some((parts, references)) = parts.zip(self.references[replica.host].as_ref()) else {
                if !report.unread_replicas.contains(&replica.name) {
                    report.unread_replicas.push(replica.name.clone());
                }
                continue;
            };
            let uses_it = is_at_stake(&object.part, replica, Some(parts), self.parts)
                && references
                    .directories(&object.id)
                    .iter()
                    .any(|directory| verdict::is_live_directory(directory, &object.part));
            let shared = uses_it && holders.iter().any(|holder| *holder != replica.name);
            let found =
                SharedPart { replica: replica.name.clone(), part: object.part, object_path: object.path };
            if shared && !replica.settings.zero_copy {
                report.disabled.push(found);
            } else if shared && !holders.contains(&replica.name) {
                report.missing.push(found);
            }
        }
    }

    fn judge_exclusive(&self, reading: &mut FirstReading<'_>, znodes: Vec<Option<Znode>>) {
        for ((path, part), znode) in std::mem::take(&mut reading.exclusive).into_iter().zip(znodes) {
            let Some(Znode { value: holder, czxid, created_unix_millis, .. }) = znode else { continue };
            let own =
                reading.subtree.replicas().zip(self.parts).filter(|((_, replica), _)| replica.name == holder);
            let copies: Vec<_> = own.filter_map(|(_, parts)| parts.as_ref()?.get(&part)).collect();
            let work_bytes = copies.iter().filter_map(|copy| copy.work_bytes).max();
            let is_moving = copies.iter().any(|copy| copy.is_moving);
            let report = reading.registered.iter().position(|names| names.contains(&holder));
            let holder_was_read =
                reading.reports.iter().all(|report| !report.unread_replicas.contains(&holder))
                    && (report.is_some()
                        || (self.inventory.unread_shards.is_empty() && !reading.subtree.owners.is_empty()));
            let lock = ExclusiveLock {
                path,
                part,
                holder,
                czxid,
                created_unix_millis,
                holder_was_read,
                work_bytes,
                is_moving,
            };
            reading.reports[report.unwrap_or(0)].exclusive.push(lock);
        }
    }
}
