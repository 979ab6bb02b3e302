//! Notices renewed certificates. It compares what the files hold, which works however they were replaced.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::Receiver;

use crate::config::{Identity, Pair, PairFiles};
use crate::outputs::state::DaemonState;

const PERIOD: Duration = Duration::from_secs(1);

/// Renews the identities of whichever configuration is in use, until the daemon stops.
pub async fn watch(published: Receiver<Arc<DaemonState>>) {
    let (mut config, mut looks) = (published.borrow().config.clone(), Looks::default());
    let mut in_use = config.identities();
    loop {
        tokio::time::sleep(PERIOD).await;
        let current = published.borrow().config.clone();
        if !Arc::ptr_eq(&config, &current) {
            (in_use, config) = (current.identities(), current);
        }
        if in_use.is_empty() {
            continue;
        }
        let files = Vec::from_iter(in_use.iter().map(|identity| identity.files.clone()));
        let Ok(contents) = tokio::task::spawn_blocking(|| read(files)).await else { return };
        for (files, outcome) in looks.renew(&in_use, contents) {
            let cert_file = files.cert.display();
            match outcome {
                Ok(()) => tracing::info!(%cert_file, "using a renewed certificate"),
                Err(error) => tracing::error!(%cert_file, error, "keeping the old certificate"),
            }
        }
    }
}

/// A pair, or why it cannot be had.
type Content = Result<Pair, String>;

fn read(pairs: Vec<PairFiles>) -> BTreeMap<PairFiles, Content> {
    let content = |files: &PairFiles| files.read().map_err(|error| format!("{error:#}"));
    pairs.into_iter().map(|files| (files.clone(), content(&files))).collect()
}

/// What each pair of files held at the latest look, and for how many looks in a row.
#[derive(Default)]
struct Looks(BTreeMap<PairFiles, (Content, u8)>);

impl Looks {
    /// Tries new content once, at its second look: by then both files are written, and a chain is whole.
    fn renew(
        &mut self,
        in_use: &[Identity],
        contents: BTreeMap<PairFiles, Content>,
    ) -> Vec<(PairFiles, Result<(), String>)> {
        let (earlier, mut outcomes) = (std::mem::take(&mut self.0), Vec::new());
        for (files, content) in contents {
            let same = earlier.get(&files).filter(|(before, _)| *before == content);
            let looks = same.map_or(1, |(_, looks)| looks.saturating_add(1));
            if looks == 2
                && let Some(identity) = in_use.iter().find(|identity| identity.files == files)
                && content != Ok(identity.pair())
            {
                let renew = |pair| identity.renew(pair).map_err(|error| format!("{error:#}"));
                outcomes.push((files.clone(), content.clone().and_then(renew)));
            }
            self.0.insert(files, (content, looks));
        }
        outcomes
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use xtask::Certificates;

    use super::*;

    struct Watched {
        identity: Identity,
        looks: Looks,
    }

    impl Watched {
        fn look(&mut self) -> Vec<Result<(), String>> {
            let contents = read(vec![self.identity.files.clone()]);
            let outcomes = self.looks.renew(std::slice::from_ref(&self.identity), contents);
            outcomes.into_iter().map(|(_, outcome)| outcome).collect()
        }

        fn settle(&mut self) -> Vec<Result<(), String>> {
            (0..300).flat_map(|_| self.look()).collect()
        }
    }

    fn watched(certificates: &Certificates) -> Watched {
        let files =
            PairFiles { cert: certificates.server.cert.clone(), key: certificates.server.key.clone() };
        Watched {
            identity: Identity::new(files.clone(), files.read().unwrap()).unwrap(),
            looks: Looks::default(),
        }
    }

    #[test]
    fn two_writes_in_quick_succession_are_one_renewal() {
        let (old, new) = (Certificates::generate(), Certificates::generate());
        let mut watched = watched(&old);
        assert_eq!(watched.settle(), []);
        fs::copy(&new.server.key, &old.server.key).unwrap();
        assert_eq!(watched.look(), []);
        fs::copy(&new.server.cert, &old.server.cert).unwrap();
        assert_eq!(watched.settle(), [Ok(())]);
        assert_eq!(watched.identity.pair(), watched.identity.files.read().unwrap());
    }

    #[test]
    fn an_unusable_pair_is_reported_once_and_not_used() {
        let (old, new) = (Certificates::generate(), Certificates::generate());
        let mut watched = watched(&old);
        let first = watched.identity.pair();
        let mut assert_reported_once = |expected: &str| {
            let changes = watched.settle();
            assert!(matches!(&changes[..], [Err(error)] if error.contains(expected)), "{changes:?}");
            assert_eq!(watched.identity.pair(), first);
        };
        let whole = fs::read(&new.server.cert).unwrap();
        fs::write(&old.server.cert, &whole[..whole.len() / 2]).unwrap();
        assert_reported_once("cert_file: is not valid PEM");
        fs::write(&old.server.cert, &whole).unwrap();
        assert_reported_once("not a usable pair");
        fs::remove_file(&old.server.key).unwrap();
        assert_reported_once("cannot read key_file");
    }
}
