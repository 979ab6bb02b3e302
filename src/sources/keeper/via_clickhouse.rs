//! Reading znodes through `system.zookeeper`, which needs no configuration.
//!
//! The table only lists directories, and reads every child whatever the filter. So a get lists its parent,
//! and the true cost is booked once the rows are in.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde::Deserialize;

use super::{Meter, Znode};
use crate::base::failure::{Cause, Failure};
use crate::base::text::{literal, literals};
use crate::sources::clickhouse::ClickHouse;

/// A server that has a session with the ensemble.
pub struct Gateway {
    pub name: String,
    pub client: ClickHouse,
    /// Old servers take one `path =` at a time.
    pub takes_path_lists: bool,
}

pub struct ViaClickHouse {
    gateways: Vec<Gateway>,
    /// Set for an auxiliary ensemble.
    zookeeper_name: Option<String>,
    in_use: AtomicUsize,
}

#[derive(Deserialize)]
struct Child {
    path: String,
    name: String,
}

#[derive(Deserialize)]
struct ChildWithData {
    path: String,
    name: String,
    #[serde(flatten)]
    znode: Znode,
}

impl ViaClickHouse {
    pub fn new(gateways: Vec<Gateway>, zookeeper_name: Option<String>) -> Self {
        Self { gateways, zookeeper_name, in_use: AtomicUsize::new(0) }
    }

    pub async fn list(&self, paths: &[String], meter: &Meter) -> Result<Vec<Vec<String>>, Failure> {
        let mut lists: HashMap<String, Vec<String>> = HashMap::new();
        let distinct: BTreeSet<&str> = paths.iter().map(String::as_str).collect();
        let keep = |child: Child| lists.entry(child.path).or_default().push(child.name);
        self.read("path, name", distinct, 4, meter, keep).await?;
        Ok(paths.iter().map(|path| lists.get(path).cloned().unwrap_or_default()).collect())
    }

    pub async fn get(&self, paths: &[String], meter: &Meter) -> Result<Vec<Option<Znode>>, Failure> {
        let wanted: Vec<(&str, &str)> = paths.iter().map(|path| parent_and_name(path)).collect();
        let mut found: HashMap<(String, String), Option<Znode>> =
            wanted.iter().map(|(parent, name)| ((parent.to_string(), name.to_string()), None)).collect();
        // A table's schema is large, and comes as a sibling of what is wanted.
        let columns = "path, name, if(name IN ('columns', 'metadata'), '', zookeeper.value) AS value, \
            version, czxid, \
            toUnixTimestamp(ctime) * 1000 + 999 AS created_unix_millis, \
            toUnixTimestamp(mtime) * 1000 AS modified_unix_millis, \
            ephemeralOwner != 0 AS ephemeral, numChildren AS children";
        let keep = |child: ChildWithData| {
            if let Some(slot) = found.get_mut(&(child.path, child.name)) {
                *slot = Some(child.znode);
            }
        };
        let parents: BTreeSet<&str> = wanted.iter().map(|(parent, _)| *parent).collect();
        self.read(columns, parents, 20, meter, keep).await?;
        let take =
            |(parent, name): &(&str, &str)| found.get(&(parent.to_string(), name.to_string()))?.clone();
        Ok(wanted.iter().map(take).collect())
    }

    /// Queries are sized to cost about half a second of the budget, at `reads_per_path` each.
    async fn read<T: serde::de::DeserializeOwned>(
        &self,
        columns: &str,
        paths: BTreeSet<&str>,
        reads_per_path: usize,
        meter: &Meter,
        mut keep: impl FnMut(T),
    ) -> Result<(), Failure> {
        let paths: Vec<&str> = paths.into_iter().collect();
        let chunk = (meter.per_second() as usize / 2 / reads_per_path).clamp(1, 500);
        let mut rest = paths.as_slice();
        while !rest.is_empty() {
            let index = self.in_use.load(Relaxed);
            let Some(gateway) = self.gateways.get(index) else {
                let message = match self.zookeeper_name {
                    None => "no server that answers has a ZooKeeper session",
                    Some(_) => {
                        "no server can show this ensemble's znodes; older ones need zookeeper.auxiliary"
                    }
                };
                return Err(Failure::new(Cause::NoSession, message));
            };
            let (now, later) =
                rest.split_at(if gateway.takes_path_lists { chunk.min(rest.len()) } else { 1 });
            meter.take(now.len() as u64).await;
            match gateway.client.rows::<T>(&self.query(columns, now)).await {
                Ok(rows) => {
                    meter.owe(rows.len() as u64);
                    rows.into_iter().for_each(&mut keep);
                }
                // Old servers throw for a missing path, where newer ones give no rows.
                Err(failure) if now.len() == 1 && failure.message.contains("No node") => {}
                // A timeout is not retried elsewhere: the ensemble may be what is struggling.
                Err(failure) if failure.cause == Cause::Unreachable && index + 1 < self.gateways.len() => {
                    self.in_use.store(index + 1, Relaxed);
                    continue;
                }
                Err(failure) => return Err(failure.context(&format!("system.zookeeper on {}", gateway.name))),
            }
            rest = later;
        }
        Ok(())
    }

    fn query(&self, columns: &str, paths: &[&str]) -> String {
        let mut filter = match paths {
            [path] => format!("path = {}", literal(path)),
            paths => format!("path IN ({})", literals(paths)),
        };
        if let Some(name) = &self.zookeeper_name {
            filter += &format!(" AND zookeeperName = {}", literal(name));
        }
        format!("SELECT {columns} FROM system.zookeeper WHERE {filter}")
    }
}

fn parent_and_name(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        split => split.unwrap_or(("/", path)),
    }
}
