//! Which tables take inserts with `insert_quorum`. It is a setting of each query, so it shows only in the default
//! profile, which replwatch's user inherits, and in the log of recent queries.

use futures::future::join_all;
use serde::Deserialize;

use super::servers;
use crate::base::failure::Failure;
use crate::base::parse::error_text::code::UNKNOWN_TABLE;
use crate::collect::watch::Watch;
use crate::gates::evidence::{GateEvidence, InsertQuorum};

const IN_PROFILE: &str =
    "SELECT '' AS target, value AS quorum FROM system.settings WHERE name = 'insert_quorum'";
const IN_RECENT_INSERTS: &str = "SELECT DISTINCT toString(arrayJoin(tables)) AS target, Settings['insert_quorum'] AS quorum \
    FROM system.query_log WHERE event_date >= yesterday() AND event_time > now() - 600 AND query_kind = 'Insert' \
    AND quorum NOT IN ('', '0', '1') LIMIT 50000";

/// The server keeps no query log, or one too old for these columns: `NO_SUCH_COLUMN_IN_TABLE`, `UNKNOWN_IDENTIFIER`.
const NO_SUCH_LOG: [u32; 3] = [UNKNOWN_TABLE, 16, 47];

#[derive(Deserialize)]
struct Use {
    /// `database.table`, with backticks where needed. Empty for every table.
    target: String,
    quorum: String,
}

pub async fn read(watch: &Watch, evidence: &mut GateEvidence) {
    let servers = servers::holders(evidence);
    let reads: Vec<_> =
        servers.iter().flat_map(|server| [IN_PROFILE, IN_RECENT_INSERTS].map(|sql| (server, sql))).collect();
    let uses: Vec<_> = reads.iter().map(|(server, sql)| uses_on(watch, server, sql)).collect();
    for ((server, _), result) in reads.iter().zip(join_all(uses).await) {
        match result {
            Ok(uses) => uses.iter().for_each(|found| apply(evidence, server, found)),
            Err(failure) if failure.code.is_some_and(|code| NO_SUCH_LOG.contains(&code)) => {}
            Err(failure) => {
                _ = evidence
                    .gaps
                    .insert(format!("{server} does not show if insert_quorum is in use: {failure}."))
            }
        }
    }
}

async fn uses_on(watch: &Watch, server: &str, sql: &str) -> Result<Vec<Use>, Failure> {
    let reader = if sql == IN_PROFILE { "gate" } else { "gate-log" };
    servers::connect(watch, reader, server)?.client.rows(sql).await
}

fn apply(evidence: &mut GateEvidence, server: &str, found: &Use) {
    let quorum = match found.quorum.parse() {
        Ok(replicas @ 2..) => InsertQuorum::Replicas(replicas),
        Err(_) if found.quorum == "auto" => InsertQuorum::Majority,
        _ => return,
    };
    let target = crate::base::table_name::parse(&found.target).ok();
    for shard in &mut evidence.shards {
        let mut here = shard.copies.iter().filter(|copy| copy.server == server);
        if here.any(|copy| found.target.is_empty() || target.as_ref() == Some(&copy.local_name)) {
            shard.insert_quorums.insert(quorum);
        }
    }
}
