//! A plan as a script for clickhouse-client, which stays on one server and can neither wait nor change a znode.
//!
//! So the script is cut into parts, each for one server, with its checks and then at most one change. The part that
//! failed can always be run again. The comments that start with `--$` are a shell script that runs the parts in turn.
//! Every other comment that holds text from the cluster starts with `--` and three spaces, so none can pass for those.

use super::{steps, summary};
use crate::base::text::{literal, printable, shell_word};
use crate::plans::explanation::{Explanation, ServerIdentity};
use crate::plans::step::{Action, Step};

const RUNNER: &str = include_str!("runner.sh");

const HOW_TO_RUN: &str = r#"
-- Save this as plan.sql. One command then sends each part to its server, waits where a step says so, and stops at
-- the first failure. Whatever follows plan.sql, such as --user admin, goes to clickhouse-client:
--
--     sed -n 's/^--\$ //p' plan.sql | sh -s plan.sql
--
-- Or paste one part at a time, as one block, into a client on its server. If it fails, go no further: only
-- that part may be tried again. Decisions, clean-ups and advice are comments: read them, since nothing runs them.
--
-- How each server is reached. Add --port if it is not the usual one:"#;

pub fn script(explanation: &Explanation) -> String {
    let mut script = Script { servers: &explanation.servers, ..Script::default() };
    for entry in &explanation.shards {
        script.end_part();
        script.lines.push(String::new());
        script.comment([format!("== {}", entry.title)]);
        script.comment(entry.diagnosis.iter().map(|line| format!("- {line}")));
        for (step, number) in entry.steps.iter().zip(1..) {
            script.add(&format!("{number}."), &entry.title, step);
        }
    }
    script.end_part();
    let mut head: Vec<String> = summary::lines(explanation).iter().map(|line| comment(line)).collect();
    if script.parts > 0 {
        head.push(HOW_TO_RUN.to_owned());
        head.extend(script.nodes.iter().zip(1..).map(|(node, number)| script.client_line(node, number)));
        head.push("--".to_owned());
        head.extend(RUNNER.lines().map(|line| format!("--$ {line}")));
        script
            .lines
            .push("--$ echo 'The last part has run. Decisions and clean-ups were left out.'".to_owned());
    }
    head.into_iter().chain(script.lines).map(|line| line + "\n").collect()
}

#[derive(Default)]
struct Script<'a> {
    servers: &'a [ServerIdentity],
    lines: Vec<String>,
    /// In the order of their first use, which numbers them.
    nodes: Vec<&'a str>,
    parts: usize,
    open: Option<Part<'a>>,
    /// The server of the latest part that had one.
    latest_node: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part<'a> {
    On(&'a str),
    ByHand,
}

impl<'a> Script<'a> {
    fn add(&mut self, number: &str, title: &str, step: &'a Step) {
        let about = |what: &str| format!("{title}, step {number} {what}: {}", step.description);
        // The runner and the comments rely on each statement being one line.
        let is_one_line =
            step.commands().iter().all(|(_, line)| !line.contains(|c: char| c.is_ascii_control()));
        let (node, check, sql) = match &step.action {
            Action::Confirm { .. } | Action::CleanUp { .. } | Action::Manual => {
                return self.comment(steps::of_one(number, step));
            }
            Action::Require { node, query } | Action::Prove { node, query } if is_one_line => {
                (node, Some(throw_unless(query, &about("Not so"))), None)
            }
            Action::Wait { node, query } if is_one_line => {
                (node, Some(throw_unless(query, &about("Not yet, so run this part again"))), None)
            }
            Action::Sql { node, sql, done_if } if is_one_line => {
                let message = about("Done already, so go on with the first part that has not run");
                (node, done_if.as_ref().map(|query| throw_if(&returns_one(query), &message)), Some(sql))
            }
            _ => {
                if self.open != Some(Part::ByHand) {
                    self.begin_by_hand(&about("SQL cannot do this, so do it by hand"));
                }
                return self.comment(steps::of_one(number, step));
            }
        };
        if self.open != Some(Part::On(node)) {
            self.begin_on(node);
        }
        self.comment(steps::heading(number, step));
        self.lines.extend(check);
        // A statement may be safe to repeat at once, and not after the next one has run.
        if let Some(sql) = sql {
            self.lines.extend(["-- The change:".to_owned(), format!("{sql};")]);
            self.end_part();
        }
    }

