//! Ports that stay free while their server is stopped.
//!
//! They lie below the kernel's ephemeral range, so no outgoing connection takes one. They come from a
//! counter that all of a user's processes share, so one returns only after the whole range was used.

use std::env;
use std::io::{self, Read};
use std::net::TcpListener;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::files::{OrPanic, lock_file};

const RANGE: Range<u16> = 10_000..32_000;

pub fn free_port() -> u16 {
    next_free_port().or_panic("find a free port")
}

fn next_free_port() -> io::Result<u16> {
    let user = env::var("USER").unwrap_or_default();
    let mut counter = lock_file(&env::temp_dir().join(format!("replwatch-ports-{user}")));
    let mut text = String::new();
    counter.read_to_string(&mut text)?;
    let last = text.parse::<u16>().ok().filter(|port| RANGE.contains(port));
    let last = last.unwrap_or_else(|| fastrand::u16(RANGE));
    let port = (last + 1..RANGE.end)
        .chain(RANGE.start..last)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .ok_or_else(|| io::Error::other(format!("all of {RANGE:?} are taken")))?;
    counter.write_all_at(port.to_string().as_bytes(), 0)?;
    Ok(port)
}
