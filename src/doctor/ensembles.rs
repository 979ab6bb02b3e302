//! Each ensemble: how its znodes are read, which servers have a session, and what its members will say.

use super::{Check, Status, some_of};
use crate::base::parse::four_letter::Answer;
use crate::base::text::count;
use crate::config::DEFAULT_ENSEMBLE;
use crate::model::view::{Table, View, count_tables};

const WHITELIST: &str =
    "add srvr and mntr to 4lw.commands.whitelist in zoo.cfg, or to four_letter_word_white_list for Keeper";

/// Where an ensemble's keys are in the configuration.
pub fn config_key(ensemble: &str) -> String {
    if ensemble == DEFAULT_ENSEMBLE {
        "zookeeper".to_owned()
    } else {
        format!("zookeeper.auxiliary.{ensemble}")
    }
}

/// An ensemble as a check's target. Its bare name is often the cluster's too.
pub fn target(ensemble: &str) -> String {
    format!("ensemble {ensemble}")
}

pub fn examine(view: &View<'_>) -> Vec<Check> {
    let mut checks = Vec::new();
    for ensemble in view.snapshot.ensembles(view.setup) {
        checks.extend(znodes(view, ensemble));
        checks.extend(sessions(view, ensemble));
        checks.extend(size(view, ensemble));
        for (_, host) in view.setup.members().filter(|member| member.0 == ensemble) {
            checks.extend(view.snapshot.members.current(host).map(|answer| member(host, answer)));
        }
    }
    checks
}

fn znodes(view: &View<'_>, ensemble: &str) -> Option<Check> {
    let read =
        view.snapshot.znodes.get(ensemble).filter(|reading| reading.health.gap.is_none())?.current()?;
    let is_direct = view.setup.ensemble(ensemble).is_some() && !view.snapshot.is_split(ensemble);
    let route = if is_direct { "directly" } else { "through system.zookeeper" };
    let was_read = |table: &&Table<'_>| table.ensemble == ensemble && read.tables.contains_key(table.path);
    Some(match count_tables(view.tables.iter().filter(was_read)) {
        0 => {
            Check::new(Status::Note, &target(ensemble), "znodes", "not tried: no table that was seen uses it")
        }
        tables => Check::new(
            Status::Ok,
            &target(ensemble),
            "znodes",
            format!("{} read {route}", count(tables, "table")),
        ),
    })
}

fn sessions(view: &View<'_>, ensemble: &str) -> Option<Check> {
    let without = view.servers.iter().filter(|server| server.session(ensemble) == Some(false));
    let names = some_of(without.map(|server| view.server_title(server.name()).to_owned()));
    let note =
        Check::new(Status::Note, &target(ensemble), "sessions", format!("no working session on {names}"));
    (!names.is_empty()).then_some(note)
}

fn size(view: &View<'_>, ensemble: &str) -> Option<Check> {
    let key = config_key(view.snapshot.zookeeper_name(ensemble));
    let note = |detail: String| Check::new(Status::Note, &target(ensemble), "members", detail);
    match view.setup.ensemble(ensemble).map(|config| config.hosts.len()) {
        None => {
            let detail = "its members are not watched, so their number, roles and latency are unknown";
            Some(
                note(detail.to_owned())
                    .with_fix(format!("set {key}.hosts: [HOST1:2181, HOST2:2181, HOST3:2181]")),
            )
        }
        Some(members @ ..3) => {
            let detail = format!(
                "{} listed; with fewer than three, losing one stops all writes",
                count(members, "member")
            );
            Some(note(detail).with_fix(format!("run three members, and list each in {key}.hosts")))
        }
        Some(_) => None,
    }
}

fn member(host: &str, answer: &Answer) -> Check {
    match answer {
        Answer::Serving(stats) if stats.role == "leader" && stats.synced_followers.is_none() => {
            let detail = "the leader did not answer mntr, so whether followers are synced is unknown";
            Check::new(Status::Note, host, "four_letter_words", detail).with_fix(WHITELIST)
        }
        Answer::Serving(stats) => Check::new(Status::Ok, host, "member", format!("serves as {}", stats.role)),
        Answer::NotServing => Check::new(Status::Failed, host, "member", "running, but not part of a quorum")
            .with_fix("start the other members, and check that they can reach each other"),
        Answer::Forbidden => {
            let detail = "srvr and mntr are forbidden, so its role and health are unknown";
            Check::new(Status::Note, host, "four_letter_words", detail).with_fix(WHITELIST)
        }
    }
}
