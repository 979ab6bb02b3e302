//! `srvr` and `mntr`. No other word can be sent: Keeper's default whitelist has some that change state.

use std::sync::Arc;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::base::failure::{Cause, Failure};
use crate::config::Tls;

const REPLY_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Word {
    Srvr,
    Mntr,
}

/// The reply is empty if the member closes the connection without one, as Keeper does for a forbidden word.
pub async fn ask(member: &str, tls: Option<&Tls>, word: Word) -> Result<String, Failure> {
    let stream = TcpStream::connect(member).await.map_err(|e| Failure::from_error(Cause::Unreachable, &e))?;
    let Some(tls) = tls else { return exchange(stream, word).await };
    let config = tls.client_config().map_err(|error| Failure::new(Cause::Tls, format!("{error:#}")))?;
    let host = member.rsplit_once(':').map_or(member, |(host, _)| host).trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(|e| Failure::from_error(Cause::Tls, &e))?;
    let stream = tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    exchange(stream.map_err(|error| Failure::from_error(Cause::Tls, &error))?, word).await
}

async fn exchange(mut stream: impl AsyncRead + AsyncWrite + Unpin, word: Word) -> Result<String, Failure> {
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
