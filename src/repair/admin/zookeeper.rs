//! Changing znodes, and finding out afterwards whether a change was made.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Mutex;
use zookeeper_client::{Acls, Client, CreateMode, Error, SessionState, Stat};

use crate::base::failure::{Cause, Failure, within};
use crate::config;
use crate::plans::znode_change::{ZnodeChange, ZnodeOp};
use crate::repair::cluster::Written;
use crate::sources::keeper::plumbing;

/// The ensemble appends so many digits to a sequential znode's name.
const SEQUENCE_DIGITS: usize = 10;

pub struct Ensemble {
    config: config::Ensemble,
    timeout: Duration,
    session: Mutex<Option<Client>>,
}

impl Ensemble {
    pub fn new(config: config::Ensemble, timeout: Duration) -> Self {
        Self { config, timeout, session: Mutex::default() }
    }

    pub async fn stat(&self, path: &str) -> Result<Option<Stat>, Failure> {
        let path = plumbing::rooted(&self.config, path);
        self.with_client(async |client| client.check_stat(&path).await).await
    }

    /// For a create, when the parent's children last changed. Otherwise, when the znode was created.
    pub async fn zxid_before(&self, change: &ZnodeChange) -> Result<i64, Failure> {
        Ok(match change.op {
            ZnodeOp::Create { .. } => self.stat(parent(&change.path)).await?.map_or(0, |stat| stat.pzxid),
            _ => self.stat(&change.path).await?.map_or(0, |stat| stat.czxid),
        })
    }

    pub async fn change(&self, change: &ZnodeChange, zxid_before: i64) -> Result<Written, Failure> {
        let path = plumbing::rooted(&self.config, &change.path);
        self.with_client(async |client| {
            let is_create = matches!(change.op, ZnodeOp::Create { .. });
            // A znode that was made anew counts its versions from 0 again.
            if !is_create && client.check_stat(&path).await?.is_some_and(|stat| stat.czxid != zxid_before) {
                return Ok(Written::Refused("it was created anew"));
            }
            let result = match &change.op {
                ZnodeOp::Create { value, sequential } => create(client, &path, value, *sequential).await,
                ZnodeOp::Set { value, version } => {
                    client.set_data(&path, value.as_bytes(), Some(*version)).await.map(drop)
                }
                ZnodeOp::Delete { version } => client.delete(&path, Some(*version)).await,
            };
            match result {
                Ok(()) => Ok(Written::Done),
                Err(Error::BadVersion) => Ok(Written::Refused("it has another version")),
                Err(Error::NodeExists) => Ok(Written::Refused("it exists")),
                Err(Error::NotEmpty) => Ok(Written::Refused("it has children")),
                Err(Error::NoNode) if is_create => Ok(Written::Refused("its parent is gone")),
                Err(Error::NoNode) => Ok(Written::Refused("it is gone")),
                Err(error) => Err(error),
            }
        })
        .await
    }

    pub async fn was_changed(&self, change: &ZnodeChange, zxid_before: i64) -> Result<bool, Failure> {
        let path = plumbing::rooted(&self.config, &change.path);
        self.with_client(async |client| {
            // This member may lag behind the one that took the write.
            client.sync(parent(&path)).await?;
            if let ZnodeOp::Create { value, sequential: true } = &change.op {
                return has_entry(client, &path, value, zxid_before).await;
            }
            Ok(match (&change.op, read(client, &path).await?) {
                (ZnodeOp::Create { value, .. }, Some((found, _))) => found == value.as_bytes(),
                (ZnodeOp::Set { value, version }, Some((found, stat))) => {
                    stat.czxid == zxid_before && stat.version > *version && found == value.as_bytes()
                }
                (ZnodeOp::Delete { .. }, found) => found.is_none_or(|(_, stat)| stat.czxid != zxid_before),
                (_, None) => false,
            })
        })
        .await
    }

    /// After any failure the session is dropped: it may be expired, or hold requests that hang.
    async fn with_client<T>(
        &self,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let attempt = async {
            let client = self.client().await.map_err(|error| failure(&error))?;
            work(&client).await.map_err(|error| failure(&error))
        };
        // The client panics on some short replies.
        let result = AssertUnwindSafe(within(self.timeout * 2, attempt)).catch_unwind().await;
        let result = result.unwrap_or_else(|_| Err(Failure::new(Cause::BadReply, "a malformed reply")));
        if result.is_err() {
            *self.session.lock().await = None;
        }
        result
    }

    async fn client(&self) -> Result<Client, Error> {
        let mut session = self.session.lock().await;
        match session.as_ref().filter(|client| client.state() == SessionState::SyncConnected) {
            Some(client) => Ok(client.clone()),
            None => Ok(session.insert(plumbing::connect(&self.config, self.timeout).await?).clone()),
        }
    }
}

fn failure(error: &Error) -> Failure {
    match error {
        Error::NoAuth | Error::AuthFailed | Error::InvalidAcl => Failure::new(
            Cause::AuthFailed,
            format!("ZooKeeper: {error}; set REPLWATCH_ADMIN_ZOOKEEPER_DIGEST to ClickHouse's <identity>"),
        ),
        _ => plumbing::failure(error),
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty()).unwrap_or("/")
}

fn without_sequence(path: &str) -> &str {
    path.get(..path.len().saturating_sub(SEQUENCE_DIGITS)).unwrap_or(path)
}

async fn read(client: &Client, path: &str) -> Result<Option<(Vec<u8>, Stat)>, Error> {
    match client.get_data(path).await {
        Err(Error::NoNode) => Ok(None),
        found => found.map(Some),
    }
}

/// With its parent's ACL, so that ClickHouse can use it, and nobody else can who could not before.
async fn create(client: &Client, path: &str, value: &str, sequential: bool) -> Result<(), Error> {
    let (inherited, _) = client.get_acl(parent(path)).await?;
    let acls = match inherited.as_slice() {
        // Keeper stores no ACL for a znode that is open to all.
        [] => Acls::anyone_all(),
        // ZooKeeper masks the digests for a client that may not administer the znode.
        all if all.iter().any(|acl| acl.scheme() == "digest" && acl.id().ends_with(":x")) => {
            return Err(Error::NoAuth);
        }
        all => Acls::new(all),
    };
    let (path, mode) = match sequential {
        true => (without_sequence(path), CreateMode::PersistentSequential),
        false => (path, CreateMode::Persistent),
    };
    client.create(path, value.as_bytes(), &mode.with_acls(acls)).await.map(drop)
}

/// Whether a sibling of `path` with this value was created after `zxid_before`.
async fn has_entry(client: &Client, path: &str, value: &str, zxid_before: i64) -> Result<bool, Error> {
    let names = match client.list_children(parent(path)).await {
        Err(Error::NoNode) => return Ok(false),
        names => names?,
    };
    let mut entries: Vec<_> = names.iter().map(|name| format!("{}/{name}", parent(path))).collect();
    entries.retain(|entry| without_sequence(entry) == without_sequence(path));
    entries.sort_unstable();
    for newest in entries.rchunks(100) {
        let found = futures::future::try_join_all(newest.iter().map(|entry| read(client, entry))).await?;
        let (later, earlier): (Vec<_>, Vec<_>) =
            found.into_iter().flatten().partition(|(_, stat)| stat.czxid > zxid_before);
        if later.iter().any(|(found, _)| found == value.as_bytes()) {
            return Ok(true);
        } else if !earlier.is_empty() {
            break;
        }
    }
    Ok(false)
}
