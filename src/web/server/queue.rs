//! The gates' turns. However many ask, a cluster has one evaluation at a time, with a pause after each.
//!
//! A caller shares only an evaluation that has not begun, so a yes rests on reads that began after the call.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::base::clock::Now;
use crate::base::mutex::lock;
use crate::base::text::span;
use crate::gates::{Gate, GateAnswer, Reason, ReasonKind, Verdict};
use crate::outputs::page::server::{Asked, GateState};

/// The least. A slow evaluation is followed by a third of its own time.
const PAUSE: Duration = Duration::from_secs(1);
/// For one evaluation.
const DEADLINE: Duration = Duration::from_secs(15);
/// For a caller, its turn included. It is under the port's own limit, so that the reply can say why.
const PATIENCE: Duration = Duration::from_secs(18);
/// Any answer but a yes is repeated for so long, which spares a cluster that is in trouble.
const REFUSAL_STANDS: Duration = Duration::from_secs(3);
const KEPT_FOR_PAGES: Duration = Duration::from_secs(3600);
/// Different questions that may wait for one cluster. More would not get their turn within `PATIENCE`.
pub const MOST_WAITING: usize = 16;
/// Of those, the ones that only a page wants, so that visitors cannot crowd out a hook.
const MOST_WAITING_FOR_PAGES: usize = 2;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    pub cluster: String,
    pub gate: Gate,
    /// Sorted, and each once.
    pub servers: Vec<String>,
}

/// Its error says what is wrong with the question.
pub type Evaluate = Arc<dyn Fn(Question) -> BoxFuture<'static, Result<GateAnswer, String>> + Send + Sync>;

#[derive(Debug, PartialEq)]
pub struct TooManyQuestions;

struct Turn {
    question: Question,
    evaluate: Evaluate,
    /// It is evaluated even if nobody waits, since the page's next refresh will show it.
    is_for_page: bool,
    reply: watch::Sender<Option<Asked>>,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Turn>,
    running: Option<Question>,
}

#[derive(Default)]
struct Shared {
    /// A cluster has a lane for as long as a task serves it.
    lanes: HashMap<String, Lane>,
    /// With the time at which each was given.
    latest: HashMap<Question, (Instant, Asked)>,
}

#[derive(Clone, Default)]
pub struct GateQueue(Arc<Mutex<Shared>>);

impl GateQueue {
    pub async fn answer(&self, question: Question, evaluate: Evaluate) -> Result<Asked, TooManyQuestions> {
        let stands = |(ended, asked): &&(Instant, Asked)| {
            asked.answer.answer != Verdict::Yes && ended.elapsed() < REFUSAL_STANDS
        };
        let refusal = lock(&self.0).latest.get(&question).filter(stands).map(|(_, asked)| asked.clone());
        if let Some(refusal) = refusal {
            return Ok(refusal);
        }
        let (began, reply) = (Now::read(), self.enqueue(&question, evaluate, false)?);
        let reply = tokio::time::timeout(PATIENCE, received(reply)).await.ok().flatten();
        Ok(reply.unwrap_or_else(|| {
            let why = format!("No answer came within {}, since other questions came first.", span(PATIENCE));
            Asked::new(cannot_tell(&question, why), began)
        }))
    }

    /// Asks unless that is under way, or the lane is busy. The future only waits for the answer.
    pub fn ask_for_page(&self, question: &Question, evaluate: Evaluate) -> impl Future<Output = ()> + use<> {
        let is_new = !self.state(question).is_being_asked;
        let reply = is_new.then(|| self.enqueue(question, evaluate, true).ok()).flatten();
        async move {
            if let Some(reply) = reply {
                received(reply).await;
            }
        }
    }

    /// Costs the cluster nothing.
    pub fn state(&self, question: &Question) -> GateState {
        let shared = lock(&self.0);
        let is_being_asked = shared.lanes.get(&question.cluster).is_some_and(|lane| {
            lane.running
                .iter()
                .chain(lane.waiting.iter().map(|turn| &turn.question))
                .any(|own| own == question)
        });
        GateState {
            gate: question.gate,
            latest: shared.latest.get(question).map(|(_, asked)| asked.clone()),
            is_being_asked,
        }
    }

