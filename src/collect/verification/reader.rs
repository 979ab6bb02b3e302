//! Asks the servers of many shards at once, and remembers which shards could not be read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use futures::future::join_all;
use serde::de::DeserializeOwned;

use super::queries::among;
use super::shard::Shard;
use crate::base::failure::Failure;
use crate::base::mutex::lock;
use crate::collect::collector::OfTable;
use crate::collect::watch::Connection;
use crate::model::server::Schema;
use crate::sources::keeper::Znodes;

/// A shard's index, and that of one of its members.
pub type Place = (usize, usize);

type Places<'a> = HashMap<(&'a str, &'a str), Place>;

/// Why a shard's comparison was given up. Nothing that was read of it counts.
pub enum Halt {
    Failed(Failure),
    /// This member stopped being a working replica of the table.
    Left(usize),
}

pub struct Reader<'a> {
    pub shards: &'a [Shard],
    pub znodes: Znodes,
    pub halted: BTreeMap<usize, Halt>,
    /// What has failed once is not waited for again in this poll.
    pub ensemble_failure: Option<Failure>,
    server_failures: BTreeMap<usize, Failure>,
    servers: Vec<Connection>,
}

impl<'a> Reader<'a> {
    pub fn new(shards: &'a [Shard], servers: Vec<Connection>, znodes: Znodes) -> Self {
        let (halted, server_failures) = (BTreeMap::new(), BTreeMap::new());
        Self { shards, znodes, halted, ensemble_failure: None, server_failures, servers }
    }

    pub fn halt(&mut self, shard: usize, why: Halt) {
        self.halted.entry(shard).or_insert(why);
    }

    /// Streams the rows about each member of the `wanted` shards.
    pub async fn scan<T: DeserializeOwned>(
        &mut self,
        wanted: &[usize],
        sql: impl Fn(&Schema, &str) -> String,
        visit: impl FnMut(Place, T) -> Result<(), Failure>,
    ) {
        self.halt_on_failed_servers(wanted);
        let (by_server, visit) = (self.places(wanted), Mutex::new(visit));
        let mut scans = Vec::new();
        for (&index, places) in &by_server {
            let server = &self.servers[index];
            let query = sql(&server.info.schema, &among(places.keys().copied()));
            scans.push(scan_server(server, query, places, &visit));
        }
        let results = join_all(scans).await;
        for (&index, result) in by_server.keys().zip(results) {
            if let Err(failure) = result {
                self.server_failures.insert(index, failure.context(&self.servers[index].name));
            }
        }
        self.halt_on_failed_servers(wanted);
    }

    fn places(&self, wanted: &[usize]) -> BTreeMap<usize, Places<'a>> {
        let shards = self.shards;
        let mut by_server: BTreeMap<usize, Places<'a>> = BTreeMap::new();
        for &shard in wanted.iter().filter(|&shard| !self.halted.contains_key(shard)) {
            for (index, member) in shards[shard].members.iter().enumerate() {
                let name = (&*member.database, &*member.table);
                by_server.entry(member.server).or_default().insert(name, (shard, index));
            }
        }
        by_server
    }

    fn halt_on_failed_servers(&mut self, wanted: &[usize]) {
        for &shard in wanted {
            let members = &self.shards[shard].members;
            let failure = members.iter().find_map(|member| self.server_failures.get(&member.server)).cloned();
            if let Some(failure) = failure {
                self.halt(shard, Halt::Failed(failure));
            }
        }
    }
}

async fn scan_server<T: DeserializeOwned, V: FnMut(Place, T) -> Result<(), Failure>>(
    server: &Connection,
    sql: String,
    places: &Places<'_>,
    visit: &Mutex<V>,
) -> Result<(), Failure> {
    let visit_row = |row: OfTable<T>| {
        let place = places.get(&(row.database.as_str(), row.table.as_str())).copied();
        let Some(place) = place else { return Ok(()) };
        let mut visit = lock(visit);
        (*visit)(place, row.value)
    };
    server.client.scan(&sql, visit_row).await
}
