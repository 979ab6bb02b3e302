//! `/metrics`. It is rendered once for each evaluation, one family at a time, straight into gzip.

mod absent_rows;
mod daemon;
mod ensembles;
mod exposition;
mod replicas;
mod schema;
mod sends;
mod servers;
mod stores;
#[cfg(test)]
mod tests;
mod verification;
mod writes;
mod zero_copy;

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub use self::daemon::DaemonFacts;
use self::exposition::Exposition;
use crate::cluster_report::ClusterReport;

const WAIT_FOR_ROOM: Duration = Duration::from_millis(500);

struct Plain {
    text: Vec<u8>,
    _room: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Plain {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

pub struct Rendered {
    gzipped: Bytes,
    /// Prometheus asks for gzip, so the much larger text is made only if someone asks for it.
    plain: OnceCell<Bytes>,
    /// Series that were left out for being past the limit.
    pub left_out: usize,
}

impl Rendered {
    pub fn new(clusters: &[ClusterReport<'_>], facts: &DaemonFacts) -> Self {
        let mut out = Exposition::new(clusters);
        write(&mut out, facts);
        daemon::write_process(&mut out);
        let (gzipped, left_out) = out.finish();
        Self { gzipped: gzipped.into(), plain: OnceCell::new(), left_out }
    }

    pub fn gzipped(&self) -> Bytes {
        self.gzipped.clone()
    }

    /// The text of an earlier evaluation may still be on its way out. This waits a moment for it to go, so that
    /// two are seldom held at once. `None` if decompressing panicked.
    pub async fn plain(&self) -> Option<Bytes> {
        static ROOM: Semaphore = Semaphore::const_new(1);
        let make = || async {
            let _room = timeout(WAIT_FOR_ROOM, ROOM.acquire()).await.ok().and_then(Result::ok);
            let gzipped = self.gzipped();
            spawn_blocking(move || Bytes::from_owner(Plain { text: gunzip(&gzipped), _room })).await
        };
        self.plain.get_or_try_init(make).await.ok().cloned()
    }
}

/// The daemon's own come first, so that they survive the limit on series.
fn write(out: &mut Exposition<'_>, facts: &DaemonFacts) {
    daemon::write(out, facts);
    servers::write(out);
    ensembles::write(out);
    sends::write(out);
    absent_rows::write(out);
    stores::write(out);
    zero_copy::write(out);
    writes::write(out);
    schema::write(out);
    verification::write(out);
    replicas::write(out);
}

fn gunzip(gzipped: &[u8]) -> Vec<u8> {
    // A gzip stream ends with its length.
    let length = gzipped.last_chunk().map_or(0, |length| u32::from_le_bytes(*length));
    let mut plain = Vec::with_capacity(length as usize);
    // It was compressed here, in memory.
    let _ = flate2::read::GzDecoder::new(gzipped).read_to_end(&mut plain);
    plain
}
