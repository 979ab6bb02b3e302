//! The thread that does all the work on the disk, so that the watching never waits for it.
//!
//! It is handed the whole record each time, and only the latest counts. So nothing queues up behind a slow disk, and
//! the first write that succeeds makes up for all that failed.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::fact::Facts;
use super::log::Log;
use super::store::{self, Contents, Rows, Store};
use super::trouble::Trouble;
use crate::base::mutex::lock;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
const HUNG_AFTER: Duration = Duration::from_secs(15);

/// What the file is to hold.
#[derive(Clone)]
pub struct Image {
    pub log: Log,
    pub facts: Arc<Facts>,
    pub unix_millis: i64,
}

#[derive(Default)]
struct Desk {
    /// What the file held. Nothing is written until the recorder has taken it in, or that would replace it.
    found: Option<Contents>,
    /// It was made after `found` was taken.
    image: Option<Image>,
    /// Whether the file is as the latest image.
    is_written: bool,
    /// `found` was taken, and no image has come since.
    wants_image: bool,
    trouble: Option<Trouble>,
    busy_since: Option<Instant>,
    is_closed: bool,
}

struct Shared {
    folder: PathBuf,
    desk: Mutex<Desk>,
    changed: Condvar,
}

impl Shared {
    fn update(&self, change: impl FnOnce(&mut Desk)) {
        change(&mut lock(&self.desk));
        self.changed.notify_all();
    }

    fn wait(&self, at_most: Duration, until: impl Fn(&Desk) -> bool) -> MutexGuard<'_, Desk> {
        let waited = self.changed.wait_timeout_while(lock(&self.desk), at_most, |desk| !until(desk));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Dropping it ends the thread.
pub struct Writer(Arc<Shared>);

impl Writer {
    pub fn start(folder: PathBuf) -> Self {
        let shared = Arc::new(Shared { folder, desk: Mutex::default(), changed: Condvar::new() });
        let work = Work { shared: shared.clone(), claim: None, store: None, rows: None };
        if let Err(error) = std::thread::Builder::new().name("record".to_owned()).spawn(|| work.run()) {
            shared.update(|desk| desk.trouble = Some(error.into()));
        }
        Self(shared)
    }

    pub fn wait_until_read(&self, at_most: Duration) {
        drop(self.0.wait(at_most, |desk| desk.found.is_some() || desk.trouble.is_some()));
    }

    pub fn wait_until_written(&self, at_most: Duration) {
        drop(self.0.wait(at_most, |desk| desk.is_written || desk.trouble.is_some()));
    }

    /// Every image from then on must build on it.
    pub fn take_found(&self) -> Option<Contents> {
        let mut desk = lock(&self.0.desk);
        desk.wants_image |= desk.found.is_some();
        desk.found.take()
    }

    pub fn submit(&self, image: Image, has_changed: bool) {
        self.0.update(|desk| {
            if desk.found.is_none() && (std::mem::take(&mut desk.wants_image) || has_changed) {
                (desk.image, desk.is_written) = (Some(image), false);
            }
        });
    }

    pub fn trouble(&self) -> Option<String> {
        let desk = lock(&self.0.desk);
        let hung = desk.busy_since.filter(|since| since.elapsed() > HUNG_AFTER).map(|_| Trouble::Hung);
        hung.or_else(|| desk.trouble.clone()).map(|trouble| trouble.explained(&self.0.folder, store::FILE))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.update(|desk| desk.is_closed = true);
    }
}

struct Work {
    shared: Arc<Shared>,
    claim: Option<File>,
    store: Option<Store>,
    rows: Option<Rows>,
}

impl Work {
    fn run(mut self) {
        let (shared, mut retry) = (self.shared.clone(), FIRST_RETRY);
        while !lock(&shared.desk).is_closed {
            shared.update(|desk| desk.busy_since = Some(Instant::now()));
            let result = self.catch_up();
            shared.update(|desk| desk.busy_since = None);
            match result {
                Ok(()) => {
                    retry = FIRST_RETRY;
                    drop(shared.wait(Duration::from_hours(1), |desk| desk.is_closed || desk.image.is_some()));
                }
                Err(trouble) => {
                    shared.update(|desk| desk.trouble = Some(trouble));
                    drop(shared.wait(retry, |desk| desk.is_closed));
                    retry = (retry * 2).min(LONGEST_RETRY);
                }
            }
        }
        // The last image may have come during a slow write. Nobody is left to hear of a failure.
        if self.store.is_some() {
            let _ = self.catch_up();
        }
    }

    /// After a failure the file is opened anew, since it may have been moved away or replaced.
    fn catch_up(&mut self) -> Result<(), Trouble> {
        let mut store = match self.store.take() {
            Some(store) => store,
            None => self.open()?,
        };
        let image = lock(&self.shared.desk).image.take();
        if let Some((image, rows)) = image.zip(self.rows.as_mut()) {
            if let Err(trouble) = store.write(rows, &image.log, &image.facts, image.unix_millis) {
                lock(&self.shared.desk).image.get_or_insert(image);
                return Err(trouble);
            }
            self.shared.update(|desk| (desk.is_written, desk.trouble) = (desk.image.is_none(), None));
        }
        self.store = Some(store);
        Ok(())
    }

    fn open(&mut self) -> Result<Store, Trouble> {
        let folder = &self.shared.folder;
        if self.claim.as_ref().is_none_or(|claim| !store::is_in_place(claim, folder)) {
            self.claim = Some(store::claim(folder)?);
        }
        let store = Store::open(folder)?;
        let last_write = store.last_write()?;
        if self.rows.as_ref().is_none_or(|rows| rows.last_write != last_write) {
            let (contents, rows) = store.read()?;
            self.rows = Some(rows);
            self.shared.update(|desk| (desk.found, desk.image) = (Some(contents), None));
        }
        Ok(store)
    }
}
