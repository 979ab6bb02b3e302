CREATE DATABASE IF NOT EXISTS demo;

CREATE TABLE IF NOT EXISTS demo.events (id UInt64, payload String)
ENGINE = ReplicatedMergeTree('/clickhouse/tables/{shard}/events', '{replica}')
ORDER BY id
SETTINGS storage_policy = 's3', allow_remote_fs_zero_copy_replication = 1;
