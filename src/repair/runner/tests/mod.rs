mod world;

use self::world::World;
use crate::base::failure::{Cause, Failure};
use crate::plans::mark::guard;
use crate::plans::step::{Action, Step, give_ids};
use crate::plans::task::{Stage, Task};
use crate::plans::znode_change::{ZnodeChange, ZnodeOp};
use crate::repair::job::Job;
use crate::repair::journal::{Event, FixedPlan, Identity, VERSION};
use crate::repair::report::{Report, TaskReport};

const NODE: &str = "http://ch1:8123";

fn repeatable(name: &str) -> Step {
    Step::new(name, Action::Sql { node: NODE.into(), sql: name.into(), done_if: None })
}

fn once(name: &str) -> Step {
    Step::new(name, Action::Sql { node: NODE.into(), sql: name.into(), done_if: Some(format!("did {name}")) })
}

fn znode(name: &str) -> Step {
    let (op, path, ensemble) = (ZnodeOp::CREATE_EMPTY, name.into(), "default".into());
    Step::new(name, Action::Znode { znode: ZnodeChange { op, path, ensemble, chroot: None, member: None } })
}

fn require(query: &str) -> Step {
    Step::new(query, Action::Require { node: NODE.into(), query: query.into() })
}

fn prove(query: &str) -> Step {
    Step::new(query, Action::Prove { node: NODE.into(), query: query.into() })
}

fn decision(then: Vec<Step>) -> Step {
    Step::new("Decide.", Action::Confirm { needs_id: true, then })
}

fn clean_up(name: &str) -> Step {
    Step::new("Clean up.", Action::CleanUp { then: vec![repeatable(name)] })
}

/// `key` is its database, and then anything.
fn job(key: &str, stage: Stage, mut steps: Vec<Step>) -> Job {
    guard(key, key, NODE, 1, &mut steps);
    give_ids(key, &mut steps);
    let task = Task { key: key.into(), title: key.into(), stage, home: Some(NODE.into()), steps };
    Job { task, database: Some(key[..1].into()), diagnosis: Vec::new() }
}

/// As with `--yes`: the clean-ups are accepted, and the decisions are not.
fn plan(jobs: Vec<Job>) -> FixedPlan {
    let clean_ups = jobs.iter().flat_map(Job::questions).filter(|step| step.description == "Clean up.");
    let accepted = clean_ups.map(|step| step.id.clone()).collect();
    let identity = Identity { cluster: "c".into(), scope: "s".into() };
    FixedPlan { version: VERSION, id: "id".into(), since: 0, identity, accepted, jobs }
}

fn table(steps: Vec<Step>) -> FixedPlan {
    plan(vec![job("d.t", Stage::Table, steps)])
}

fn failure(cause: Cause, code: u32) -> Failure {
    Failure { code: Some(code), ..Failure::new(cause, format!("Code: {code}")) }
}

fn is_closed(world: &World, task: usize) -> bool {
    world.events.borrow().contains(&Event::Closed { task })
}

/// Also returns each task's effects, in order. Those whose names end in `+` may be repeated.
fn random_plan(seed: u64) -> (FixedPlan, Vec<Vec<String>>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut jobs, mut effects) = (Vec::new(), Vec::new());
    for task in 0..random.usize(1..7) {
        let (mut steps, mut names) = (Vec::new(), Vec::new());
        for step in 0..random.usize(1..5) {
            let kind = random.usize(..4);
            let name = format!("{task}.{step}{}", if kind == 0 { "+" } else { "" });
            steps.extend(match kind {
                0 => vec![repeatable(&name), decision(vec![once("not accepted")])],
                1 => vec![require(&format!("not {name}")), once(&name)],
                2 => vec![require("not anything"), require(&format!("not {name}")), znode(&name)],
                _ => vec![once(&name)],
            });
            names.push(name);
        }
        steps.extend([prove(&format!("did {}", names[0])), clean_up(&format!("{task}.clean+"))]);
        names.push(format!("{task}.clean+"));
        jobs.push(job(&format!("d{task}"), if task < 5 { Stage::Table } else { Stage::Database }, steps));
        effects.push(names);
    }
    (plan(jobs), effects)
}

fn assert_carried_out(world: &World, expected: &[Vec<String>], context: &str) {
    for (task, names) in expected.iter().enumerate() {
        let mut own = world.effects.borrow().clone();
        own.retain(|effect| effect.starts_with(&format!("{task}.")));
        own.dedup_by(|a, b| a == b && a.ends_with('+'));
        assert_eq!(&own, names, "{context}");
        assert_eq!(world.times(&format!("take d{task}")), 1, "{context}");
    }
    assert!(world.marks().is_empty() && world.times("not accepted") == 0, "{context}");
    let effects = world.effects.borrow();
    let last_stage = effects.iter().skip_while(|effect| !effect.starts_with("5."));
    assert!(
        last_stage
            .filter(|effect| effect.starts_with(char::is_numeric))
            .all(|effect| effect.starts_with("5."))
    );
}

