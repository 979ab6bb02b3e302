//! `srvr` and `mntr`, and a handshake for a member that answers neither. No other word can be sent: Keeper's
//! default whitelist has some that change state.

use std::sync::Arc;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::base::failure::{Cause, Failure};
use crate::config::Tls;

const REPLY_BYTES: usize = 1 << 20;

/// The length, protocol version, last zxid (two), timeout, session id (two), and a password of 16 zero bytes.
const CONNECT: [i32; 12] = [44, 0, 0, 0, 10_000, 0, 0, 16, 0, 0, 0, 0];
/// The length, request number and opcode.
const CLOSE: [i32; 3] = [8, 1, -11];
/// The protocol version with which Keeper refuses a session while it has no quorum.
const NOT_READY: i32 = 42;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Word {
    Srvr,
    Mntr,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// The reply is empty if the connection closes without one. Keeper does that for a forbidden word, and so does a
/// TCP proxy whose member is dead.
pub async fn ask(member: &str, tls: Option<&Tls>, word: Word) -> Result<String, Failure> {
    let mut stream = connect(member, tls).await?;
    let sent = stream.write_all(<&str>::from(word).as_bytes()).await;
    sent.map_err(|error| Failure::from_error(Cause::Unreachable, &error))?;
    let mut reply = Vec::new();
    // Members often end with a reset or without a TLS goodbye; what arrived before it counts.
    let _ = stream.take(REPLY_BYTES as u64 + 1).read_to_end(&mut reply).await;
    if reply.len() > REPLY_BYTES {
        return Err(Failure::limit("bytes in one reply", REPLY_BYTES));
    }
    Ok(String::from_utf8_lossy(&reply).into_owned())
}

/// Opens a session and closes it at once. False if the member is there, but not ready.
pub async fn grants_a_session(member: &str, tls: Option<&Tls>) -> Result<bool, Failure> {
    let closed = |_: std::io::Error| {
        let message = "it accepts connections and closes them unanswered, as a proxy does for a dead member";
        Failure::new(Cause::Unreachable, message)
    };
    let (open, close) = (CONNECT.map(i32::to_be_bytes).concat(), CLOSE.map(i32::to_be_bytes).concat());
    let mut stream = connect(member, tls).await?;
    stream.write_all(&open).await.map_err(closed)?;
    // ZooKeeper may add a flag that Keeper leaves out.
    if !matches!(stream.read_i32().await.map_err(closed)?, 36 | 37) {
        return Err(Failure::new(Cause::BadReply, "not a ZooKeeper reply"));
    }
    if stream.read_i32().await.map_err(closed)? == NOT_READY {
        return Ok(false);
    }
    // If this fails, the session expires by itself.
    if stream.write_all(&close).await.is_ok() {
        let _ = stream.take(REPLY_BYTES as u64).read_to_end(&mut Vec::new()).await;
    }
    Ok(true)
}

async fn connect(member: &str, tls: Option<&Tls>) -> Result<Box<dyn Stream>, Failure> {
    let stream = TcpStream::connect(member).await.map_err(|e| Failure::from_error(Cause::Unreachable, &e))?;
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let config = tls.client_config().map_err(|error| Failure::new(Cause::Tls, format!("{error:#}")))?;
    let host = member.rsplit_once(':').map_or(member, |(host, _)| host).trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(|e| Failure::from_error(Cause::Tls, &e))?;
    let stream = tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    let stream = stream.map_err(|error| Failure::from_error(Cause::Tls, &error))?;
    Ok(Box::new(stream))
}
