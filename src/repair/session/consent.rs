//! Which decisions a person has accepted.

use anyhow::{Result, bail};

use super::request::Request;
use crate::base::text::one_line;
use crate::plans::step::{Action, Step};
use crate::repair::console::{ask, say};
use crate::repair::job::{Accepted, Job};

/// Those that the command line accepts.
pub fn given(request: &Request<'_>, jobs: &[Job]) -> Accepted {
    let is_given = |step: &&Step| request.accept.contains(&step.id) || (request.yes && !needs_id(step));
    jobs.iter().flat_map(Job::questions).filter(is_given).map(|step| step.id.clone()).collect()
}

fn needs_id(step: &Step) -> bool {
    matches!(step.action, Action::Confirm { needs_id: true, .. })
}

/// Whether the job would change something if a person said yes to every question.
pub fn could_run(job: &Job, given: &Accepted) -> bool {
    let is_open_to_a_yes = |step: &&Step| given.contains(&step.id) || !needs_id(step);
    job.changes_something(&job.questions().filter(is_open_to_a_yes).map(|step| step.id.clone()).collect())
}

/// `earlier` are the ids that the journal has seen accepted, so that the same command can be repeated.
pub fn require_known_ids(request: &Request<'_>, jobs: &[Job], earlier: &Accepted) -> Result<()> {
    let is_known =
        |id: &String| earlier.contains(id) || jobs.iter().flat_map(Job::questions).any(|step| step.id == *id);
    let Some(unknown) = request.accept.iter().find(|id| !is_known(id)) else { return Ok(()) };
    let mut known = String::new();
    for job in jobs {
        for step in job.questions().filter(|step| matches!(step.action, Action::Confirm { .. })) {
            known += &format!(
                "\n  {}  {}",
                step.id,
                one_line(&format!("{}: {}", job.title(), step.description), 300)
            );
        }
    }
    let unknown = one_line(unknown, 40);
    if known.is_empty() {
        bail!("--accept {unknown}: the plan has no decision to accept, and nothing was changed")
    }
    bail!(
        "--accept {unknown}: no decision has this id, and nothing was changed. An id changes with what is at stake. The plan has:{known}"
    )
}

/// Asks about each decision that a plain yes can answer.
pub async fn ask_decisions(jobs: &[Job], accepted: &mut Accepted) {
    let mut asked = Accepted::new();
    for job in jobs {
        while let Some(step) =
            job.open_decisions(accepted).into_iter().find(|step| !needs_id(step) && !asked.contains(&step.id))
        {
            asked.insert(step.id.clone());
            say(&format!("{}: {}", job.title(), step.description));
            step.risk.iter().for_each(|risk| say(&format!("  Risk: {risk}")));
            if ask("Accept this?").await {
                accepted.insert(step.id.clone());
            }
        }
    }
}
