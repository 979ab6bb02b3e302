//! Each URL: whether it answers, whether it is one server and a new one, its user's profile, and its clock.

use std::time::Duration;

use super::collectors::clickhouse_fix;
use super::{Check, Status};
use crate::base::failure::{Cause, Failure};
use crate::base::text::{count, span};
use crate::model::server::ServerInfo;
use crate::model::view::{Server, View};

/// Clocks are compared in whole seconds, across a request.
const SKEW_SECONDS: u64 = 5;

pub fn examine(view: &View<'_>) -> Vec<Check> {
    let mut checks = Vec::new();
    for address in view.snapshot.addresses() {
        let name = address.name.as_str();
        let Some(info) = view.snapshot.server.current(name) else {
            checks.extend(view.snapshot.server.failure(name).map(|failure| unanswered(view, name, failure)));
            continue;
        };
        match view.servers.iter().find(|server| server.name() == name) {
            Some(&server) => {
                checks.push(answering(view, server, info));
                checks.extend(info.profile_gap().map(|failure| profile(view, name, &failure)));
                checks.extend(clock(name, info));
            }
            None => checks.push(duplicate(view, name, info)),
        }
    }
    checks
}

fn answering(view: &View<'_>, server: Server<'_>, info: &ServerInfo) -> Check {
    let (title, user) = (view.server_title(server.name()), &view.setup.cluster.clickhouse.user);
    let mut detail = format!("ClickHouse {} on {title} answers user {user}", info.version);
    if let Some(found) = server.replicas() {
        detail += &format!(", and shows {}", count(found.replicas.len(), "replicated table"));
    }
    Check::new(Status::Ok, server.name(), "connection", detail)
}

fn unanswered(view: &View<'_>, name: &str, failure: &Failure) -> Check {
    if failure.cause == Cause::AlteredReplies {
        return profile(view, name, failure);
    }
    let discovers = view.setup.cluster.clickhouse.discovery.cluster.is_some();
    let is_seed = view.snapshot.configured.iter().any(|seed| seed.name == name);
    if failure.cause == Cause::LoadBalancer && discovers && is_seed {
        let detail = "a load balancer: it serves to discover the servers, and is not watched itself";
        return Check::new(Status::Note, name, "load_balancer", detail);
    }
    let check = if failure.cause == Cause::LoadBalancer { "load_balancer" } else { "connection" };
    let fix = match failure.cause {
        Cause::Throttled => "check the server's load and the user's quota, or raise timeout".to_owned(),
        cause => clickhouse_fix(view.setup, cause),
    };
    Check::new(Status::Failed, name, check, &failure.message).with_fix(fix)
}

fn profile(view: &View<'_>, name: &str, failure: &Failure) -> Check {
    let fix = format!(
        "set that in the profile of user {}; config/clickhouse-user.xml sets all that matters, \
         and the .sql file all but additional_table_filters",
        view.setup.cluster.clickhouse.user
    );
    Check::new(Status::Failed, name, "profile", &failure.message).with_fix(fix)
}

fn duplicate(view: &View<'_>, name: &str, info: &ServerInfo) -> Check {
    let is_same = |server: &&Server<'_>| {
        server.info().is_some_and(|other| other.uuid == info.uuid && other.macros == info.macros)
    };
    let other = view.servers.iter().find(is_same).map_or("another URL", |server| server.name());
    let note =
        Check::new(Status::Note, name, "duplicate", format!("the same server as {other}, so it counts once"));
    if view.snapshot.configured.iter().filter(|seed| seed.name == name || seed.name == other).count() > 1 {
        return note
            .with_fix("remove one from clickhouse.urls, and check that it was not meant for another server");
    }
    note
}

fn clock(name: &str, info: &ServerInfo) -> Option<Check> {
    let skew = info.clock_skew_seconds;
    let (size, side) =
        (span(Duration::from_secs(skew.unsigned_abs())), if skew > 0 { "ahead of" } else { "behind" });
    let detail = format!(
        "its clock is {size} {side} this host's; skew distorts the delays and ages that replicas report"
    );
    let note =
        Check::new(Status::Note, name, "clock_skew", detail).with_fix("synchronize both clocks, as with NTP");
    (skew.unsigned_abs() > SKEW_SECONDS).then_some(note)
}
