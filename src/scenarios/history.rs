//! From the record's events to incidents, and to what people read.

use std::collections::BTreeSet;
use std::sync::Arc;

use pulldown_cmark::{Event as Markup, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_golden};
use crate::outputs::history::excerpt::Excerpt;
use crate::outputs::history::filter::{Filter, Tables};
use crate::outputs::history::incidents::{Incident, Outcome, incidents};
use crate::outputs::history::time::Time;
use crate::outputs::history::{markdown, text};
use crate::outputs::page;
use crate::record::event::Event;
use crate::record::state::RecordHealth;

const DOWN: &str = "ClickHouseNodeUnreachable";
const INACTIVE: &str = "ClickHouseReplicaInactive";
const LAGGING: &str = "ClickHouseReplicaLagging";
const ON_DISK: RecordHealth = RecordHealth { has_state_dir: true, trouble: None };

/// So many seconds after 2026-01-31 14:00.
fn at(seconds: i64) -> Time {
    Time((1_769_868_000 + seconds) * 1000)
}

#[derive(Default)]
struct Story(Vec<Value>);

impl Story {
    /// Each change is a time and a state, or in place of `inhibited` the explaining alert as `NAME/TABLE`.
    fn alert(mut self, alert: &str, table: &str, changes: &[(i64, &str)]) -> Self {
        let mut labels = json!({"server": "ch2:8123"});
        let mut summary = "ch2:8123 does not answer. Run `replwatch doctor`.".to_owned();
        if !table.is_empty() {
            labels = json!({"server": "ch2:8123", "database": "d", "table": table, "replica": "r2"});
            summary = format!("r2 of d.{table} is behind.");
        }
        let mut from = None;
        for &(seconds, change) in changes {
            let cause = change.split_once('/').map(|(name, _)| name);
            let state = cause.map_or(change, |_| "inhibited");
            self.0.push(json!({
                "time": at(seconds), "cluster": "prod", "kind": "alert", "alert": alert, "state": state,
                "id": format!("{alert}/{table}"), "from": from.replace(state), "since": at(changes[0].0),
                "severity": if table.is_empty() { "critical" } else { "warning" }, "labels": labels,
                "inhibited_by": cause, "inhibitor_id": cause.map(|_| change), "summary": summary,
            }));
        }
        self
    }

    fn restart(mut self, seconds: i64, server: &str) -> Self {
        self.0.push(json!({
            "time": at(seconds), "cluster": "prod", "kind": "server_restarted", "server": server,
            "started": at(seconds), "summary": format!("{server} restarted."),
        }));
        self
    }

    fn events(self) -> Vec<Arc<Event>> {
        let mut events: Vec<Arc<Event>> = serde_json::from_value(self.0.into()).unwrap();
        events.sort_by_key(|event| event.unix_millis);
        events
    }
}

/// A server is down for ten minutes, and takes 200 replicas with it.
fn outage() -> Story {
    let story = Story::default().alert(DOWN, "", &[(0, "pending"), (120, "firing"), (600, "resolved")]);
    (0..200).fold(story.restart(480, "ch2:8123"), |story, table| {
        story.alert(INACTIVE, &format!("t{table}"), &[(30, &format!("{DOWN}/")), (510, "resolved")])
    })
}

fn afternoon() -> Vec<Arc<Event>> {
    let story = outage().alert(DOWN, "", &[(3000, "pending"), (3045, "resolved")]).restart(3045, "ch2:8123");
    story.alert(LAGGING, "orders", &[(7000, "pending"), (7600, "firing")]).events()
}

/// Each incident's alert, and its numbers of causes and symptoms.
fn shapes<'a>(incidents: &[Incident<'a>]) -> Vec<(&'a str, usize, usize)> {
    incidents
        .iter()
        .map(|incident| (incident.alert, incident.causes.len(), incident.symptoms.len()))
        .collect()
}

#[test]
fn an_afternoon_reads_as_three_incidents() {
    let (events, filter) = (afternoon(), Filter::default());
    let excerpt = Excerpt::new(&events, &ON_DISK, &filter, at(8000));
    assert_eq!(shapes(&excerpt.incidents), [(DOWN, 1, 200), (DOWN, 1, 0), (LAGGING, 1, 0)]);
    assert_golden("tests/golden/history.txt", &text::render(&excerpt));
    assert_golden("tests/golden/history.md", &markdown::render(&excerpt));
    let said = json!(excerpt.json());
    assert_eq!(said["events"], json!(events));
    let [first, _, last] = [0, 1, 2].map(|place| &said["incidents"][place]);
    assert_eq!((&first["duration_seconds"], &first["fired"]), (&json!(600), &json!(at(120))));
    assert_eq!((&last["outcome"], &last["end"]), (&json!("ongoing"), &Value::Null));
}

#[test]
fn a_chain_of_explanations_leads_to_its_first_cause() {
    let story = Story::default().alert(INACTIVE, "t", &[(0, "Middle/"), (90, "resolved")]);
    let story = story.alert("Middle", "", &[(0, "pending"), (15, "First/"), (60, "resolved")]);
    let events = story.alert("First", "", &[(15, "pending"), (60, "resolved")]).events();
    let found = incidents(&events);
    assert_eq!(shapes(&found), [("First", 1, 2)]);
    assert_eq!((found[0].start, found[0].end), (at(0), Some(at(90))));
}

#[test]
fn what_came_long_before_a_cause_or_fires_after_it_is_no_symptom() {
    let down = &format!("{DOWN}/");
    let story = Story::default().alert(DOWN, "", &[(0, "pending"), (120, "firing"), (600, "resolved")]);
    let story = story.alert(LAGGING, "old", &[(-9000, "firing"), (120, down), (500, "resolved")]);
    let events = story.alert(INACTIVE, "t", &[(30, down), (780, "firing")]).events();
    assert_eq!(shapes(&incidents(&events)), [(LAGGING, 1, 0), (DOWN, 1, 0), (INACTIVE, 1, 0)]);
}

#[test]
fn alerts_that_begin_together_are_one_incident_and_a_later_one_is_another() {
    let story = Story::default().alert(LAGGING, "a", &[(0, "firing")]).alert(LAGGING, "b", &[(60, "firing")]);
    let events = story.alert(LAGGING, "c", &[(9000, "firing")]).events();
    assert_eq!(shapes(&incidents(&events)), [(LAGGING, 2, 0), (LAGGING, 1, 0)]);
}

#[test]
fn only_an_end_that_was_seen_is_called_resolved() {
    let story = Story::default().alert(DOWN, "", &[(0, "firing")]);
    let story = story.alert(DOWN, "", &[(900, "pending"), (915, "resolved"), (930, "pending")]);
    let events = story.alert(LAGGING, "t", &[(1000, "firing"), (1100, "withdrawn")]).events();
    let outcomes: Vec<_> = incidents(&events).iter().map(Incident::outcome).collect();
    assert_eq!(outcomes, [Outcome::Unknown, Outcome::Ongoing, Outcome::Withdrawn]);
}

#[test]
fn an_end_whose_start_was_dropped_still_tells_its_story() {
    let events = outage().events();
    let found = incidents(&events[events.len() - 1..]);
    assert_eq!((found[0].start, found[0].end, found[0].has_fired()), (at(0), Some(at(600)), true));
}

