use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::alert_event;
use crate::config::Retention;
use crate::record::fact::Facts;
use crate::record::log::Log;
use crate::record::store::{FILE, Store};

#[test]
fn old_events_go() {
    let mut log = Log::default();
    (0..10).for_each(|second| log.push(alert_event(second * 1000, "A", 0, "firing")));
    log.prune(Retention { max_age: Duration::from_secs(3), max_events: 100 }, 10_000);
    assert_eq!(*log.numbers, [8, 9, 10]);
    assert_eq!(log.events[0].unix_millis, 7000);
}

#[test]
fn ten_thousand_flapping_alerts_grow_nothing_and_push_nothing_else_out() {
    let (folder, mut log) = (tempfile::tempdir().unwrap(), Log::default());
    let mut store = Store::open(folder.path()).unwrap();
    let (mut rows, mut sizes) = (store.read().unwrap().1, Vec::new());
    log.push(alert_event(0, "Rare", 0, "firing"));
    let flood = |state| Vec::from_iter((0..10_000).map(|id| alert_event(1, "Flood", id, state)));
    for events in [flood("pending"), flood("resolved")].iter().cycle().take(5) {
        events.iter().for_each(|event| log.push(event.clone()));
        log.prune(Retention { max_events: 2000, ..Retention::default() }, 1);
        store.write(&mut rows, &log, &Facts::new(), 1).unwrap();
        sizes.push(folder.path().join(FILE).metadata().unwrap().len());
    }
    assert!(sizes[4] <= sizes[0] + sizes[0] / 10, "{sizes:?}");
    assert_eq!((log.events.len(), log.events[0].alert().unwrap().alert.as_str()), (2000, "Rare"));
    assert_eq!(store.read().unwrap().0.log.events, log.events);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_alert_that_keeps_any_event_keeps_its_latest(
        alerts in prop::collection::vec((0..4usize, 0..3usize), 0..80),
        max_events in 1..30usize,
    ) {
        let (mut log, mut latest) = (Log::default(), BTreeMap::new());
        for (time, &(name, id)) in (0..).zip(&alerts) {
            let event = alert_event(time, &name.to_string(), id, "firing");
            latest.insert(event.alert().unwrap().id.clone(), event.clone());
            log.push(event);
            log.prune(Retention { max_events, ..Retention::default() }, time);
        }
        prop_assert_eq!(log.events.len(), alerts.len().min(max_events));
        prop_assert!(log.events.is_sorted_by_key(|event| event.unix_millis) && log.numbers.is_sorted());
        for event in log.events.iter() {
            prop_assert!(log.events.contains(&latest[&event.alert().unwrap().id]));
        }
    }
}
