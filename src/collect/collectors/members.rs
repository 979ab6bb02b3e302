//! Each configured ensemble member's role and load.

use std::time::Duration;

use crate::base::failure::{Cause, Failure, within};
use crate::base::parse::four_letter::{self, Answer};
use crate::collect::collector::Collector;
use crate::collect::watch::Poll;
use crate::config::Tls;
use crate::model::collector::CollectorId;
use crate::sources::keeper::four_letter::{Word, ask, grants_a_session};

#[derive(Default)]
pub struct Members;

impl Collector for Members {
    type Output = Answer;
    const ID: CollectorId = CollectorId::Members;

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Answer, Failure> {
        let ensemble = poll.setup.members().find(|(_, member)| *member == poll.target);
        let tls = ensemble.and_then(|(name, _)| poll.setup.ensemble(name)?.tls.as_ref());
        examine(poll.target, tls, poll.setup.timeout).await
    }
}

async fn examine(member: &str, tls: Option<&Tls>, timeout: Duration) -> Result<Answer, Failure> {
    let say = |word| within(timeout, ask(member, tls, word));
    // `srvr` is allowed by default and is small. `mntr` adds to it, where it is allowed.
    match parse(&say(Word::Srvr).await?)? {
        Answer::Forbidden => {
            let reply = say(Word::Mntr).await?;
            // Silence does not show that anybody is there.
            if reply.trim().is_empty() && !within(timeout, grants_a_session(member, tls)).await? {
                return Ok(Answer::NotServing);
            }
            parse(&reply)
        }
        Answer::Serving(stats) => Ok(match say(Word::Mntr).await.and_then(|reply| parse(&reply)) {
            Ok(fuller @ Answer::Serving(_)) => fuller,
            _ => Answer::Serving(stats),
        }),
        answer => Ok(answer),
    }
}

fn parse(reply: &str) -> Result<Answer, Failure> {
    four_letter::answer(reply).ok_or_else(|| Failure::new(Cause::BadReply, "not a ZooKeeper reply"))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// It closes on every word, and answers a connect packet only if it has a protocol version.
    async fn examine_silent_member(protocol: Option<i32>) -> Result<Answer, Cause> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let member = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                if let (44, Some(protocol)) = (client.read_i32().await.unwrap(), protocol) {
                    client.read_exact(&mut [0; 44]).await.unwrap();
                    let reply = [36, protocol, 10_000, 0, 1, 16, 0, 0, 0, 0].map(i32::to_be_bytes).concat();
                    client.write_all(&reply).await.unwrap();
                    let _ = client.read_exact(&mut [0; 12]).await;
                }
            }
        });
        examine(&member, None, Duration::from_secs(30)).await.map_err(|failure| failure.cause)
    }

    #[tokio::test]
    async fn a_dead_member_behind_a_proxy_is_told_from_one_that_forbids_the_words() {
        assert_eq!(examine_silent_member(None).await, Err(Cause::Unreachable));
        assert_eq!(examine_silent_member(Some(0)).await, Ok(Answer::Forbidden));
        assert_eq!(examine_silent_member(Some(42)).await, Ok(Answer::NotServing));
    }
}
