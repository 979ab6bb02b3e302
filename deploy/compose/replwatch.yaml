external_url: http://localhost:9917
clusters:
  - name: demo
    clickhouse:
      urls: ["http://clickhouse-1:8123", "http://clickhouse-2:8123"]
      user: replwatch
      password_env: REPLWATCH_CLICKHOUSE_PASSWORD
    zookeeper:
      hosts: ["keeper:9181"]
    zero_copy:
      exclusive_root: true
    object_stores:
      - name: minio
        s3:
          endpoint: http://minio:9000
          bucket: clickhouse
          prefix: data/
          access_key_id: minio
          secret_access_key_env: MINIO_ROOT_PASSWORD
          data_scan_interval: 1h
alerts:
  alertmanagers: ["http://alertmanager:9093"]