#[tokio::test(start_paused = true)]
async fn a_death_at_any_point_neither_repeats_nor_skips_a_step() {
    for seed in 0..3 {
        let (plan, expected) = random_plan(seed);
        for points in 1.. {
            let (world, context) = (World::seeded(seed, Some(8)), format!("seed {seed}, point {points}"));
            world.points_left.set(Some(points));
            let first = world.run(&plan).await;
            assert_eq!(world.run(&plan).await, Some([].into()), "{context}");
            assert_carried_out(&world, &expected, &context);
            if first.is_some() {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nor_do_deaths_while_resuming() {
    for seed in 0..50 {
        let ((plan, expected), world) = (random_plan(seed), World::seeded(seed, Some(8)));
        let halts = loop {
            world.points_left.set(Some(world.random.borrow_mut().usize(1..60)));
            if let Some(halts) = world.run(&plan).await {
                break halts;
            }
        };
        assert_eq!(halts, [].into(), "seed {seed}");
        assert_carried_out(&world, &expected, &format!("seed {seed}"));
    }
}

#[tokio::test(start_paused = true)]
async fn four_tasks_run_side_by_side() {
    let world = World::seeded(0, None);
    world
        .run(&plan(
            (0..9).map(|task| job(&format!("d{task}"), Stage::Table, vec![repeatable("a")])).collect(),
        ))
        .await;
    assert_eq!(world.most_at_once.get(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_stops_before_any_change_is_closed_without_its_mark() {
    let denied = (String::from("denied"), failure(Cause::MissingGrant, 497));
    for (first, is_failure) in
        [(require("did never"), false), (znode("outdated"), false), (once("denied"), true)]
    {
        let world = World::seeded(0, None);
        world.failures.borrow_mut().push(denied.clone());
        let halts = world.run(&table(vec![first, once("a")])).await.unwrap();
        assert_eq!((halts[&0].is_failure, world.times("a"), world.times("take d.t")), (is_failure, 0, 1));
        assert!(is_closed(&world, 0) && world.marks().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_gives_way_is_closed_and_is_a_loose_end_until_another_has_finished() {
    let plan = table(vec![once("a"), Step { else_plan_anew: true, ..require("did never") }, once("b")]);
    let world = World::seeded(0, None);
    let halts = world.run(&plan).await.unwrap();
    assert!(halts[&0].calls_for_new_plan && is_closed(&world, 0) && world.marks().is_empty());
    assert_eq!((world.times("a"), world.times("b")), (1, 0));

    let mut report = Report::new("journal".as_ref());
    let task = |halt| TaskReport::of(&plan.jobs[0], &plan.accepted, (&world.progress(), 0), halt);
    report.tasks.push(task(halts.get(&0)));
    assert!(report.has_loose_ends());
    report.tasks.push(task(None));
    assert!(!report.has_loose_ends());
}

#[tokio::test(start_paused = true)]
async fn a_mark_of_another_plan_stops_the_task_and_stays() {
    let world = World::seeded(0, None);
    world.failures.borrow_mut().push(("take d.t".into(), failure(Cause::Other, 57)));
    let halts = world.run(&table(vec![once("a")])).await.unwrap();
    assert!(!halts[&0].is_failure && halts[&0].reason.contains("Another recovery") && is_closed(&world, 0));
    assert_eq!((world.times("a"), world.times("release d.t")), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failed_proof_keeps_mark_and_copies_and_holds_back_only_what_depends_on_it() {
    let plan = plan(vec![
        job("d.t", Stage::Table, vec![once("a"), prove("did by hand"), clean_up("clean")]),
        job("d.u", Stage::Table, vec![once("sibling")]),
        job("d", Stage::Database, vec![once("own database")]),
        job("e", Stage::Database, vec![once("other database")]),
        job("server", Stage::Server, vec![once("server")]),
    ]);
    let world = World::seeded(0, None);
    let halts = world.run(&plan).await.unwrap();
    let halted: Vec<_> = halts.iter().map(|(task, halt)| (*task, halt.is_failure)).collect();
    assert_eq!(halted, [(0, true), (2, false), (4, false)]);
    let times =
        ["clean", "sibling", "own database", "other database", "server"].map(|name| world.times(name));
    assert_eq!((times, world.marks()), ([0, 1, 0, 1, 0], ["d.t".to_owned()].into()));

    world.effects.borrow_mut().push("by hand".into());
    assert_eq!(world.run(&plan).await, Some([].into()));
    assert_eq!((world.times("a"), world.times("clean"), world.marks()), (1, 1, [].into()));
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_needs_the_proofs_inside_a_decision() {
    let world = World::seeded(0, None);
    world.run(&table(vec![once("copy"), decision(vec![once("a"), prove("did a")]), clean_up("clean")])).await;
    assert_eq!((world.times("copy"), world.times("clean")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn resuming_looks_again_at_the_checks_and_at_the_mark() {
    let plan = table(vec![once("a"), require("not meddling"), once("b")]);
    for (meanwhile, reason) in [("meddling", "no longer as the plan"), ("release d.t", "mark was removed")] {
        let world = World::seeded(0, None);
        world.failures.borrow_mut().push(("b".into(), failure(Cause::Other, 1)));
        assert!(world.run(&plan).await.unwrap()[&0].is_failure);
        world.effects.borrow_mut().push(meanwhile.into());
        let halts = world.run(&plan).await.unwrap();
        assert!(
            halts[&0].reason.contains(reason) && world.times("b") == 0 && !is_closed(&world, 0),
            "{halts:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_sync_is_repeated_without_end() {
    for (name, step, ends) in [
        ("SYSTEM SYNC REPLICA t", repeatable as fn(&str) -> Step, true),
        ("ALTER", repeatable, false),
        ("ALTER", once, false),
    ] {
        let world = World::seeded(0, None);
        world.failures.replace(vec![(name.into(), failure(Cause::Timeout, 159)); 30]);
        assert_eq!(world.run(&table(vec![step(name)])).await.unwrap().is_empty(), ends);
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_lets_the_current_step_end() {
    let world = World::seeded(0, None);
    let halts = world.run(&table(vec![once("interrupt"), once("a")])).await.unwrap();
    assert!(!halts[&0].is_failure && !is_closed(&world, 0));
    assert_eq!((world.times("interrupt"), world.times("a")), (1, 0));
}
