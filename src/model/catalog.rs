//! What plans for whole servers and databases read, beyond the snapshot: how everything is defined.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::definitions::Name;
use super::evidence::Part;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalogs {
    /// By server, for those that were read.
    pub servers: BTreeMap<String, Catalog>,
    /// Of each Replicated database whose znodes could be read, by ensemble and path.
    #[serde(with = "super::pairs")]
    pub znodes: BTreeMap<(String, String), DatabaseZnodes>,
    /// Of each shard that a server is to join, by ensemble and path.
    #[serde(with = "super::pairs")]
    pub shards: BTreeMap<(String, String), ShardRecord>,
    pub gaps: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ShardRecord {
    /// By replica.
    pub registered: BTreeMap<String, Enrolment>,
    /// The active parts of each replica whose server was read.
    pub held: BTreeMap<String, Vec<Part>>,
}

/// A registered replica.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Enrolment {
    pub is_active: bool,
    pub is_lost: bool,
    /// The parts that its znodes list, with no rows. Read only if it is not active.
    pub listed: Vec<Part>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// All but the server's own, such as `system`.
    pub databases: BTreeMap<String, Database>,
    /// Those of databases that ask no other system.
    #[serde(with = "super::pairs")]
    pub objects: BTreeMap<Name, Object>,
    /// `None` if the server cannot list its detached tables.
    pub detached: Option<BTreeSet<Name>>,
    /// It has `SYSTEM RESTORE DATABASE REPLICA`. Asked only of a server with a Replicated database.
    pub can_restore_databases: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Database {
    pub engine: String,
    pub uuid: Option<String>,
    /// Empty unless it is Atomic or Replicated. Others may hold a password.
    pub engine_full: String,
    /// Set if it is Replicated, and its macros are known.
    pub replica: Option<DatabaseReplicaName>,
}

/// With macros expanded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DatabaseReplicaName {
    pub ensemble: String,
    pub path: String,
    pub shard: String,
    pub replica: String,
}

/// A table, view or dictionary.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Object {
    pub engine: String,
    pub uuid: Option<String>,
    /// Its `CREATE`, with no UUID. `None` if it is not shown, or may hold a secret.
    pub statement: Option<String>,
    /// The objects that its definition names, or that it cannot be loaded without.
    pub refers_to: BTreeSet<Name>,
    /// Where a materialized view, a Distributed table or a Buffer puts its rows.
    pub writes_to: Option<Name>,
    /// The materialized views that take its inserts.
    pub feeds: BTreeSet<Name>,
    /// It is a materialized view that runs on a timer.
    pub refreshes: bool,
    /// Of its `CREATE`, shown or not.
    pub digest: u64,
    /// When it was created or last altered, by its server's clock.
    pub changed_unix: u32,
    /// What `fingerprint_sql` gives.
    pub fingerprint: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DatabaseZnodes {
    /// Whether each registered replica is active, by `shard|replica`.
    pub replicas: BTreeMap<String, bool>,
    /// Read only if no replica is registered.
    pub has_definitions: bool,
}

/// Over `system.tables`. It changes when an object is made anew, or one that does not replicate is altered.
pub fn fingerprint_sql(uuid_column: &str) -> String {
    format!(
        "sipHash64(concat(toString({uuid_column}), if(engine LIKE 'Replicated%', '', \
         toString(toUnixTimestamp(metadata_modification_time)))))"
    )
}

impl Catalogs {
    pub fn znodes_of(&self, replica: &DatabaseReplicaName) -> Option<&DatabaseZnodes> {
        self.znodes.get(&(replica.ensemble.clone(), replica.path.clone()))
    }
}

impl Catalog {
    pub fn objects_in<'a>(&'a self, database: &'a str) -> impl Iterator<Item = (&'a Name, &'a Object)> {
        let from_first = self.objects.range((database.to_owned(), String::new())..);
        from_first.take_while(move |(name, _)| name.0 == database)
    }
}

impl DatabaseReplicaName {
    /// As its znode is called.
    pub fn full(&self) -> String {
        format!("{}|{}", self.shard, self.replica)
    }
}

impl Object {
    pub fn is_replicated(&self) -> bool {
        self.engine.starts_with("Replicated")
    }

    pub fn is_materialized_view(&self) -> bool {
        self.engine == "MaterializedView"
    }

    /// Its rows are on its own server alone.
    pub fn keeps_own_rows(&self) -> bool {
        let others = ["Memory", "Log", "TinyLog", "StripeLog", "Set", "Join", "EmbeddedRocksDB"];
        (self.engine.ends_with("MergeTree") && !self.is_replicated())
            || others.contains(&self.engine.as_str())
    }

    /// It takes rows from outside as soon as a view reads from it.
    pub fn is_stream(&self) -> bool {
        matches!(self.engine.as_str(), "Kafka" | "RabbitMQ" | "NATS" | "FileLog" | "S3Queue" | "AzureQueue")
    }
}
