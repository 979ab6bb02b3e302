//! Advice for faults whose cure lies in a server's configuration, or needs a person's judgement.

use super::builder::{Plan, node, table};
use super::case::Case;
use crate::base::text::literal;
use crate::diagnosis::subject::Subject;
use crate::model::cause::FaultCause;
use crate::model::view::Replica;

pub fn duplicate_name(plan: &mut Plan, replica: &Replica<'_>) {
    let (name, loser) = (replica.name, node(replica));
    let holder = replica.rival.map_or("the other server", |address| address.shown.as_str());
    plan.advise(format!(
        "Decide which server is meant to be {name}. {holder} is so now, and {loser} waits to take its place. Stop \
         the one that is not, and keep a copy of its data directory: it may hold rows of its own."
    ))
    .risk(format!(
        "Never drop the table on either, or delete is_active: they share the znodes of {name}, so the other would \
         lose them too."
    ));
    plan.advise(
        "Give the stopped server a `replica` macro of its own and an empty data directory, start it, and create its \
         tables anew. They fetch their rows from the others.",
    );
}

pub fn intersecting_parts(case: &Case<'_>, plan: &mut Plan, replica: &Replica<'_>) {
    let (name, path) = (replica.name, case.replica_path(replica));
    let directories = [format!("{path}/queue"), format!("{path}/parts"), format!("{}/log", case.table.path)];
    plan.advise(format!(
        "Keep a copy of the table's directory on every replica. Then find the two parts' names in the znodes: SELECT \
         path, name, value FROM system.zookeeper WHERE path IN ({}). Look for them in system.parts on every replica.",
        directories.map(|directory| literal(&directory)).join(", ")
    ));
    plan.advise(format!(
        "If one of them is only named by a queue or log entry, and no replica has it, save that entry's text, delete \
         its znode, and run SYSTEM RESTART REPLICA {} on {}. If both exist, they share rows: copy each replica's \
         rows to a table that is not replicated, and rebuild {name} from the most complete replica.",
        table(replica),
        node(replica)
    ))
    .destructive("A replica silently lacks the rows of a real part whose entry is deleted.");
}

pub fn stuck_statements(case: &Case<'_>, plan: &mut Plan) {
    for condition in
        case.conditions.iter().filter(|condition| condition.cause() == Some(FaultCause::DdlStuck))
    {
        let Subject::DatabaseReplica { name, server, .. } = condition.subject else { continue };
        plan.advise(format!(
            "On {}, read the DDLWorker lines in the log, or system.errors. Give it what the statement needs, such as \
             a storage policy, a disk or a setting that its peers have. {name} then retries by itself.",
            server.unwrap_or("that replica's server")
        ))
        .risk("Never move log_ptr or delete the statement's znode: the replica would silently miss the change.");
    }
}
