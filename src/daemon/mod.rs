//! `replwatch run`: gives each cluster its own collectors and evaluations, and publishes their results together.

mod cluster;
mod collectors;
mod evaluation;
mod evaluator;
mod finish_line;
mod fleet;
mod log;
mod paging;
mod renewal;
mod supervisor;
#[cfg(test)]
mod tests;
mod unseen;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::evaluator::Method;
use self::fleet::{Fleet, VERSION};
use crate::config::Config;
use crate::web;

/// The same on Linux, macOS and the BSDs.
const SIGXFSZ: i32 = 25;

/// Runs until SIGTERM or SIGINT. It resolves nothing on the way out: the next process adopts the alerts.
pub async fn run(config: Config, reload: impl Fn() -> anyhow::Result<Config>) -> anyhow::Result<()> {
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Past a limit on a file's size, a write is to fail and not to end the process.
    let _file_too_large = signal(SignalKind::from_raw(SIGXFSZ))?;
    let listener =
        web::listen(config.listen).with_context(|| format!("cannot listen on {}", config.listen))?;
    tracing::info!(version = VERSION, listen = %listener.local_addr()?, "started");
    log::limit_repeated_panics();

    let mut fleet = Fleet::start(config, Method::default())?;
    let published = watch::Sender::new(fleet.state());
    fleet.paging.configure(&fleet.config, &published);
    tokio::spawn(renewal::watch(published.subscribe()));
    let mut server = JoinSet::new();
    server.spawn(web::serve(listener, published.subscribe()));
    loop {
        tokio::select! {
            news = fleet.wait_for_news() => news?,
            _ = hangup.recv() => {
                fleet.reload(reload());
                fleet.paging.configure(&fleet.config, &published);
            }
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = server.join_next() => anyhow::bail!("the HTTP server stopped"),
        }
        published.send_replace(fleet.state());
    }
    fleet.stop();
    tracing::info!("stopped");
    Ok(())
}
