# One machine, for trying it out. docs/guide/production.md has the commands.
name: afterword

x-afterword: &afterword
  image: afterword:0.1.0
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    AFTERWORD_KAFKA_BOOTSTRAP: kafka:19092
    AFTERWORD_QDRANT_URL: http://qdrant:6333
    AFTERWORD_CONFIG: /etc/afterword/afterword.toml
    # Inside the container only. Published ports are on the host's loopback.
    AFTERWORD_HOST: 0.0.0.0
    # Passed on from your shell, if set.
    AFTERWORD_MODEL:
    AFTERWORD_MODEL_REASONING_EFFORT:
    AFTERWORD_MODEL_EXTRA_BODY:
    AFTERWORD_MODEL_EXTRA_HEADERS:
    AFTERWORD_PRICES:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
  depends_on:
    kafka: {condition: service_healthy}
    qdrant: {condition: service_healthy}
  read_only: true
  tmpfs: [/tmp]
  # Each container has a data folder and a model cache of its own, which outlast a restart.
  volumes: ["./settings:/etc/afterword:ro", /data, /opt/cache]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 40s

services:
  kafka:
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 10s
      timeout: 20s
      retries: 12
    restart: unless-stopped

  qdrant:
    image: qdrant/qdrant:v1.19.0
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    ports: ["127.0.0.1:6333:6333"]
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/6333"]
      interval: 5s
      retries: 12
    restart: unless-stopped

  worker:
    <<: *afterword
    command: [worker]
    deploy: {replicas: 2}

  api:
    <<: *afterword
    command: [serve, --metrics-port, "9464"]
    ports: ["127.0.0.1:8420:8420"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/afterword/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/afterword.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/afterword.yaml:ro
      - ./grafana/dashboard.json:/var/lib/afterword/dashboard.json:ro
    restart: unless-stopped

volumes:
  kafka:
  qdrant:
  prometheus:
