//! Any statement, over ClickHouse's HTTP interface.

use std::time::Duration;

use tokio::sync::OnceCell;

use super::login::Login;
use crate::base::failure::{Cause, Failure};
use crate::base::limits;
use crate::config;
use crate::model::server::Address;
use crate::repair::traces::is_freeze;
use crate::sources::clickhouse::plumbing::{Credentials, Lanes, exception_in};

pub struct Server {
    lanes: Lanes,
    credentials: Credentials,
    timeout: Duration,
    has_frozen: OnceCell<()>,
}

impl Server {
    pub fn new(
        address: &Address,
        config: &config::ClickHouse,
        login: &Login,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let (user, password) = (login.user.clone(), Some(login.password.clone()));
        let credentials = Credentials::new(&config::ClickHouse { user, password, ..Default::default() });
        Ok(Self {
            lanes: Lanes::new(&address.url, address.pinned, config, &credentials)?,
            credentials,
            timeout,
            has_frozen: OnceCell::new(),
        })
    }

    /// For a query that should be quick.
    pub async fn ask(&self, query: &str) -> Result<String, Failure> {
        self.lanes.within(self.timeout, self.send(query, "")).await
    }

    /// A server's first FREEZE creates `shadow/increment.txt`. Another that finds the file still empty fails, so the
    /// others wait until one has succeeded.
    pub async fn execute(&self, sql: &str, query_id: &str) -> Result<(), Failure> {
        let (run, mut has_run) = (async || self.run(sql, query_id).await.map(drop), false);
        if is_freeze(sql) {
            let run_first = || {
                has_run = true;
                run()
            };
            self.has_frozen.get_or_try_init(run_first).await?;
        }
        if has_run { Ok(()) } else { run().await }
    }

    /// Takes as long as it takes, provided that the server keeps answering pings.
    pub async fn run(&self, sql: &str, query_id: &str) -> Result<String, Failure> {
        let pings = async {
            loop {
                tokio::time::sleep(self.timeout).await;
                self.ask("SELECT 1").await?;
            }
        };
        tokio::select! {
            reply = self.send(sql, query_id) => reply.map_err(|failure| self.lanes.name_proxy_in(failure)),
            failed = pings => failed,
        }
    }

    async fn send(&self, sql: &str, query_id: &str) -> Result<String, Failure> {
        let (lane, buffer_bytes) = (self.lanes.take(), limits::ROW_BYTES.to_string());
        let client = lane
            .client
            .clone()
            .with_header("Authorization", self.credentials.authorization())
            .with_setting("query_id", query_id)
            .with_setting("wait_end_of_query", "1")
            .with_setting("buffer_size", buffer_bytes.as_str());
        let failure = |error| lane.failure(error, &self.credentials);
        let mut cursor = client.query_raw(sql).fetch_bytes("TabSeparated").map_err(failure)?;
        let mut body = Vec::new();
        while let Some(chunk) = cursor.next().await.map_err(failure)? {
            body.extend_from_slice(&chunk);
        }
        self.lanes.put_back(lane);
        let text = String::from_utf8_lossy(&body);
        if let Some(failure) = exception_in(&self.credentials.hide_in(&text)) {
            return Err(failure);
        }
        if text.trim_start().starts_with('<') {
            return Err(Failure::new(Cause::BadReply, "the reply is a web page, not ClickHouse's"));
        }
        Ok(text.trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::Router;
    use tokio::sync::Notify;

    use super::*;
    use crate::base::mutex::lock;

    /// The stand-in holds the first FREEZE until a later statement of another kind has been answered.
    #[tokio::test]
    async fn a_servers_first_freeze_runs_alone() {
        let (answered, release) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Notify::new()));
        let (log, hold) = (answered.clone(), release.clone());
        let answer = move |uri: http::Uri| {
            let (log, hold) = (log.clone(), hold.clone());
            async move {
                let id = ["first", "second", "other"].into_iter().find(|id| uri.to_string().contains(id));
                if id == Some("first") {
                    hold.notified().await;
                }
                lock(&log).extend(id);
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = config::from_urls(&[format!("http://{}", listener.local_addr().unwrap())]).unwrap();
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        let clickhouse = &config.clusters[0].clickhouse;
        let login = Login { user: "admin".into(), password: String::new().into(), zookeeper_digest: None };
        let address = Address::from(&clickhouse.urls[0]);
        let server = Server::new(&address, clickhouse, &login, Duration::from_secs(60)).unwrap();

        let other = async {
            server.execute("SYSTEM STOP MERGES d.c", "other").await?;
            release.notify_one();
            Ok(())
        };
        let freeze = |id| server.execute("ALTER TABLE d.t FREEZE WITH NAME 'n'", id);
        tokio::try_join!(freeze("first"), freeze("second"), other).unwrap();
        assert_eq!(*lock(&answered), ["other", "first", "second"]);
    }
}
