//! Cuts a JSONEachRow reply into rows, and finds an exception among them. The `clickhouse` crate finds one only if
//! it is plain text from a recent server, and arrives within one chunk.

use serde::de::{DeserializeOwned, IgnoredAny};

use super::credentials::Credentials;
use super::errors;
use crate::base::failure::{Cause, Failure};
use crate::base::{limits, raw_bytes};

/// The line before an exception's text. From 25.11, a line with a tag comes between them.
const EXCEPTION_MARKER: &str = "__exception__";

pub struct RowDecoder<'a> {
    credentials: &'a Credentials,
    pending: Vec<u8>,
}

impl<'a> RowDecoder<'a> {
    pub fn new(credentials: &'a Credentials) -> Self {
        Self { credentials, pending: Vec::new() }
    }

    pub fn push<T: DeserializeOwned>(
        &mut self,
        chunk: &[u8],
        mut visit: impl FnMut(T) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if self.pending.len() > limits::ROW_BYTES {
                return Err(Failure::limit("bytes in one row", limits::ROW_BYTES));
            }
            if self.pending.ends_with(b"\n") && !self.awaits_exception_text() {
                if let Some(row) = self.decode::<T>()? {
                    visit(row)?;
                }
                self.pending.clear();
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Failure> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.decode::<IgnoredAny>()?;
        Err(Failure::new(Cause::BadReply, "the reply ends in the middle of a row"))
    }

    fn awaits_exception_text(&self) -> bool {
        if !self.pending.starts_with(EXCEPTION_MARKER.as_bytes()) {
            return false;
        }
        let text = String::from_utf8_lossy(&self.pending);
        text.lines().count() < 3 && errors::exception_code(&text).is_none()
    }

    /// An exception in mid-stream comes after a 200, as text or as a row of its own.
    fn decode<T: DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        let line = raw_bytes::decode(&self.pending);
        let line = line.trim();
        if line.is_empty() {
            return Ok(None);
        }
        if !line.starts_with("{\"") || line.starts_with("{\"exception\":") {
            return Err(errors::failure(None, &self.credentials.hide_in(line)));
        }
        serde_json::from_str(line).map(Some).map_err(|error| {
            Failure::new(Cause::BadReply, self.credentials.hide_in(&format!("unexpected row: {error}")))
        })
    }
}