    fn enqueue(
        &self,
        question: &Question,
        evaluate: Evaluate,
        is_for_page: bool,
    ) -> Result<watch::Receiver<Option<Asked>>, TooManyQuestions> {
        let mut shared = lock(&self.0);
        let lane = shared.lanes.entry(question.cluster.clone()).or_insert_with(|| {
            // A task of its own, so that a caller who leaves cannot skip the pause.
            tokio::spawn(self.clone().serve(question.cluster.clone()));
            Lane::default()
        });
        lane.waiting.retain(Turn::is_wanted);
        if let Some(turn) = lane.waiting.iter().find(|turn| turn.question == *question) {
            return Ok(turn.reply.subscribe());
        }
        let for_pages = lane.waiting.iter().filter(|turn| turn.is_for_page).count();
        if lane.waiting.len() >= MOST_WAITING || is_for_page && for_pages >= MOST_WAITING_FOR_PAGES {
            return Err(TooManyQuestions);
        }
        let (reply, receiver) = watch::channel(None);
        lane.waiting.push_back(Turn { question: question.clone(), evaluate, is_for_page, reply });
        Ok(receiver)
    }

    async fn serve(self, cluster: String) {
        while let Some(Turn { question, evaluate, reply, .. }) = self.next_turn(&cluster) {
            let (began, stopwatch) = (Now::read(), Instant::now());
            // Spawned, so that a panic does not leave the lane without its task.
            let evaluation = tokio::spawn(tokio::time::timeout(DEADLINE, evaluate(question.clone())));
            let answer = match evaluation.await {
                Ok(Ok(answer)) => answer,
                Ok(Err(_)) => Err(format!("The cluster could not be read within {}.", span(DEADLINE))),
                Err(_) => Err("The evaluation failed. See the daemon's log.".to_owned()),
            };
            let asked = Asked::new(answer.unwrap_or_else(|why| cannot_tell(&question, why)), began);
            self.keep(question, asked.clone());
            reply.send_replace(Some(asked));
            tokio::time::sleep(PAUSE.max(stopwatch.elapsed() / 3)).await;
        }
    }

    fn next_turn(&self, cluster: &str) -> Option<Turn> {
        let mut shared = lock(&self.0);
        let lane = shared.lanes.get_mut(cluster)?;
        lane.waiting.retain(Turn::is_wanted);
        let turn = lane.waiting.pop_front();
        match &turn {
            Some(turn) => lane.running = Some(turn.question.clone()),
            None => drop(shared.lanes.remove(cluster)),
        }
        turn
    }

    fn keep(&self, question: Question, asked: Asked) {
        let mut shared = lock(&self.0);
        if let Some(lane) = shared.lanes.get_mut(&question.cluster) {
            lane.running = None;
        }
        // Sets of servers are countless, and no page shows them.
        shared.latest.retain(|question, (ended, _)| {
            let kept_for = if question.servers.len() == 1 { KEPT_FOR_PAGES } else { REFUSAL_STANDS };
            ended.elapsed() < kept_for
        });
        shared.latest.insert(question, (Instant::now(), asked));
    }
}

impl Turn {
    fn is_wanted(&self) -> bool {
        self.is_for_page || self.reply.receiver_count() > 0
    }
}

async fn received(mut reply: watch::Receiver<Option<Asked>>) -> Option<Asked> {
    reply.wait_for(Option::is_some).await.ok()?.clone()
}

pub fn cannot_tell(question: &Question, why: String) -> GateAnswer {
    GateAnswer {
        gate: question.gate,
        cluster: question.cluster.clone(),
        servers: question.servers.clone(),
        answer: Verdict::Unknown,
        summary: "Cannot tell.".to_owned(),
        reasons: vec![Reason { kind: ReasonKind::Unseen, database: None, table: None, summary: why }],
        notes: Default::default(),
        downtime: None,
    }
}
