# export LOOPWARDEN_TOKEN=$(openssl rand -hex 16)   # the gateway, proxy and dashboard need one
# export LOOPWARDEN_UPSTREAM=https://api.openai.com  # to start the model proxy too
# docker compose up --build --wait
# docker compose up --detach --scale worker=4
name: loopwarden

x-loopwarden: &loopwarden
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # for a last checkpoint
  configs:
    - source: policy
      target: /policy.toml
  depends_on:
    kafka:
      condition: service_healthy

x-environment: &environment
  LOOPWARDEN_BROKER: kafka:19092
  LOOPWARDEN_PREFIX: ${LOOPWARDEN_PREFIX:-loopwarden}
  LOOPWARDEN_HOST: 0.0.0.0

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      timeout: 20s # the check starts a JVM

  worker:
    <<: *loopwarden
    command: [worker, --port, "8080", --policy, /policy.toml]
    environment: *environment
    deploy:
      replicas: 2 # any number up to that of the events topic's partitions
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]

  gateway:
    <<: *loopwarden
    command: [gateway, --port, "4318", --policy, /policy.toml]
    environment:
      <<: *environment
      LOOPWARDEN_TOKEN:
    ports:
      - 127.0.0.1:4318:4318
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4318/healthz')"]

  proxy:
    <<: *loopwarden
    command: [proxy, --port, "4319", --policy, /policy.toml]
    environment:
      <<: *environment
      LOOPWARDEN_TOKEN:
      LOOPWARDEN_UPSTREAM:
    scale: 0${LOOPWARDEN_UPSTREAM:+1} # one if there is an upstream, and otherwise none
    stop_grace_period: 10m # for its streams
    ports:
      - 127.0.0.1:4319:4319
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4319/healthz')"]

  fleet:
    <<: *loopwarden
    command: [fleet, --port, "8321"]
    environment:
      <<: *environment
      LOOPWARDEN_TOKEN:
      LOOPWARDEN_WEBHOOK:
      LOOPWARDEN_SLACK:
    ports:
      - 127.0.0.1:8321:8321
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8321/healthz')"]

configs:
  policy:
    file: ${LOOPWARDEN_POLICY_FILE:-./schemas/presets/default.toml}

volumes:
  kafka:
