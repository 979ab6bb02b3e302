//! What a server's page says, on paper.

use std::time::Duration;

use super::{Asked, GateState, page};
use crate::base::clock::{Moment, Now};
use crate::base::failure::Cause;
use crate::fixture::Fixture;
use crate::gates::{Gate, GateAnswer, Reason, ReasonKind, Verdict};

const GREEN_GATE: &str = r#"class="card alert ok" id="ok-to-stop""#;

fn shown(fixture: &Fixture, name: &str, latest: Option<Asked>) -> Option<String> {
    let (state, gate) =
        (fixture.published(), GateState { gate: Gate::OkToStop, latest, is_being_asked: false });
    page(&state, &state.clusters[0], name, &[gate])
}

fn asked(fixture: &Fixture, answer: Verdict, reasons: &[&str]) -> Asked {
    let reason = |summary: &&str| Reason {
        kind: ReasonKind::Behind,
        database: None,
        table: None,
        summary: (*summary).to_owned(),
    };
    let answer = GateAnswer {
        gate: Gate::OkToStop,
        cluster: "prod".to_owned(),
        servers: vec!["ch1:8123".to_owned()],
        answer,
        summary: "The summary.".to_owned(),
        reasons: reasons.iter().map(reason).collect(),
        notes: Default::default(),
        downtime: None,
    };
    Asked::new(answer, Now { moment: Moment::now(), ..fixture.now })
}

fn with_r2_down(fixture: Fixture) -> Fixture {
    fixture.after(3, |world| {
        world.r2.failure = Some(Cause::Unreachable);
        world.r2.znodes.is_active = false;
        world.r2.entries_behind = 40;
    })
}

#[test]
fn a_server_shows_its_own_troubles_and_not_its_peers() {
    let fixture = with_r2_down(Fixture::healthy());
    let [up, down] = ["ch1:8123", "ch2:8123"].map(|name| shown(&fixture, name, None).unwrap());
    for text in ["replica r2", "not answering", "when last seen", "960 of 1000 log entries", "not asked"] {
        assert!(down.contains(text), "no {text:?} in {down}");
    }
    let own =
        |page: &str| page.split_once(r#"id="content""#).unwrap().1.contains("ClickHouseNodeUnreachable");
    assert_eq!((own(&up), own(&down)), (false, true));
    assert!(up.contains("running for") && up.contains("server=ch2%3A8123"), "{up}");
    let lost = shown(&fixture.after(2, |world| world.r2.znodes.is_lost = true), "ch2:8123", None).unwrap();
    assert!(lost.contains("already marked lost") && !lost.contains("Nearest to"), "{lost}");
}

#[test]
fn a_member_has_a_page_and_a_stranger_has_none() {
    let fixture = Fixture::healthy().after(2, |world| world.members[1] = None);
    let member = shown(&fixture, "zk1:2181", None).unwrap();
    assert!(member.contains("ClickHouseKeeperDegraded") && member.contains("zk3:2181"), "{member}");
    assert!(shown(&fixture, "ch9:8123", None).is_none());
}

#[test]
fn a_yes_is_green_only_while_it_is_new_and_nothing_has_happened() {
    let fixture = Fixture::healthy();
    let yes = asked(&fixture, Verdict::Yes, &[]);
    assert!(shown(&fixture, "ch1:8123", Some(yes.clone())).unwrap().contains(GREEN_GATE));
    let long_ago = Now { moment: Moment::default() + Duration::from_secs(1), ..yes.began };
    let old = shown(&fixture, "ch1:8123", Some(Asked { began: long_ago, ..yes.clone() })).unwrap();
    let overtaken = shown(&with_r2_down(fixture), "ch1:8123", Some(yes)).unwrap();
    for page in [old, overtaken] {
        assert!(!page.contains(GREEN_GATE) && page.contains("out of date"), "{page}");
    }
}

#[test]
fn reasons_stay_text() {
    let fixture = Fixture::healthy();
    let no = asked(&fixture, Verdict::No, &["<script>alert(1)</script> is behind."]);
    let page = shown(&fixture, "ch1:8123", Some(no)).unwrap();
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains(GREEN_GATE), "{page}");
}