    fn begin_on(&mut self, node: &'a str) {
        self.end_part();
        self.parts += 1;
        if !self.nodes.contains(&node) {
            self.nodes.push(node);
        }
        let server = self.nodes.iter().take_while(|known| **known != node).count() + 1;
        let (part, test) = (self.parts, self.test_for(node));
        let message = format!("Part {part} is for {node}. Go on there.");
        self.lines.push(String::new());
        // With nothing to tell the servers apart, a script that is pasted whole must stop wherever they change.
        if self.latest_node.replace(node).is_some_and(|latest| latest != node) && test.is_none() {
            self.lines.push(throw_if("1", &message));
        }
        self.lines.push(format!(r#"--$ part {part} server_{server} "$@""#));
        self.comment([format!("On {node}")]);
        self.lines.extend(test.map(|test| throw_unless(&test, &message)));
        self.open = Some(Part::On(node));
    }

    fn begin_by_hand(&mut self, message: &str) {
        self.end_part();
        self.parts += 1;
        self.lines.extend([String::new(), format!("--$ by_hand {}", self.parts), throw_if("1", message)]);
        self.open = Some(Part::ByHand);
    }

    fn end_part(&mut self) {
        if self.open.take().is_some() {
            self.lines.push(format!("-- End of part {}.", self.parts));
        }
    }

    fn comment(&mut self, lines: impl IntoIterator<Item = String>) {
        self.lines.extend(lines.into_iter().map(|line| comment(&line)));
    }

    /// A query that returns 1 on this server, and on no other that is watched.
    fn test_for(&self, node: &str) -> Option<String> {
        let own = identity_test(self.servers.iter().find(|server| server.node == node)?)?;
        let mut others = self.servers.iter().filter(|server| server.node != node);
        let is_shared = others.any(|other| identity_test(other).as_ref() == Some(&own));
        (!is_shared).then_some(own)
    }

    fn client_line(&self, node: &str, number: usize) -> String {
        let server = self.servers.iter().find(|server| server.node == node);
        let host = shell_word(server.map_or(node, |server| &server.host));
        let secure = if server.is_some_and(|server| server.is_secure) { " --secure" } else { "" };
        let node = printable(node);
        format!(r#"--$ server_{number}() {{ clickhouse-client --host {host}{secure} "$@"; }} # {node}"#)
    }
}

/// Servers restored from one image share a UUID, and each shard may have a replica of the same name.
fn identity_test(server: &ServerIdentity) -> Option<String> {
    let uuid = server.uuid.iter().map(|uuid| format!("toString(serverUUID()) = {}", literal(uuid)));
    let macros = server.macros.iter().map(|(name, value)| {
        format!("({}, {}) IN (SELECT macro, substitution FROM system.macros)", literal(name), literal(value))
    });
    let tests: Vec<String> = uuid.chain(macros).collect();
    (!tests.is_empty()).then(|| format!("SELECT {}", tests.join(" AND ")))
}

/// A query with no rows gives NULL, which `throwIf` would let pass.
fn returns_one(query: &str) -> String {
    format!("ifNull(({query}) = 1, 0)")
}

fn throw_unless(query: &str, message: &str) -> String {
    throw_if(&format!("NOT {}", returns_one(query)), message)
}

fn throw_if(condition: &str, message: &str) -> String {
    format!("SELECT throwIf({condition}, {}) FORMAT Null;", literal(&printable(message)))
}

fn comment(line: &str) -> String {
    format!("--   {}", printable(line)).trim_end().to_owned()
}
