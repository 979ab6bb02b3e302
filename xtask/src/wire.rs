//! Just enough of a server for the proxy, which must control every byte.

use std::io;
use std::net::TcpListener;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, JoinSet};

use crate::files::OrPanic;
use crate::runtime::RUNTIME;
use crate::wait::wait_for_ok;

pub(crate) fn listen(port: u16) -> TcpListener {
    // A child that is being spawned holds a copy of a closed listener for a moment.
    let listener = wait_for_ok(&format!("port {port} to be free"), || TcpListener::bind(("127.0.0.1", port)));
    listener.set_nonblocking(true).or_panic("set up a listener");
    listener
}

/// Accepts connections until it is dropped, which closes them all.
pub(crate) struct Acceptor(JoinHandle<()>);

impl Acceptor {
    pub(crate) fn start<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        Self(RUNTIME.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).or_panic("set up a listener");
            let mut connections = JoinSet::new();
            loop {
                if let Ok((client, _)) = listener.accept().await {
                    connections.spawn(serve(client));
                }
                while connections.try_join_next().is_some() {}
            }
        }))
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.0.abort();
        let _ = RUNTIME.block_on(&mut self.0);
    }
}

/// Reads one whole HTTP request, or the first packet of any other protocol.
pub(crate) async fn read_request(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut request = Vec::with_capacity(4096);
    while client.read_buf(&mut request).await? > 0 && is_http(&request) && !is_complete(&request) {}
    Ok(request)
}

pub(crate) fn is_http(request: &[u8]) -> bool {
    request.first().is_some_and(u8::is_ascii_uppercase)
}

fn is_complete(request: &[u8]) -> bool {
    let Some((head, body)) = split_message(request) else { return false };
    let head = head.to_lowercase();
    if head.contains("transfer-encoding: chunked") {
        return body.ends_with(b"0\r\n\r\n");
    }
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse::<usize>().ok());
    body.len() >= length.unwrap_or(0)
}

/// An HTTP message's head and body.
pub(crate) fn split_message(message: &[u8]) -> Option<(String, &[u8])> {
    let end = message.windows(4).position(|window| window == b"\r\n\r\n")?;
    Some((String::from_utf8_lossy(&message[..end]).into_owned(), &message[end + 4..]))
}

pub(crate) fn response(status: u16, headers: &[(String, String)], body: &[u8]) -> Vec<u8> {
    let mut head =
        format!("HTTP/1.1 {status} Lab\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    head.extend(headers.iter().flat_map(|(name, value)| [name.as_str(), ": ", value.as_str(), "\r\n"]));
    [head.as_bytes(), b"\r\n", body].concat()
}
