//! The gates' queue, in virtual time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::queue::{Evaluate, GateQueue, MOST_WAITING, Question, TooManyQuestions, cannot_tell};
use crate::gates::{Gate, GateAnswer, Verdict};

const SECOND: Duration = Duration::from_secs(1);

/// A cluster whose evaluation takes some time, and gives what was true when it began.
#[derive(Clone)]
struct Rig {
    queue: GateQueue,
    truth: Arc<Mutex<Verdict>>,
    starts: Arc<Mutex<Vec<Instant>>>,
    takes: Duration,
}

fn question(cluster: &str, server: &str) -> Question {
    Question { cluster: cluster.to_owned(), gate: Gate::OkToStop, servers: vec![server.to_owned()] }
}

impl Rig {
    fn new(takes: Duration) -> Self {
        let truth = Arc::new(Mutex::new(Verdict::Yes));
        Self { queue: GateQueue::default(), truth, starts: Arc::default(), takes }
    }

    fn evaluate(&self) -> Evaluate {
        let rig = self.clone();
        Arc::new(move |question| {
            rig.starts.lock().unwrap().push(Instant::now());
            let (answer, takes) = (*rig.truth.lock().unwrap(), rig.takes);
            Box::pin(async move {
                sleep(takes).await;
                assert_ne!(question.servers, ["panics"]);
                Ok(GateAnswer { answer, ..cannot_tell(&question, String::new()) })
            })
        })
    }

    async fn ask(&self, server: &str) -> Result<Verdict, TooManyQuestions> {
        Ok(self.queue.answer(question("prod", server), self.evaluate()).await?.answer.answer)
    }

    fn evaluations(&self) -> usize {
        self.starts.lock().unwrap().len()
    }
}

#[tokio::test(start_paused = true)]
async fn callers_share_one_evaluation() {
    let rig = Rig::new(SECOND);
    let answers = join_all((0..200).map(|_| rig.ask("r1"))).await;
    assert!(answers.iter().all(|answer| *answer == Ok(Verdict::Yes)));
    assert_eq!(rig.evaluations(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_yes_is_neither_kept_nor_given_to_who_came_after_its_reads_began() {
    let rig = Rig::new(SECOND * 2);
    let late = async {
        sleep(SECOND).await;
        *rig.truth.lock().unwrap() = Verdict::No;
        let during = rig.ask("r1");
        let just_after = async {
            sleep(SECOND + SECOND / 10).await;
            rig.ask("r1").await
        };
        tokio::join!(during, just_after)
    };
    assert_eq!(tokio::join!(rig.ask("r1"), late), (Ok(Verdict::Yes), (Ok(Verdict::No), Ok(Verdict::No))));
}

#[tokio::test(start_paused = true)]
async fn a_no_stands_for_a_moment() {
    let rig = Rig::new(SECOND);
    *rig.truth.lock().unwrap() = Verdict::No;
    assert_eq!(rig.ask("r1").await, Ok(Verdict::No));
    *rig.truth.lock().unwrap() = Verdict::Yes;
    assert_eq!((rig.ask("r1").await, rig.evaluations()), (Ok(Verdict::No), 1));
    sleep(SECOND * 4).await;
    assert_eq!(rig.ask("r1").await, Ok(Verdict::Yes));
}

#[tokio::test(start_paused = true)]
async fn evaluations_keep_their_distance_though_callers_leave() {
    let (rig, mut random) = (Rig::new(SECOND * 2), fastrand::Rng::with_seed(14));
    let callers = (0..500).map(|_| {
        let [comes, stays] = [60_000, 5000].map(|most| Duration::from_millis(random.u64(..most)));
        let (rig, server) = (&rig, format!("r{}", random.u8(..40)));
        async move {
            sleep(comes).await;
            timeout(stays, rig.ask(&server)).await
        }
    });
    join_all(callers).await;
    let starts = rig.starts.lock().unwrap().clone();
    assert!(starts.len() > 10 && starts.windows(2).all(|pair| pair[1] - pair[0] >= SECOND * 3), "{starts:?}");
    sleep(SECOND * 60).await;
    assert_eq!(rig.evaluations(), starts.len(), "nothing is read for callers who have left");
}

#[tokio::test(start_paused = true)]
async fn a_hung_cluster_is_never_a_yes_and_holds_up_no_other() {
    let hung = Rig::new(SECOND * 3600);
    let names: Vec<_> = (0..=MOST_WAITING).map(|number| format!("r{number}")).collect();
    let other = async {
        let answer = hung.queue.answer(question("test", "r1"), Rig::new(SECOND).evaluate());
        timeout(SECOND * 2, answer).await.unwrap().unwrap().answer.answer
    };
    let all = timeout(crate::web::limits::HANDLING_TIME, join_all(names.iter().map(|name| hung.ask(name))));
    let (answers, other) = tokio::join!(all, other);
    let mut answers = answers.expect("each is answered before the port gives up");
    assert_eq!((answers.pop(), other), (Some(Err(TooManyQuestions)), Verdict::Yes));
    assert!(answers.iter().all(|answer| *answer == Ok(Verdict::Unknown)), "{answers:?}");
}

#[tokio::test(start_paused = true)]
async fn a_panic_spoils_only_its_own_answer() {
    let rig = Rig::new(SECOND);
    assert_eq!(tokio::join!(rig.ask("panics"), rig.ask("r1")), (Ok(Verdict::Unknown), Ok(Verdict::Yes)));
}

#[tokio::test(start_paused = true)]
async fn pages_get_their_answers_later_and_cannot_crowd_out_a_hook() {
    let rig = Rig::new(SECOND);
    for number in 0..100 {
        drop(rig.queue.ask_for_page(&question("prod", &format!("r{number}")), rig.evaluate()));
    }
    assert!(rig.queue.state(&question("prod", "r0")).is_being_asked);
    assert_eq!((rig.ask("r50").await, rig.evaluations()), (Ok(Verdict::Yes), 3));
    let state = rig.queue.state(&question("prod", "r0"));
    assert!(state.latest.is_some() && !state.is_being_asked);
}
