# The standing stack under steady traffic, the API and war room, Elasticsearch, Kibana and Prometheus.
# See docs/runtimes.md.

# A container of the stack starts as a bare supervisor. The API starts the service in it, and replaces or adds
# containers for a rollback or a scaling. tests/runtimes/test_compose.py holds these to harness/runtimes/docker/confinement.py.
x-confined: &confined
  image: ${COMPOSE_PROJECT_NAME}-stack
  user: "65534:65534"
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  pids_limit: 256

x-instance: &instance
  <<: *confined
  pull_policy: never
  network_mode: service:host

x-listening: &listening
  # It reads the kernel's table, because knocking would show in the service's log.
  test: [CMD-SHELL, 'ss -Hltn "sport = :$$PORT" | grep -q .']
  interval: 5s
  retries: 3
  start_period: 5m

x-mounts:
  - &etc etc:/stack/etc
  - &opt opt:/stack/opt:ro
  - &run run:/stack/run:ro
  - &log log:/stack/var/log
  - &tmp /tmp:size=16m,mode=1777
  - &hide-outside /stack/opt/.network:ro,size=4k
  - &hide-cache /stack/run/cache:ro,size=4k
  - &hide-db /stack/run/db:ro,size=4k
  - &hide-replica /stack/run/replica:ro,size=4k

x-app: &app
  <<: *instance
  volumes: [*etc, *opt, *run, *log]
  tmpfs: [*tmp, *hide-outside, *hide-cache, *hide-db, *hide-replica]
  healthcheck: *listening
  mem_limit: 128m

x-store: &store
  <<: *instance
  volumes: ["etc:/stack/etc:ro", *opt, *run, *log, "lib:/stack/var/lib"]
  healthcheck: *listening

services:
  # Holds the stack's network, which is a loopback and nothing else.
  host:
    <<: *confined
    build: services
    pull_policy: build
    command: [host, --stay]
    network_mode: none
    volumes: [*etc, *opt, *run, *log]
    tmpfs: [*tmp, *hide-cache, *hide-db, *hide-replica]
    mem_limit: 128m

  edge:
    <<: *app
    command: [edge, --stay]
    environment: {PORT: 8080}
    volumes: [*etc, *opt, *run, *log, "edge:/stack/var/lib/edge"]
    mem_limit: 48m

  gateway:
    <<: *app
    command: [gateway-1, --stay]
    environment: {PORT: 8101}

  auth:
    <<: *app
    command: [auth-1, --stay]
    environment: {PORT: 8201}

  payments:
    <<: *app
    command: [payments-1, --stay]
    environment: {PORT: 8301}

  worker:
    <<: *app
    command: [worker-1, --stay]
    environment: {PORT: 8401}

  cache:
    <<: *store
    command: [cache, --stay]
    environment: {PORT: 6379}
    tmpfs: [*tmp, *hide-outside, *hide-db, *hide-replica]
    mem_limit: 96m

  db:
    <<: *store
    command: [db, --stay]
    environment: {PORT: 5432}
    tmpfs: [*tmp, *hide-outside, *hide-cache, *hide-replica]
    mem_limit: 224m

  replica:
    <<: *store
    command: [replica, --stay]
    environment: {PORT: 5433}
    tmpfs: [*tmp, *hide-outside, *hide-cache, *hide-db]
    mem_limit: 128m

  api:
    build: .
    pull_policy: build
    command: [warroom, up, --host, 0.0.0.0, --open, --standing, compose, --max-sessions, "3"]
    # The Docker socket's group differs from machine to machine.
    user: "0:0"
    init: true
    environment:
      PORT: 7860
      WARROOM_TOKEN: ${WARROOM_TOKEN:-}
      WARROOM_HOSTS: api
      ELASTICSEARCH_URL: http://elasticsearch:9200
      KIBANA_URL: http://kibana:5601
      PROMETHEUS_URL: http://prometheus:9090
      KIBANA_PUBLIC_URL: http://localhost:${KIBANA_PORT:-5601}
      PROMETHEUS_PUBLIC_URL: http://localhost:${PROMETHEUS_PORT:-9090}
      WARROOM_DATA: /data
      WARROOM_IDLE_S: ${WARROOM_IDLE_S:-}
      ELASTICSEARCH_RETENTION_HOURS: ${ELASTICSEARCH_RETENTION_HOURS:-}
      ELASTICSEARCH_RETENTION_MB: ${ELASTICSEARCH_RETENTION_MB:-}
      DD_API_KEY: ${DD_API_KEY:-}
      DD_APP_KEY: ${DD_APP_KEY:-}
      DD_SITE: ${DD_SITE:-}
      DD_LOG_INDEXES: ${DD_LOG_INDEXES:-}
    ports: ["127.0.0.1:${WARROOM_PORT:-7860}:7860"]
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - etc:/stack/etc
      - opt:/stack/opt
      - run:/stack/run
      - log:/stack/var/log
      - lib:/stack/var/lib
      - edge:/stack/var/lib/edge
      - data:/data
    depends_on: [host, edge, gateway, auth, payments, worker, cache, db, replica]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7860/health')"]
      interval: 5s
      start_period: 5m
    # On a busy machine a server of its first stack may miss its deadline to start.
    restart: on-failure:3
    stop_grace_period: 30s
    mem_limit: 896m

  elasticsearch:
    image: docker.elastic.co/elasticsearch/elasticsearch:9.5.2
    environment:
      ES_JAVA_OPTS: -Xms512m -Xmx512m
      discovery.type: single-node
      xpack.security.enabled: "false"
      xpack.ml.enabled: "false"
      ingest.geoip.downloader.enabled: "false"
      # With these it needs no sysctl, and starts on a nearly full disk.
      node.store.allow_mmap: "false"
      cluster.routing.allocation.disk.watermark.low: 1gb
      cluster.routing.allocation.disk.watermark.high: 1gb
      cluster.routing.allocation.disk.watermark.flood_stage: 1gb
    ports: ["127.0.0.1:${ELASTICSEARCH_PORT:-9200}:9200"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=3s"]
      interval: 5s
      start_period: 5m
    mem_limit: 1536m

  kibana:
    image: docker.elastic.co/kibana/kibana:9.5.2
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
      TELEMETRY_OPTIN: "false"
      NODE_OPTIONS: --max-old-space-size=1400
    ports: ["127.0.0.1:${KIBANA_PORT:-5601}:5601"]
    depends_on:
      elasticsearch: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:5601/api/status"]
      interval: 5s
      start_period: 10m
    mem_limit: 2048m

  prometheus:
    image: prom/prometheus:v3.13.2
    environment:
      WARROOM_TOKEN: ${WARROOM_TOKEN:-}
    # Its config cannot read the environment, so the token goes through a file.
    entrypoint:
      - sh
      - -c
      - >-
        printf %s "$$WARROOM_TOKEN" > /tmp/warroom-token && exec /bin/prometheus
        --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/tmp/series --storage.tsdb.retention.time=1d
    volumes:
      - ./observability/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./observability/rules.yml:/etc/prometheus/rules.yml:ro
    # Its image declares a volume here, which would outlive `down`. The series are kept in the container instead.
    tmpfs: [/prometheus]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 1m
    mem_limit: 256m

volumes:
  # Drill records, and logs that wait for Elasticsearch.
  data:
  # The parts of the stack's folder. The API empties them when it stops.
  etc:
  opt:
  run:
  log:
  lib:
  edge:
