//! What a named server keeps that replication does not copy.

use serde::Deserialize;

use super::servers;
use crate::base::failure::{Cause, Failure};
use crate::base::row::{flag, number};
use crate::base::text::{identifier, literals};
use crate::collect::collector::{IN_OWN_DATABASES, OfTable};
use crate::collect::collectors::server::may_see_tables;
use crate::collect::watch::{Connection, Watch};
use crate::gates::Gate;
use crate::gates::evidence::{DetachedTable, LocalData, LocalTable};

/// The engines that keep no rows on the server. Any other is taken to keep some, so that a new one is no risk.
const ROWS_ELSEWHERE: &str = "^(System.*|Replicated.*MergeTree|Shared.*|.*View|Dictionary|Merge|Null|Loop|Alias\
    |Distributed|ExternalDistributed|TimeSeries|GenerateRandom|Fuzz.*|Executable.*|FileLog|KeeperMap|URL|S3.*|GCS|OSS\
    |COSN|Azure.*|HDFS|Hive|Hudi|Iceberg.*|DeltaLake.*|Kafka|RabbitMQ|NATS|MySQL|PostgreSQL|MongoDB|Redis|JDBC|ODBC\
    |YTsaurus|ArrowFlight)$";
/// Databases that keep rows on the server, and whose tables `IN_OWN_DATABASES` leaves out.
const OTHER_LOCAL_DATABASES: [&str; 4] = ["Lazy", "SQLite", "MaterializedMySQL", "MaterializedPostgreSQL"];
/// The server's own logs, such as `query_log` and `query_log_0`.
const NOT_A_SYSTEM_LOG: &str = "NOT (database = 'system' AND match(table, '_log(_[0-9]+)?$'))";
/// Some of the server's own tables have engines whose names do not begin with `System`.
const NOT_BUILT_IN: &str = "(database != 'system' OR match(engine, 'MergeTree$|Log$|^Memory$'))";

pub async fn read(watch: &Watch, gate: Gate, server: &str) -> Result<LocalData, Failure> {
    let server = servers::connect(watch, "gate", server)?;
    let mut data = LocalData { tables: read_tables(&server).await?, ..LocalData::default() };
    if gate == Gate::OkToStop {
        // A server flushes its Buffers as it stops.
        let watched = &watch.setup.cluster.tables;
        data.tables.retain(|table| table.engine != "Buffer" && watched.allows(&table.database, &table.table));
        return Ok(data);
    }
    if !may_see_tables(&server.client, "*.*", None).await? {
        return Err(Failure::new(Cause::MissingGrant, "tables are hidden without GRANT SHOW TABLES ON *.*"));
    }
    read_detached(&server, &mut data).await?;
    read_unsent(&server, &mut data).await?;
    #[derive(Deserialize)]
    struct Database {
        name: String,
    }
    let sql =
        format!("SELECT name FROM system.databases WHERE engine IN ({})", literals(OTHER_LOCAL_DATABASES));
    let others = server.client.rows::<Database>(&sql).await?;
    data.unseen
        .extend(others.iter().map(|database| format!("the rows of database {}", identifier(&database.name))));
    Ok(data)
}

async fn read_tables(server: &Connection) -> Result<Vec<LocalTable>, Failure> {
    #[derive(Deserialize)]
    struct Size {
        engine: String,
        /// -1 if the engine does not tell.
        #[serde(deserialize_with = "number")]
        known_rows: i64,
        #[serde(deserialize_with = "number")]
        known_bytes: i64,
    }
    let size = |column: &str| match server.info.schema.has("tables", column) {
        true => format!("ifNull(toInt64({column}), -1)"),
        false => "-1".to_owned(),
    };
    let sql = format!(
        "SELECT database, name AS table, engine, {} AS known_rows, {} AS known_bytes FROM system.tables \
         WHERE {IN_OWN_DATABASES} AND NOT match(engine, '{ROWS_ELSEWHERE}') \
         AND {NOT_A_SYSTEM_LOG} AND {NOT_BUILT_IN}",
        size("total_rows"),
        size("total_bytes"),
    );
    let table = |OfTable { database, table, value }: OfTable<Size>| LocalTable {
        database,
        table,
        engine: value.engine,
        rows: value.known_rows.try_into().ok(),
        bytes: value.known_bytes.try_into().ok(),
    };
    Ok(server.client.rows(&sql).await?.into_iter().map(table).collect())
}

async fn read_detached(server: &Connection, data: &mut LocalData) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Directory {
        name: String,
    }
    #[derive(Deserialize)]
    struct Certainty {
        #[serde(deserialize_with = "flag")]
        is_certain: bool,
    }
    let (client, schema) = (&server.client, &server.info.schema);
    if schema.has_table("detached_parts") {
        let sql = format!("SELECT database, table, name FROM system.detached_parts WHERE {NOT_A_SYSTEM_LOG}");
        for row in client.rows::<OfTable<Directory>>(&sql).await? {
            data.detached_parts.entry((row.database, row.table)).or_default().insert(row.value.name);
        }
    } else {
        data.unseen.push("its detached parts".to_owned());
    }
    if !schema.has_table("detached_tables") {
        data.unseen.push("its detached tables".to_owned());
        return Ok(());
    }
    // 24.8 lists every dropped table as detached until it restarts. Its paths are absolute, and those of 25.8 are not.
    let sql = format!(
        "SELECT database, table, (is_permanently OR NOT startsWith(metadata_path, '/')) AS is_certain \
         FROM system.detached_tables WHERE {IN_OWN_DATABASES} AND {NOT_A_SYSTEM_LOG} \
         AND toString(uuid) NOT IN (SELECT toString(uuid) FROM system.dropped_tables)"
    );
    for OfTable { database, table, value } in client.rows::<OfTable<Certainty>>(&sql).await? {
        data.detached_tables.push(DetachedTable { database, table, is_certain: value.is_certain });
    }
    Ok(())
}

async fn read_unsent(server: &Connection, data: &mut LocalData) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Files {
        #[serde(deserialize_with = "number")]
        waiting: u64,
        #[serde(deserialize_with = "number")]
        broken: u64,
    }
    #[derive(Deserialize)]
    struct Metric {
        #[serde(deserialize_with = "number")]
        value: u64,
    }
    let (client, schema) = (&server.client, &server.info.schema);
    if schema.has("distribution_queue", "broken_data_files") {
        let sql = "SELECT database, table, sum(data_files) AS waiting, sum(broken_data_files) AS broken \
            FROM system.distribution_queue GROUP BY database, table HAVING waiting > 0 OR broken > 0";
        for OfTable { database, table, value } in client.rows::<OfTable<Files>>(sql).await? {
            data.unsent.insert((database, table), (value.waiting, value.broken));
        }
    } else {
        data.unseen.push("the queues of its Distributed tables".to_owned());
    }
    let sql = "SELECT value FROM system.metrics WHERE metric = 'PendingAsyncInsert' AND value > 0";
    data.async_inserts = client.rows::<Metric>(sql).await?.pop().map_or(0, |metric| metric.value);
    Ok(())
}
