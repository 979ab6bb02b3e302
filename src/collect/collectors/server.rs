//! Whether a server answers, which server it is, and what it lets replwatch see.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::base::clock::{Moment, Now};
use crate::base::failure::{Cause, Failure, within};
use crate::base::mutex::lock;
use crate::base::parse::error_text::code;
use crate::base::row::number;
use crate::base::text::identifier;
use crate::collect::collector::Collector;
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::server::ServerInfo;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::sources::clickhouse::ClickHouse;

/// Enough fresh connections to meet a second backend of a load balancer.
const IDENTITY_PROBES: usize = 6;
/// For all that follows a pulse: a dozen queries, and one for each database or role.
const DETAILS_TIMEOUTS: u32 = 24;

#[derive(Deserialize)]
struct Pulse {
    version: String,
    host: String,
    uuid: String,
    #[serde(deserialize_with = "number")]
    uptime: u64,
    #[serde(deserialize_with = "number")]
    now: i64,
    /// Our own clock when the reply arrived.
    #[serde(skip)]
    received_unix: i64,
}

#[derive(Default)]
pub struct Server {
    /// What changes only with a restart or an administrator's act, and when it was read.
    details: Option<(Moment, Pulse, ServerInfo)>,
}

impl Collector for Server {
    type Output = ServerInfo;
    const ID: CollectorId = CollectorId::Server;

    fn trigger(_: &Snapshot, _: &str) -> u64 {
        0
    }

    /// Longer than the poll's own limits, so that it never takes a slow server for a silent one.
    fn deadline(setup: &Setup) -> Duration {
        setup.timeout * (DETAILS_TIMEOUTS + 4)
    }

    fn gap(info: &ServerInfo) -> Option<Failure> {
        info.gap()
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<ServerInfo, Failure> {
        let last_seen = lock(&poll.watch.recalled).last_seen.remove(poll.target);
        if let Some(info) = last_seen {
            poll.recall(|snapshot| &mut snapshot.server, info);
        }
        let client = poll.client(&poll.address(poll.target)?)?;
        match self.read(&client, poll).await {
            Err(failure) if failure.cause == Cause::BadReply => {
                Err(client.blame_profile().await.unwrap_or(failure))
            }
            result => result,
        }
    }
}

impl Server {
    /// Only the first query decides whether the server answers.
    async fn read(&mut self, client: &ClickHouse, poll: Poll<'_>) -> Result<ServerInfo, Failure> {
        let known = self.details.take();
        let first = match &known {
            Some((_, earlier, _)) => pulse(client, earlier.has_uuid()).await?,
            None => first_pulse(&client.reconnecting()).await?,
        };
        let rest = self.read_after(first, known, client, poll);
        within(poll.setup.timeout * DETAILS_TIMEOUTS, rest).await.map_err(answered_but_slow)
    }

    /// The profile is examined at each poll: it changes with no restart, and a cut reply would end alerts.
    async fn read_after(
        &mut self,
        mut pulse: Pulse,
        known: Option<(Moment, Pulse, ServerInfo)>,
        client: &ClickHouse,
        poll: Poll<'_>,
    ) -> Result<ServerInfo, Failure> {
        if let Some((read_at, earlier, info)) = known {
            let keeps_for =
                if info.hidden_scopes.is_empty() { poll.setup.slow_interval() } else { poll.setup.interval };
            let age = Moment::now().since(read_at);
            let same_run =
                pulse.is_from_same_server(&earlier) && pulse.uptime + 2 >= earlier.uptime + age.as_secs();
            if same_run && age < keeps_for {
                let needed_settings = client.examine_profile(pulse.has_uuid()).await?;
                let current = ServerInfo { needed_settings, ..pulse.update(info.clone()) };
                self.details = Some((read_at, earlier, info));
                return Ok(current);
            }
            pulse = first_pulse(&client.reconnecting()).await?;
        }
        let (read_at, pulse) = identify(client, pulse).await?;
        let mut info = pulse.update(read_details(client, poll, &pulse).await?);
        info.started_unix = pulse.now.saturating_sub_unsigned(pulse.uptime);
        // Both clocks tick in whole seconds, so the difference wavers.
        let earlier =
            poll.watch.snapshot.borrow().server.remembered(poll.target).map(|known| known.started_unix);
        info.started_unix =
            earlier.filter(|started| started.abs_diff(info.started_unix) <= 1).unwrap_or(info.started_unix);
        self.details = Some((read_at, pulse, info.clone()));
        Ok(info)
    }
}

fn answered_but_slow(failure: Failure) -> Failure {
    if failure.cause != Cause::Timeout {
        return failure;
    }
    Failure { cause: Cause::Throttled, ..failure.context("it answers, but a later query was too slow") }
}

impl Pulse {
    /// `serverUUID()` came in the same release as `queryID()`.
    fn has_uuid(&self) -> bool {
        !self.uuid.is_empty()
    }

    fn is_from_same_server(&self, other: &Self) -> bool {
        (&self.uuid, &self.host, &self.version) == (&other.uuid, &other.host, &other.version)
    }

    fn update(&self, info: ServerInfo) -> ServerInfo {
        ServerInfo {
            version: self.version.clone(),
            uuid: self.uuid.clone(),
            uptime_seconds: self.uptime,
            clock_skew_seconds: self.now.saturating_sub(self.received_unix),
            ..info
        }
    }
}

async fn pulse(client: &ClickHouse, has_uuid: bool) -> Result<Pulse, Failure> {
    let uuid = if has_uuid { "toString(serverUUID())" } else { "''" };
    let columns =
        "version() AS version, hostName() AS host, uptime() AS uptime, toUnixTimestamp(now()) AS now";
    let pulse: Pulse = client.row(&format!("SELECT {columns}, {uuid} AS uuid")).await?;
    Ok(Pulse { received_unix: Now::read().unix_millis / 1000, ..pulse })
}

async fn first_pulse(client: &ClickHouse) -> Result<Pulse, Failure> {
    match pulse(client, true).await {
        Err(failure) if failure.code == Some(code::UNKNOWN_FUNCTION) => pulse(client, false).await,
        result => result,
    }
}

async fn identify(client: &ClickHouse, mut latest: Pulse) -> Result<(Moment, Pulse), Failure> {
    let client = client.reconnecting();
    for _ in 1..IDENTITY_PROBES {
        let next = pulse(&client, latest.has_uuid()).await?;
        if !next.is_from_same_server(&latest) {
            let advice = "a load balancer hides the sick replica, so list each server or use discovery";
            return Err(Failure::new(Cause::LoadBalancer, format!("several servers answer here: {advice}")));
        }
        latest = next;
    }
    Ok((Moment::now(), latest))
}

async fn read_details(client: &ClickHouse, poll: Poll<'_>, pulse: &Pulse) -> Result<ServerInfo, Failure> {
    #[derive(Deserialize)]
    struct Macro {
        r#macro: String,
        substitution: String,
    }
    let needed_settings = client.examine_profile(pulse.has_uuid()).await?;
    let macros = client.rows::<Macro>("SELECT macro, substitution FROM system.macros").await?;
    let schema = client.schema().await?;
    let mut hidden_scopes = Vec::new();
    let databases = poll.setup.cluster.tables.literal_databases();
    for database in databases.map_or(vec![None], |names| names.into_iter().map(Some).collect()) {
        let scope = database.as_deref().map_or("*.*".to_owned(), |name| format!("{}.*", identifier(name)));
        if !may_see_tables(client, &scope, database.as_deref()).await? {
            hidden_scopes.push(scope);
        }
    }
    let macros = Arc::new(macros.into_iter().map(|row| (row.r#macro, row.substitution)).collect());
    Ok(ServerInfo {
        macros,
        schema: Arc::new(schema),
        hidden_scopes,
        needed_settings,
        ..ServerInfo::default()
    })
}

/// Asks in the newest way that the server understands. The oldest servers have no grants.
pub async fn may_see_tables(
    client: &ClickHouse,
    scope: &str,
    database: Option<&str>,
) -> Result<bool, Failure> {
    #[derive(Deserialize)]
    struct Role {
        role_name: String,
    }
    let unknown_statement = |failure: &Failure| failure.code == Some(code::SYNTAX_ERROR);
    match client.lines(&format!("CHECK GRANT SHOW TABLES ON {scope}")).await {
        Err(failure) if unknown_statement(&failure) => {}
        answer => return Ok(answer? == ["1"]),
    }
    let mut grants = match client.lines("SHOW GRANTS").await {
        Err(failure) if unknown_statement(&failure) => return Ok(true),
        grants => grants?,
    };
    for role in client.rows::<Role>("SELECT role_name FROM system.enabled_roles").await? {
        grants.extend(client.lines(&format!("SHOW GRANTS FOR {}", identifier(&role.role_name))).await?);
    }
    Ok(grants_show_tables(&grants, database))
}

fn grants_show_tables(grants: &[String], database: Option<&str>) -> bool {
    // Any privilege on a table lets its holder see it; these are the usual ones.
    let implying = ["ALL", "SHOW", "SHOW TABLES", "SELECT"];
    let scope_of = |line: &str, verb: &str| {
        let (privileges, rest) = line.strip_prefix(verb)?.split_once(" ON ")?;
        let scope = rest.split_once(" TO ").or_else(|| rest.split_once(" FROM "))?.0.replace('`', "");
        let implies =
            |privilege: &str| implying.contains(&privilege) && (verb, privilege) != ("REVOKE ", "SELECT");
        privileges.split(", ").any(implies).then_some(scope)
    };
    let is_ours = |scope: &str| {
        database.is_some_and(|name| {
            scope.split_once('.').is_some_and(|(scope_database, _)| scope_database == name)
        })
    };
    let mut granted = grants.iter().filter_map(|line| scope_of(line, "GRANT "));
    let mut revoked = grants.iter().filter_map(|line| scope_of(line, "REVOKE "));
    granted.any(|scope| scope == "*.*" || (is_ours(&scope) && scope.ends_with(".*")))
        && !revoked.any(|scope| is_ours(&scope) || (database.is_none() && !scope.starts_with("system.")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use axum::Router;
    use serde_json::json;
    use tokio::net::TcpListener;

    use super::grants_show_tables;
    use crate::collect::sample::Sampler;
    use crate::collect::watch::Watch;
    use crate::config;
    use crate::model::collector::CollectorId;
    use crate::model::setup::{Mode, Setup};
    use crate::model::snapshot::Snapshot;

    const TIMEOUT_SECONDS: u64 = 10;

    /// One poll of a server that moves the paused clock on by so many seconds for each query.
    async fn poll_slow_server(seconds: fn(&str) -> u64) -> Snapshot {
        let reply = move |sql: String| async move {
            tokio::time::advance(Duration::from_secs(seconds(&sql))).await;
            if seconds(&sql) > TIMEOUT_SECONDS {
                std::future::pending::<()>().await;
            }
            let row = if sql.contains("version()") {
                json!({"version": "25.8", "host": "h", "uuid": "u", "uptime": 1, "now": 1})
            } else if sql.contains("system.processes") {
                json!({"Settings": {}})
            } else if sql.starts_with("CHECK GRANT") {
                json!(1)
            } else {
                return String::new();
            };
            format!("{row}\n")
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes: Router = Router::new().fallback(reply);
        tokio::spawn(axum::serve(listener, routes).into_future());
        let yaml = format!(
            "timeout: {TIMEOUT_SECONDS}s\nclusters:\n  - name: c\n    clickhouse:\n      urls: ['{url}']\n"
        );
        let config = config::from_yaml(&yaml);
        let watch = Watch::new(Setup::new(&config, &config.clusters[0], Mode::Daemon), Snapshot::default());
        Sampler::new(&watch, |id| id == CollectorId::Server).sample().await;
        watch.snapshot()
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_is_not_a_silent_one() {
        // While a blocking task runs, the paused clock does not jump ahead of a reply that is on its way.
        let (_until_the_end, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());

        let steady = poll_slow_server(|_| TIMEOUT_SECONDS - 1).await;
        let stalling =
            poll_slow_server(|sql| if sql.contains("system.columns") { TIMEOUT_SECONDS + 1 } else { 0 })
                .await;
        let silent = poll_slow_server(|_| TIMEOUT_SECONDS + 1).await;
        let seen = |snapshot: &Snapshot| {
            let server = snapshot.servers().next().unwrap();
            (server.answers(), server.info().is_some())
        };
        assert_eq!(seen(&steady), (Some(true), true));
        assert_eq!(seen(&stalling), (Some(true), false));
        assert_eq!(seen(&silent), (Some(false), false));
    }

    #[test]
    fn grants_as_older_servers_print_them() {
        let shows = |text: &str, database| {
            grants_show_tables(&text.lines().map(String::from).collect::<Vec<_>>(), database)
        };
        assert!(shows("GRANT SHOW, dictGet ON *.* TO u", None));
        assert!(!shows("GRANT SELECT ON system.* TO u", None));
        assert!(shows("GRANT SHOW TABLES ON `a b`.* TO u", Some("a b")));
        assert!(!shows("GRANT SHOW TABLES ON d.t TO u", Some("d")));
        assert!(!shows("GRANT SHOW TABLES ON *.* TO u\nREVOKE SHOW TABLES ON d.* FROM u", None));
    }
}
