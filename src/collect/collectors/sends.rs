//! The queues of a server's Distributed tables.

use std::time::Duration;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::parse::error_text;
use crate::base::row::{flag, number};
use crate::base::text::one_line;
use crate::collect::collector::{Collector, OfTable};
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::reading::ByTable;
use crate::model::sends::SendQueue;
use crate::model::setup::Setup;

const ANY_FILES: &str = "SELECT metric FROM system.metrics \
    WHERE metric IN ('DistributedFilesToInsert', 'BrokenDistributedFilesToInsert') AND value != 0";

#[derive(Default)]
pub struct Sends {
    found_files: bool,
}

#[derive(Deserialize)]
struct Row {
    data_path: String,
    #[serde(deserialize_with = "flag")]
    is_blocked: bool,
    #[serde(deserialize_with = "number")]
    files: u64,
    #[serde(deserialize_with = "number")]
    broken_files: u64,
    error: String,
}

impl Collector for Sends {
    type Output = ByTable<Vec<SendQueue>>;
    const ID: CollectorId = CollectorId::Sends;

    fn period(setup: &Setup, _: &str) -> Option<Duration> {
        Some(setup.interval * 4)
    }

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        let (client, schema) = (&server.client, &server.info.schema);
        let mut queues: Self::Output = ByTable::default();
        if !schema.has_table("distribution_queue") {
            return Ok(queues);
        }
        // The server walks all its tables to list the queues, so its totals are asked first.
        if !self.found_files && client.rows::<serde::de::IgnoredAny>(ANY_FILES).await?.is_empty() {
            return Ok(queues);
        }
        let sql = format!(
            "SELECT database, table, data_path, is_blocked, data_files AS files, {} AS broken_files, \
             substringUTF8(last_exception, 1, 1500) AS error FROM system.distribution_queue \
             WHERE files > 0 OR broken_files > 0",
            schema.column_or("distribution_queue", "broken_data_files", "0")
        );
        let rows = client.rows::<OfTable<Row>>(&sql).await?;
        self.found_files = !rows.is_empty();
        for OfTable { database, table, value } in rows {
            if poll.setup.cluster.tables.allows(&database, &table) {
                queues.entry(&database, &table).push(queue_of(&value));
            }
        }
        Ok(queues)
    }
}

fn queue_of(row: &Row) -> SendQueue {
    let directory = row.data_path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    SendQueue {
        // Without `use_compact_format_in_distributed_parts_names`, it begins with a user and a password.
        destination: directory.rsplit('@').next().unwrap_or_default().to_owned(),
        files: row.files,
        broken_files: row.broken_files,
        is_stopped: row.is_blocked,
        error: reason(&row.error),
        unreachable: unreachable_addresses(&row.error),
    }
}

/// "All connection tries failed" is said of a missing table too. The first try tells which it is.
fn reason(exception: &str) -> String {
    let tries = exception.split_once("All connection tries failed. Log:").map(|(_, tries)| tries.trim());
    let gist = error_text::gist(tries.filter(|tries| !tries.is_empty()).unwrap_or(exception));
    // The file's path follows, and may hold a password.
    let without_path = gist.split("While sending").next().unwrap_or_default();
    one_line(without_path.trim_end_matches([':', ' ', '.']), 200)
}

fn unreachable_addresses(exception: &str) -> Vec<String> {
    let is_address = |word: &&str| {
        word.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
    };
    let of_the_network = exception.lines().filter(|line| line.contains("NetException"));
    let words = of_the_network.flat_map(|line| line.split([' ', '(', ')', ',']));
    let mut addresses: Vec<String> = words.filter(is_address).map(str::to_owned).collect();
    addresses.sort();
    addresses.dedup();
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failing(directory: &str, tries: &str) -> SendQueue {
        let data_path = format!("/data/store/d15/{directory}/");
        let error = format!(
            "Code: 279. DB::NetException: All connection tries failed. Log: \n\n{tries}\n\n\
             : While sending {data_path}1.bin. (ALL_CONNECTION_TRIES_FAILED) (version 25.8.2.1)"
        );
        queue_of(&Row { data_path, is_blocked: false, files: 3, broken_files: 0, error })
    }

    #[test]
    fn a_server_that_is_away_is_told_from_one_that_lacks_the_table() {
        let refused = "Code: 210. DB::NetException: Connection refused (ch2:9000). (NETWORK_ERROR)";
        let away = failing("shard2_replica1", &format!("{refused}\n{refused}"));
        assert_eq!((away.destination.as_str(), away.error.as_str()), ("shard2_replica1", refused));
        assert_eq!(away.unreachable, ["ch2:9000"]);

        let missing = "There is no table `d`.`t` on server: ch2:9000";
        let lacking = failing("shard2_replica1", missing);
        assert_eq!((lacking.error.as_str(), lacking.unreachable.len()), (missing, 0));
    }

    #[test]
    fn a_password_in_a_directorys_name_is_not_kept() {
        assert_eq!(failing("user:secret@ch2:9000", "No").destination, "ch2:9000");
        assert_eq!(
            reason("Code: 16. No column: While sending /user:secret@ch2:9000/1.bin"),
            "Code: 16. No column"
        );
    }
}
