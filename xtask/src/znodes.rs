//! A blocking ZooKeeper client that may write, and that rides out lost connections and sessions.

use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::timeout;
pub use zookeeper_client::Stat;
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error};

use crate::files::OrPanic;
use crate::runtime::{RUNTIME, locked};
use crate::wait::wait_for_ok;

const PERSISTENT: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::anyone_all());
const EPHEMERAL: CreateOptions<'static> = CreateMode::Ephemeral.with_acls(Acls::anyone_all());
const SESSION: Duration = Duration::from_secs(60);
const BATCH: usize = 500;

pub struct Znodes {
    address: String,
    digest: Option<String>,
    client: Mutex<Option<Client>>,
}

impl Znodes {
    /// `address` is `host:port,host:port/chroot`. Connects on first use.
    pub fn new(address: &str, digest: Option<&str>) -> Self {
        Self { address: address.to_owned(), digest: digest.map(str::to_owned), client: Mutex::default() }
    }

    pub fn try_get(&self, path: &str) -> Option<String> {
        let (data, _) = self.read(path, async |zk| zk.get_data(path).await)?;
        Some(String::from_utf8_lossy(&data).into_owned())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        self.try_get(path).ok_or(Error::NoNode).or_panic(format_args!("read {path}"))
    }

    pub fn stat(&self, path: &str) -> Option<Stat> {
        self.read(path, async |zk| zk.check_stat(path).await).flatten()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.stat(path).is_some()
    }

    /// Sorted names; none if the znode is missing.
    pub fn children(&self, path: &str) -> Vec<String> {
        let mut names = self.read(path, async |zk| zk.list_children(path).await).unwrap_or_default();
        names.sort();
        names
    }

    /// The paths of everything below, parents before their children.
    pub fn descendants(&self, path: &str) -> Vec<String> {
        let mut paths = Vec::new();
        for name in self.children(path) {
            let child = format!("{}/{name}", path.trim_end_matches('/'));
            let below = self.descendants(&child);
            paths.push(child);
            paths.extend(below);
        }
        paths
    }

    #[track_caller]
    pub fn set(&self, path: &str, value: &str) {
        self.try_set(path, value, None).or_panic(format_args!("set {path}"));
    }

    pub fn try_set(&self, path: &str, value: &str, version: Option<i32>) -> Result<(), Error> {
        self.call(async |zk| zk.set_data(path, value.as_bytes(), version).await.map(drop))
    }

    /// Creates a znode and any parents that it lacks.
    #[track_caller]
    pub fn create(&self, path: &str, value: &str) {
        self.create_with_parents(path, value, &PERSISTENT);
    }

    /// Like `create`; the znode lasts until this client is dropped.
    #[track_caller]
    pub fn create_ephemeral(&self, path: &str, value: &str) {
        self.create_with_parents(path, value, &EPHEMERAL);
    }

    /// Creates one znode, whose parent must exist.
    pub fn try_create(&self, path: &str, value: &str) -> Result<(), Error> {
        self.call(async |zk| zk.create(path, value.as_bytes(), &PERSISTENT).await.map(drop))
    }

    /// Creates many empty znodes quickly, in transactions. List parents before their children.
    #[track_caller]
    pub fn create_many(&self, paths: &[String]) {
        for batch in paths.chunks(BATCH) {
            self.call(async |zk| {
                let mut writer = zk.new_multi_writer();
                for path in batch {
                    writer.add_create(path, b"", &PERSISTENT)?;
                }
                writer.commit().await.map_err(Error::from)
            })
            .or_panic(format_args!("create the znodes from {}", batch[0]));
        }
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.try_delete(path, None).or_panic(format_args!("delete {path}"));
    }

    pub fn try_delete(&self, path: &str, version: Option<i32>) -> Result<(), Error> {
        self.call(async |zk| zk.delete(path, version).await)
    }

    /// Deletes a znode and all below it, even while a server adds or removes some.
    #[track_caller]
    pub fn delete_recursively(&self, path: &str) {
        wait_for_ok(&format!("{path} to be deleted"), || {
            let mut paths = self.descendants(path);
            paths.reverse();
            paths.push(path.to_owned());
            // One session's requests are carried out in order.
            self.call(async |zk| {
                try_join_all(paths.iter().map(|path| {
                    let deletion = zk.delete(path, None);
                    async move {
                        deletion
                            .await
                            .or_else(|error| if error == Error::NoNode { Ok(()) } else { Err(error) })
                    }
                }))
                .await
            })
        });
    }

    #[track_caller]
    fn create_with_parents(&self, path: &str, value: &str, options: &CreateOptions<'_>) {
        self.call(async |zk| {
            if let Some((parent, _)) = path.rsplit_once('/').filter(|(parent, _)| !parent.is_empty()) {
                zk.mkdir(parent, &PERSISTENT).await?;
            }
            zk.create(path, value.as_bytes(), options).await
        })
        .or_panic(format_args!("create {path}"));
    }

    fn read<T>(&self, path: &str, request: impl AsyncFn(&Client) -> Result<T, Error>) -> Option<T> {
        match self.call(request) {
            Err(Error::NoNode) => None,
            result => Some(result.or_panic(format_args!("read {path}"))),
        }
    }

    /// Repeats the request until the ensemble answers it, with success or with a refusal.
    fn call<T>(&self, request: impl AsyncFn(&Client) -> Result<T, Error>) -> Result<T, Error> {
        wait_for_ok(&format!("ZooKeeper at {}", self.address), || {
            let client = self.connected()?;
            let answer = RUNTIME.block_on(async { timeout(SESSION, request(&client)).await });
            match answer.unwrap_or(Err(Error::Timeout)) {
                Err(error) if is_interruption(&error) || client.state().is_terminated() => Err(error),
                answer => Ok(answer),
            }
        })
    }

    /// An ensemble refuses a client that has seen later changes than it has.
    pub(crate) fn disconnect(&self) {
        locked(&self.client).take();
    }

    fn connected(&self) -> Result<Client, Error> {
        let mut slot = locked(&self.client);
        if let Some(client) = slot.as_ref().filter(|client| !client.state().is_terminated()) {
            return Ok(client.clone());
        }
        let mut connector = Client::connector().with_session_timeout(SESSION);
        if let Some(identity) = &self.digest {
            connector = connector.with_auth("digest", identity.as_bytes());
        }
        Ok(slot.insert(RUNTIME.block_on(connector.connect(&self.address))?).clone())
    }
}

/// `Custom` carries the errors of the socket.
fn is_interruption(error: &Error) -> bool {
    matches!(
        error,
        Error::ConnectionLoss
            | Error::SessionExpired
            | Error::SessionMoved
            | Error::Timeout
            | Error::Custom(_)
    )
}
