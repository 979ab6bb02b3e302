//! `/metrics`. It is rendered once for each evaluation, one family at a time, straight into gzip.

mod daemon;
mod exposition;
mod replicas;
mod servers;
mod stores;
#[cfg(test)]
mod tests;
mod zero_copy;

use std::io::Read;
use std::sync::OnceLock;

use bytes::Bytes;

pub use self::daemon::DaemonFacts;
use self::exposition::Exposition;
use crate::outputs::state::Shown;

pub struct Rendered {
    gzipped: Bytes,
    /// Prometheus asks for gzip, so the much larger text is made only if someone asks for it.
    plain: OnceLock<Bytes>,
    /// Series that were left out for being past the limit.
    pub left_out: usize,
}

impl Rendered {
    pub fn new(clusters: &[Shown<'_>], facts: &DaemonFacts) -> Self {
        let mut out = Exposition::new(clusters);
        write(&mut out, facts);
        daemon::write_process(&mut out);
        let (gzipped, left_out) = out.finish();
        Self { gzipped: gzipped.into(), plain: OnceLock::new(), left_out }
    }

    pub fn gzipped(&self) -> Bytes {
        self.gzipped.clone()
    }

    pub fn plain(&self) -> Bytes {
        self.plain.get_or_init(|| gunzip(&self.gzipped).into()).clone()
    }
}

/// The daemon's own come first, so that they survive the limit on series.
fn write(out: &mut Exposition<'_>, facts: &DaemonFacts) {
    daemon::write(out, facts);
    servers::write(out);
    stores::write(out);
    zero_copy::write(out);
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
