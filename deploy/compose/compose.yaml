# A stack to try replwatch on, not one for production: one Keeper, no TLS, and MinIO's root key.
name: replwatch

x-clickhouse-environment: &clickhouse-environment
  AWS_EC2_METADATA_DISABLED: "true"
  MINIO_ROOT_PASSWORD: &minio-password ${MINIO_ROOT_PASSWORD:?choose one of 8 characters or more}
  REPLWATCH_CLICKHOUSE_PASSWORD: ${REPLWATCH_CLICKHOUSE_PASSWORD:?choose a password}

x-clickhouse: &clickhouse
  image: clickhouse/clickhouse-server:25.8
  volumes:
    - ./clickhouse/cluster.xml:/etc/clickhouse-server/config.d/cluster.xml:ro
    # users.d is merged in the order of its names.
    - ../../config/clickhouse-user.xml:/etc/clickhouse-server/users.d/10-replwatch.xml:ro
    - ./clickhouse/networks.xml:/etc/clickhouse-server/users.d/20-networks.xml:ro
    - ./clickhouse/tables.sql:/docker-entrypoint-initdb.d/tables.sql:ro
  ulimits:
    nofile: 262144
  depends_on:
    keeper: {condition: service_healthy}
    minio: {condition: service_healthy}

services:
  replwatch:
    build: ../..
    environment: *clickhouse-environment
    volumes:
      - ./replwatch.yaml:/etc/replwatch/replwatch.yaml:ro
      - state:/var/lib/replwatch
    ports: ["127.0.0.1:9917:9917"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  clickhouse-1:
    <<: *clickhouse
    hostname: clickhouse-1
    environment:
      <<: *clickhouse-environment
      REPLICA: clickhouse-1

  clickhouse-2:
    <<: *clickhouse
    hostname: clickhouse-2
    environment:
      <<: *clickhouse-environment
      REPLICA: clickhouse-2

  keeper:
    image: clickhouse/clickhouse-keeper:25.8
    volumes:
      - ./keeper.xml:/etc/clickhouse-keeper/keeper_config.xml:ro
    healthcheck:
      # Not ruok, which is answered without a quorum.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9181 && echo srvr >&3 && grep Mode: <&3"]
      interval: 5s
      retries: 24

  minio:
    # MinIO has withdrawn its images from the default registry. This is a community build.
    image: ${MINIO_IMAGE:-pgsty/minio:RELEASE.2026-03-25T00-00-00Z}
    # A folder of the data directory is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/clickhouse && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: minio
      MINIO_ROOT_PASSWORD: *minio-password
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      retries: 24

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/replwatch.rules.yml:/etc/prometheus/replwatch.rules.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes:
      - ../alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - ../alertmanager/replwatch.tmpl:/etc/alertmanager/replwatch.tmpl:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/replwatch-fleet.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/replwatch.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/replwatch.yml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  state:
