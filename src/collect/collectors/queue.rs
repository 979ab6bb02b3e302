//! Replication queues, aggregated on the server: a million entries come back as a few rows.

use crate::base::failure::Failure;
use crate::base::parse::error_text;
use crate::collect::collector::{Collector, OfTable};
use crate::collect::watch::Poll;
use crate::model::collector::CollectorId;
use crate::model::reading::ByTable;
use crate::model::replica::{EntryGroup, ServerReplicas, TableQueue, Work};

#[derive(Default)]
pub struct Queue;

impl Collector for Queue {
    type Output = ByTable<TableQueue>;
    const ID: CollectorId = CollectorId::Queue;

    async fn collect(&mut self, poll: Poll<'_>) -> Result<Self::Output, Failure> {
        let server = poll.server()?;
        let mut queues = Self::Output::default();
        let all_empty = |found: &ServerReplicas| found.replicas.iter().all(|replica| replica.queue_size == 0);
        if poll.watch.snapshot.borrow().replicas.current(poll.target).is_some_and(all_empty) {
            return Ok(queues);
        }
        // Retries back off for at most five minutes.
        let old_seconds = poll.setup.slow_interval().as_secs();
        let groups = format!(
            "SELECT database, table, type AS kind, \
            last_exception != '' AND now() - last_attempt_time < 600 AS failing, count() AS entries, \
             countIf(now() - create_time > {old_seconds}) AS old_entries, \
            greatest(now() - min(create_time), 0) AS oldest_seconds, argMin(new_part_name, create_time) AS part, \
                        argMinIf(new_part_name, create_time, is_currently_executing) AS executing_part, \
            maxIf(greatest(now() - create_time, 0), is_currently_executing) AS executing_seconds, \
            argMin(source_replica, create_time) AS source, \
            argMin(substring(last_exception, 1, 600), create_time) AS exception, \
            argMin(substring(postpone_reason, 1, 300), create_time) AS postponed_because \
            FROM system.replication_queue GROUP BY database, table, kind, failing, \
            extract(substring(last_exception, 1, 60), 'Code: ([0-9]+)'), postpone_reason = ''"
        );
        for row in server.client.rows::<OfTable<EntryGroup>>(&groups).await? {
            let group = EntryGroup { exception: error_text::gist(&row.value.exception), ..row.value };
            queues.entry(&row.database, &row.table).groups.push(group);
        }
        let mut running = "SELECT database, table, result_part_name AS part, \
             bytes_read_uncompressed + bytes_written_uncompressed AS bytes \
            FROM system.merges"
            .to_owned();
        if server.info.schema.has_table("replicated_fetches") {
            running += " UNION ALL SELECT database, table, result_part_name AS part, bytes_read_compressed AS bytes \
                        FROM system.replicated_fetches";
        }
        for row in server.client.rows::<OfTable<Work>>(&running).await? {
            queues.entry(&row.database, &row.table).running.push(row.value);
        }
        Ok(queues)
    }
}
