//! The daemon's own port, against requests that are too large, too slow or too many.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use xtask::{Daemon, Fault, PATIENCE, wait_for_ok};

use crate::commands::{broken_port, watching};

/// A little over the limit.
const CROWD: usize = 270;

#[test]
fn the_daemons_port_refuses_what_is_too_large_too_slow_or_too_many() {
    let server = broken_port(Fault::Refuse);
    let operator = watching(&server.url());
    let daemon = operator.start_daemon();

    for (headers, status) in [
        (String::new(), "200"),
        (format!("Cookie: {}\r\n", "x".repeat(40_000)), "431"),
        ("Content-Length: 1000000000\r\n".to_owned(), "413"),
        // No route waits for a body.
        ("Transfer-Encoding: chunked\r\n".to_owned(), "200"),
    ] {
        assert_eq!(status_of(&daemon, &headers), status, "with the headers {headers:.40}");
    }

    let crowd = wait_for_ok("a connection too many to be refused", || {
        let crowd: Vec<TcpStream> = (0..CROWD).map(|_| send(&daemon, "GET /metrics HT")).collect();
        let status = status_of(&daemon, "");
        if status == "503" { Ok(crowd) } else { Err(format!("its status was `{status}`")) }
    });
    for mut stalled in crowd {
        let end = stalled.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "half a request stays open: {end:?}");
    }
    daemon.wait_ready();
    daemon.wait_values("replwatch_build_info", &[], &[1.0]);
}

fn send(daemon: &Daemon, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(daemon.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // A refusal may come before all is written.
    let _ = stream.write_all(text.as_bytes());
    stream
}

/// Empty if the connection was closed without a reply.
fn status_of(daemon: &Daemon, headers: &str) -> String {
    let stream = send(daemon, &format!("GET /metrics HTTP/1.1\r\nHost: lab\r\n{headers}\r\n"));
    let line = BufReader::new(stream).lines().next().and_then(Result::ok).unwrap_or_default();
    line.split(' ').nth(1).unwrap_or_default().to_owned()
}
