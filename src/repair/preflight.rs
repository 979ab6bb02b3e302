//! What is checked before any write, so that no task stops half-way for want of access.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use futures::future::join_all;

use super::admin::Admin;
use super::job::Item;
use super::journal::{FixedPlan, Progress, State};
use crate::base::failure::{Cause, Failure};
use crate::base::text::literal;
use crate::config::DEFAULT_ENSEMBLE;
use crate::plans::step::Action;
use crate::plans::znode_change::ZnodeChange;

/// For each of the plan's jobs, why its remaining steps cannot run. A login that is refused stops them all.
pub async fn obstacles(admin: &Admin, plan: &FixedPlan, progress: &Progress) -> Result<Vec<Option<String>>> {
    let mut remaining = Vec::new();
    for (task, job) in plan.jobs.iter().enumerate() {
        let mut items = job.items(&plan.accepted);
        items.retain(|item| !progress.is_closed(task) && progress.state(task, item.number) != State::Done);
        remaining.push(items);
    }
    let nodes: BTreeSet<&str> = remaining.iter().flatten().filter_map(Item::node).collect();
    let logins = join_all(nodes.iter().map(|node| log_in(admin, node))).await;
    let mut unusable = BTreeMap::new();
    for (node, login) in nodes.into_iter().zip(logins) {
        match login {
            Ok(()) => {}
            Err(failure) if matches!(failure.cause, Cause::AuthFailed | Cause::MissingGrant) => {
                bail!("REPLWATCH_ADMIN_USER cannot work on {node}, so nothing was changed: {failure}")
            }
            Err(failure) => drop(unusable.insert(node, format!("It needs {node}: {failure}."))),
        }
    }
    let (mut obstacles, mut compared) = (Vec::new(), BTreeMap::new());
    for (job, items) in plan.jobs.iter().zip(remaining) {
        let mut obstacle = items.iter().find_map(|item| unusable.get(item.node()?).cloned());
        let witness = job.task.home.as_deref().or(items.iter().find_map(Item::node)).unwrap_or("its server");
        for item in items {
            let (Action::Znode { znode }, None) = (&item.step.action, &obstacle) else { continue };
            let key = (witness, znode.ensemble.as_str());
            if let Entry::Vacant(entry) = compared.entry(key) {
                entry.insert(compare_ensemble(admin, witness, znode).await.err());
            }
            obstacle = compared
                .get(&key)
                .cloned()
                .flatten()
                .map(|failure| format!("It cannot start, as {failure}."));
        }
        obstacles.push(obstacle);
    }
    Ok(obstacles)
}

async fn log_in(admin: &Admin, node: &str) -> Result<(), Failure> {
    let server = admin.server(node)?;
    match server.ask("SELECT value FROM system.settings WHERE name = 'readonly'").await?.as_str() {
        "0" => {}
        "1" | "2" => return Err(Failure::new(Cause::MissingGrant, "its profile has the setting readonly")),
        _ => return Err(Failure::new(Cause::BadReply, "the reply is not ClickHouse's")),
    }
    let comments = "SELECT count() FROM system.columns WHERE database = 'system' AND table = 'tables' AND name = 'comment'";
    if server.ask(comments).await? == "0" {
        let message =
            "the server is too old to hold a recovery's mark, so follow `replwatch explain` by hand";
        return Err(Failure::new(Cause::Other, message));
    }
    Ok(())
}

/// Another ensemble or chroot may well have the same paths, but not from the same transaction.
async fn compare_ensemble(admin: &Admin, node: &str, change: &ZnodeChange) -> Result<(), Failure> {
    let ensemble = admin.ensemble(&change.ensemble)?;
    // After the `@` comes what tells apart two ensembles of one name.
    let auxiliary = match change.ensemble.split('@').next().unwrap_or_default() {
        DEFAULT_ENSEMBLE => String::new(),
        name => format!(" AND zookeeperName = {}", literal(name)),
    };
    // The znode itself may not exist, or have very many siblings. So its nearest ancestor is compared.
    let ancestors = change.path.rmatch_indices('/').map(|(end, _)| &change.path[..end]);
    for path in ancestors {
        let Some((parent, name)) = path.rsplit_once('/') else { break };
        let query = format!(
            "SELECT czxid, toUnixTimestamp(ctime) FROM system.zookeeper WHERE path = {} AND name = {}{auxiliary}",
            literal(if parent.is_empty() { "/" } else { parent }),
            literal(name)
        );
        let ours =
            ensemble.stat(path).await.map_err(|failure| failure.context("the ensemble cannot be read"))?;
        let ours = ours.map(|stat| format!("{}\t{}", stat.czxid, stat.ctime / 1000)).unwrap_or_default();
        let theirs = admin.server(node)?.ask(&query).await;
        if ours != theirs.map_err(|failure| failure.context(&format!("{node} cannot show its ensemble")))? {
            break;
        } else if !ours.is_empty() {
            return Ok(());
        }
    }
    let message = format!(
        "the ensemble that was reached is not the one that {node} uses. Check the hosts and the chroot, which \
         --zookeeper takes as host:port/chroot"
    );
    Err(Failure::new(Cause::Other, message))
}
