//! A time limit for each phase of a connection. hyper has one timer for idling and reading a request together,
//! and none for a visitor who does not read.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch::Sender;

use super::limits;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Head,
    Handling,
    Sending,
    Idle,
}

impl Phase {
    fn limit(self) -> Duration {
        match self {
            Self::Head => limits::HEAD_TIME,
            // A backstop: the guard answers with a 503 first.
            Self::Handling => limits::HANDLING_TIME * 2,
            Self::Sending => limits::SENDING_TIME,
            Self::Idle => limits::IDLE_TIME,
        }
    }
}

#[derive(Clone, Default)]
pub struct Pace(Sender<Phase>);

impl Pace {
    pub fn enter(&self, phase: Phase) {
        self.0.send_replace(phase);
    }

    fn advance(&self, from: Phase, to: Phase) {
        if *self.0.borrow() == from {
            self.enter(to);
        }
    }

    /// Ends when a phase has outlasted its limit. Bytes that trickle do not extend one.
    pub async fn overdue(&self) -> Phase {
        let mut phases = self.0.subscribe();
        loop {
            let phase = *phases.borrow_and_update();
            if tokio::time::timeout(phase.limit(), phases.changed()).await.is_err() {
                return phase;
            }
        }
    }

    pub fn observe<S>(&self, stream: S) -> Observed<S> {
        Observed { stream, pace: self.clone() }
    }
}

/// A stream that tells when a request begins and when a reply has left.
pub struct Observed<S> {
    stream: S,
    pace: Pace,
}

impl<S: AsyncRead + Unpin> AsyncRead for Observed<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buf));
        self.pace.advance(Phase::Idle, Phase::Head);
        Poll::Ready(read)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Observed<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    /// Without this, hyper would copy each `/metrics` body into a buffer of its own.
    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.stream).poll_flush(cx));
        self.pace.advance(Phase::Sending, Phase::Idle);
        Poll::Ready(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_dripping_request_gets_no_more_time() {
        let (pace, (mut visitor, stream)) = (Pace::default(), tokio::io::duplex(8));
        let (mut stream, start) = (pace.observe(stream), Instant::now());
        pace.enter(Phase::Sending);
        stream.flush().await.unwrap();
        let drip = async {
            for _ in 0..1000 {
                visitor.write_u8(b'G').await.unwrap();
                stream.read_u8().await.unwrap();
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            phase = pace.overdue() => assert_eq!(phase, Phase::Head),
            () = drip => panic!("the connection was kept"),
        }
        assert_eq!(start.elapsed().as_secs(), limits::HEAD_TIME.as_secs());
    }
}
