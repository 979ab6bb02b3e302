use super::{POLLS, alert, has_ended};
use crate::alerts::State;
use crate::base::failure::Cause;
use crate::base::labels::Pairs;
use crate::fixture::{Fixture, World};
use crate::plans::explain;
use crate::plans::lookup::find_shards;

const NOT_LOADED: &str = "ClickHouseTableNotLoaded";
const ON_CH2: &Pairs<'static> = &[("server", "ch2:8123"), ("database", "d"), ("table", "t")];
const PLAIN_ON_CH2: &Pairs<'static> = &[("server", "ch2:8123"), ("database", "d"), ("table", "plain")];

fn power_cut(world: &mut World) {
    world
        .r2
        .fail_to_load("t", "Code: 231. Suspiciously many (6 parts, 0.00 B in total) broken parts to remove");
}

fn lose_a_disk(world: &mut World) {
    world.r2.fail_to_load("plain", "Code: 478. Unknown storage policy `cold`");
}

#[test]
fn a_table_of_any_engine_that_failed_to_load() {
    alert(NOT_LOADED, ON_CH2).seen_by("loading").holds_because("broken_parts", power_cut);
    alert(NOT_LOADED, PLAIN_ON_CH2).seen_by("loading").holds_because("other", lose_a_disk);
    alert(NOT_LOADED, ON_CH2).ignores(|world| world.r2.restart());
}

#[test]
fn it_is_one_page_and_the_plan_keeps_the_replica() {
    let fixture = Fixture::healthy().after(60, power_cut);
    let report = fixture.report();
    let firing = report.alerts.iter().filter(|alert| alert.state == State::Firing);
    assert_eq!(firing.map(|alert| alert.finding.rule.name).collect::<Vec<_>>(), [NOT_LOADED]);
    let plan = serde_json::to_string(&explain(&report, &[&report.view.tables[0]], &[])).unwrap();
    assert!(plan.contains("force_restore_data") && !plan.contains("DROP REPLICA"), "{plan}");
}

#[test]
fn explain_knows_a_table_that_is_not_replicated() {
    let fixture = Fixture::healthy().after(POLLS, lose_a_disk);
    let report = fixture.report();
    let failure = find_shards(&report.view, &[("d".into(), "plain".into())], None).err().unwrap();
    assert!(failure.message.contains("failed to load on ch2:8123"), "{failure}");
}

#[test]
fn it_ends_only_once_its_own_server_has_loaded_everything() {
    let faulty = Fixture::healthy().after(POLLS, power_cut);
    let finding = alert(NOT_LOADED, ON_CH2).expect_in(&faulty);
    let mended = faulty.after(1, |world| *world = World::healthy());
    let still_loading = mended.clone().after(1, |world| world.fail("replicas", Cause::Timeout));
    assert!(!has_ended(&finding, &still_loading));
    assert!(has_ended(&finding, &mended.after(1, |world| world.r1.stop())));
}
