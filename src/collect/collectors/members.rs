//! Each configured ensemble member's role and load.

use crate::base::failure::{Cause, Failure, within};
use crate::base::parse::four_letter::{self, Answer};
use crate::collect::collector::Collector;
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::sources::keeper::four_letter::{Word, ask};

#[derive(Default)]
pub struct Members;

impl Collector for Members {
    type Output = Answer;
    const ID: CollectorId = CollectorId::Members;

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Answer, Failure> {
        let ensemble = poll.setup.members().find(|(_, member)| *member == poll.target);
        let tls = ensemble.and_then(|(name, _)| poll.setup.ensemble(name)?.tls.as_ref());
        let say = |word| async move {
            let reply = within(poll.setup.timeout, ask(poll.target, tls, word)).await?;
            four_letter::answer(&reply).ok_or_else(|| Failure::new(Cause::BadReply, "not a ZooKeeper reply"))
        };
        // `srvr` is allowed by default and is small. Only a leader's `mntr` adds anything to it.
        match say(Word::Srvr).await? {
            Answer::Forbidden => say(Word::Mntr).await,
            Answer::Serving(stats) if stats.role == "leader" => Ok(match say(Word::Mntr).await {
                Ok(fuller @ Answer::Serving(_)) => fuller,
                _ => Answer::Serving(stats),
            }),
            answer => Ok(answer),
        }
    }
}
