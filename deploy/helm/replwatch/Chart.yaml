apiVersion: v2
name: replwatch
description: Watches ClickHouse replication, zero-copy locks and the object store
type: application
version: 0.1.0
appVersion: "0.1.0"