#[test]
fn a_filter_keeps_an_incidents_cause_and_its_true_times() {
    let events = afternoon();
    let asked = |filter: Filter| {
        let excerpt = Excerpt::new(&events, &ON_DISK, &filter, at(8000));
        let shapes: Vec<_> =
            excerpt.incidents.iter().map(|found| (found.start, found.symptoms.len())).collect();
        (shapes, excerpt.events.len(), excerpt.caveats.concat().contains("spelling"))
    };
    let table = |table: &str| Some(Tables::Named { database: "d".into(), table: table.into() });
    let all = Filter::default;
    assert_eq!(asked(Filter { tables: table("t7"), ..all() }), (vec![(at(0), 1)], 7, false));
    assert_eq!(asked(Filter { tables: table("t_7"), ..all() }), (vec![], 2, true));
    assert_eq!(
        asked(Filter { since: Some(at(550)), until: Some(at(700)), ..all() }),
        (vec![(at(0), 200)], 1, false)
    );
    assert_eq!(asked(Filter { since: Some(at(7900)), ..all() }), (vec![(at(7000), 0)], 0, false));
    assert_eq!(asked(Filter { server: Some("r2".into()), ..all() }), asked(all()));
    assert_eq!(asked(Filter { server: Some("ch1:8123".into()), ..all() }), (vec![], 0, true));
    assert_eq!(asked(Filter { cluster: Some("prd".into()), ..all() }), (vec![], 0, true));
}

#[test]
fn an_inner_table_is_found_and_named_by_its_view() {
    let mut story = Story::default().alert(LAGGING, ".inner_id.1", &[(0, "pending"), (30, "resolved")]);
    story.0.iter_mut().for_each(|event| event["view"] = json!("totals"));
    let tables = Some(Tables::Matching(Box::new(crate::config::TablePattern::new("d.tot*"))));
    let (events, filter) = (story.events(), Filter { tables, ..Filter::default() });
    let said = text::render(&Excerpt::new(&events, &ON_DISK, &filter, at(60)));
    assert!(said.contains("for 30s: d.totals on r2"), "{said}");
}

fn page_of(events: Vec<Arc<Event>>, query: Value) -> Result<String, String> {
    let mut state = Fixture::healthy().published();
    state.record.events = Arc::new(events);
    page::history::history(&state, &serde_json::from_value(query).unwrap())
}

#[test]
fn the_page_puts_what_goes_on_first_and_leads_to_what_it_leaves_out() {
    let page = page_of(afternoon(), json!({})).unwrap();
    let places =
        [LAGGING, DOWN, "Symptoms", "150 more", "Around it", "Brief faults"].map(|text| page.find(text));
    assert!(places[0].is_some() && places.is_sorted(), "{places:?} in {page}");
    assert!(page_of(Vec::new(), json!({})).unwrap().contains("No incident is on record."));
    assert!(page_of(Vec::new(), json!({"since": "soon"})).unwrap_err().contains("a duration such as 2h"));

    let hourly = |story: Story, hour: i64| {
        story.alert(DOWN, "", &[(hour * 3600, "firing"), (hour * 3600 + 60, "resolved")])
    };
    let page = page_of((0..32).fold(Story::default(), hourly).events(), json!({})).unwrap();
    assert!(page.contains(r#"until=2026-01-31T15%3A00%3A00.000Z">and 2 earlier"#), "{page}");
}

#[test]
fn names_stay_text_in_every_format() {
    let pieces = [
        "`", "``", "|", "\\", "*", "_", "a", " ", "\n", "\x1b[2J", "<xmp>", "[x](y)", "![", "~~", "#", "&lt;",
    ];
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let name: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let story = Story::default().alert(LAGGING, &name, &[(0, "firing"), (9, "resolved")]);
        let events = story.restart(5, &name).events();
        let filter = Filter::default();
        let excerpt = Excerpt::new(&events, &ON_DISK, &filter, at(60));
        assert!(!text::render(&excerpt).contains('\x1b'), "seed {seed}");

        let written = markdown::render(&excerpt);
        let (mut cells, mut bold) = (0, 0);
        for markup in Parser::new_ext(&written, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
            match markup {
                Markup::Start(Tag::TableCell) => cells += 1,
                Markup::Start(Tag::Strong) => bold += 1,
                Markup::Start(Tag::Heading { .. } | Tag::Paragraph | Tag::List(None) | Tag::Item) => {}
                Markup::Start(Tag::Table(_) | Tag::TableHead | Tag::TableRow) => {}
                Markup::End(_) | Markup::Text(_) | Markup::Code(_) => {}
                other => panic!("seed {seed}: {other:?} in {written}"),
            }
        }
        assert_eq!(
            (cells, bold, written.matches("restarted. |").count()),
            (12, 5, 1),
            "seed {seed}: {written}"
        );
        assert!(seed > 30 || !page_of(events.clone(), json!({})).unwrap().contains("<xmp>"), "seed {seed}");
    }
}

/// Few names, so that alerts overlap, come back and explain each other, even in circles.
fn random_record(random: &mut fastrand::Rng) -> Vec<Arc<Event>> {
    let mut story = Story::default();
    for _ in 0..random.usize(..30) {
        let changes =
            ["pending", "firing", "resolved", "resolved", "unknown", "A/", "B/", "B/t", "C/t", "Gone/"];
        let mut seconds = random.i64(0..3000);
        let changes = (0..random.usize(1..5)).map(|_| {
            seconds += random.i64(0..200);
            (seconds, changes[random.usize(..changes.len())])
        });
        let changes: Vec<_> = changes.collect();
        story = story.alert(["A", "B", "C"][random.usize(..3)], ["", "t"][random.usize(..2)], &changes);
    }
    let mut events = story.events();
    // The oldest are dropped, and a clock that is set back leaves times out of order.
    events.drain(..random.usize(..=events.len() / 3));
    if random.u8(..5) == 0 {
        random.shuffle(&mut events);
    }
    events
}

#[test]
fn every_event_is_in_one_incident_which_covers_it() {
    for seed in 0..500 {
        let events = random_record(&mut fastrand::Rng::with_seed(seed));
        let found = incidents(&events);
        let mut places: Vec<_> =
            found.iter().flat_map(Incident::spells).flat_map(|spell| spell.events.clone()).collect();
        places.sort_unstable();
        assert_eq!(places, Vec::from_iter(0..events.len()), "seed {seed}");
        assert!(found.is_sorted_by_key(|incident| incident.start), "seed {seed}");
        for incident in &found {
            assert!(!incident.causes.is_empty(), "seed {seed}");
            assert!(incident.causes.iter().all(|spell| spell.alert.alert == incident.alert), "seed {seed}");
            assert_eq!(Some(incident.start), incident.spells().map(|spell| spell.start).min(), "seed {seed}");
            let ends: Option<Vec<_>> = incident.spells().map(|spell| spell.end).collect();
            assert_eq!(incident.end, ends.and_then(|ends| ends.into_iter().max()), "seed {seed}");
            assert!(incident.end.is_none_or(|end| incident.start <= end), "seed {seed}");
            assert_eq!(incident.end.is_none(), incident.outcome() == Outcome::Ongoing, "seed {seed}");
        }

        let mut open = BTreeSet::new();
        for alert in events.iter().filter_map(|event| event.alert()) {
            _ = if alert.state.is_open() { open.insert(&alert.id) } else { open.remove(&alert.id) };
        }
        let ongoing = found.iter().flat_map(Incident::spells).filter(|spell| spell.end.is_none());
        assert_eq!(ongoing.map(|spell| &spell.alert.id).collect::<BTreeSet<_>>(), open, "seed {seed}");
    }
}

#[test]
fn two_periods_that_meet_leave_nothing_out() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (events, cut) = (random_record(&mut random), at(random.i64(0..3000)));
        let before = Filter { until: Some(cut), ..Filter::default() };
        let after = Filter { since: Some(Time(cut.0 + 1)), ..Filter::default() };
        let [before, after] =
            [&before, &after].map(|filter| Excerpt::new(&events, &ON_DISK, filter, at(9000)));
        assert_eq!(before.events.len() + after.events.len(), events.len(), "seed {seed}");
        let shown =
            before.incidents.iter().chain(&after.incidents).map(|incident| incident.causes[0].events[0]);
        assert_eq!(shown.collect::<BTreeSet<_>>().len(), incidents(&events).len(), "seed {seed}");
    }
}
