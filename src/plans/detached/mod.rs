//! Rows that ClickHouse has detached on every replica.
//!
//! No statement attaches a directory whose name has a prefix. So one plan picks the directories that hold each row
//! once, and has a person rename them. The new name marks them as staged, and the next plan attaches those.

mod choice;
mod staged;

use self::choice::Leftover;
use super::builder::{Plan, node};
use super::case::Case;
use super::holdings::Holdings;
use super::part_steps::say_obstacle;
use super::step::Step;
use crate::base::text::shell_word;
use crate::diagnosis::condition::Kind;
use crate::diagnosis::detached::missed_directories;
use crate::model::detached::{SPARE_PREFIX, staged_name};
use crate::model::evidence::Local;

pub fn plan(case: &Case<'_>, plan: &mut Plan) {
    // An unfinished recovery has the same rows in a side table, and they must come back only once.
    let is_being_rescued = case.table.replicas.iter().any(|replica| {
        matches!(case.local(replica), Some(Local::Table { side_tables, .. }) if !side_tables.is_empty())
    });
    // Other steps would change the parts that this rests on.
    if is_being_rescued || !case.has_fault(Kind::RowsDetached) || plan.steps.iter().any(Step::is_runnable) {
        return;
    }
    if let Err(fact) = Holdings::of(case).and_then(|holdings| bring_back(case, plan, &holdings)) {
        say_obstacle(plan, &fact);
        plan.advise(
            "Copy detached/ of the replica that is named above. It may be the only copy of those rows.",
        );
    }
}

fn bring_back(case: &Case<'_>, plan: &mut Plan, holdings: &Holdings<'_>) -> Result<(), String> {
    holdings.require_no_patches()?;
    let leftovers = choice::leftovers(case, holdings);
    if leftovers.iter().any(Leftover::is_staged) {
        return staged::plan(case, plan, holdings, &leftovers);
    }
    let choice = choice::choose(holdings, &leftovers, &missed_directories(case.table));
    for fact in &choice.obstacles {
        plan.say(fact.clone());
    }
    if choice.picks.is_empty() {
        return Err("every detached part shares blocks with a part that the table has".to_owned());
    }
    // First, so that no later plan takes one of them for rows that are still missing.
    for spare in choice.spares.iter().filter(|spare| !choice.is_doubtful(spare)) {
        set_aside(plan, spare);
    }
    for pick in choice.picks.iter().filter(|pick| pick.risks.is_empty()) {
        stage(plan, pick.leftover);
    }
    for pick in choice.picks.iter().filter(|pick| !pick.risks.is_empty()) {
        let Leftover { replica, directory, part, .. } = pick.leftover;
        let decision = format!(
            "Decide whether the rows of detached/{} on {} are to come back. If not, remove its copies with ALTER TABLE \
             ... DROP DETACHED PART.",
            directory.name, replica.name
        );
        let rename = |plan: &mut Plan| {
            choice
                .spares
                .iter()
                .filter(|spare| spare.part.overlaps(part))
                .for_each(|spare| set_aside(plan, spare));
            stage(plan, pick.leftover);
        };
        plan.confirm(decision, rename).risk(pick.risks.join(" "));
    }
    plan.advise(format!(
        "Then run `replwatch repair` again, or `{}`. That plan attaches the renamed parts, once. Attach none by hand.",
        case.table.explain_command()
    ));
    Ok(())
}

fn stage(plan: &mut Plan, leftover: &Leftover<'_>) {
    let name = staged_name(leftover.reason, &leftover.part);
    rename(plan, leftover, &name, "to make it ready for attaching");
}

fn set_aside(plan: &mut Plan, leftover: &Leftover<'_>) {
    let name = format!("{SPARE_PREFIX}{}", leftover.directory.name);
    rename(plan, leftover, &name, "since other parts have its rows");
}

fn rename(plan: &mut Plan, Leftover { replica, directory, .. }: &Leftover<'_>, name: &str, why: &str) {
    let path = directory.path.trim_end_matches('/');
    let target = format!("{}/{name}", path.rsplit_once('/').map_or(".", |(parent, _)| parent));
    plan.advise(format!(
        "In a shell on {} ({}), rename {} {why}: mv -n {} {}",
        replica.name,
        node(replica),
        directory.name,
        shell_word(path),
        shell_word(&target)
    ));
}
