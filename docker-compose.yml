# The shop under steady traffic, the API and war room, Elasticsearch, Kibana and Prometheus. See docs/compose.md.

# Process 1 of a shop's container starts its service, and copies the service's log to the container's output.
# tests/runtimes/test_compose_file.py holds these containers to harness/runtimes/docker/confinement.py.
x-confined: &confined
  # Docker hands its client's proxy to every container, password and all.
  environment: &no-proxy
    {HTTP_PROXY: "", HTTPS_PROXY: "", FTP_PROXY: "", ALL_PROXY: "", http_proxy: "", https_proxy: "", ftp_proxy: "", all_proxy: ""}
  image: ${COMPOSE_PROJECT_NAME}-stack
  pull_policy: never
  user: "65534:65534"
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  pids_limit: 256
  networks: [shop]
  # Nothing answers there, so no query leaves the machine, and the name of a stopped container soon fails.
  dns: [127.0.0.1]
  dns_opt: ["timeout:1", "attempts:1"]
  dns_search: ["."]
  logging: {driver: json-file, options: {max-size: 10m, max-file: "2"}}
  # The first container fills the new volumes from the image. The engine fails if several do that at once.
  depends_on: [host]

x-checks: &checks
  interval: 5s
  timeout: 3s
  retries: 2
  start_period: 3m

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
  <<: *confined
  volumes: [*etc, *opt, *run, *log]
  tmpfs: [*tmp, *hide-outside, *hide-cache, *hide-db, *hide-replica]
  mem_limit: 128m

x-store: &store
  <<: *confined
  volumes: [*etc, *opt, *run, *log, "lib:/stack/var/lib:nocopy"]

services:
  edge:
    <<: *app
    command: [edge, --stay]
    healthcheck: {<<: *checks, test: [CMD, curl, -fsS, "127.0.0.1:8080/.edge-health"]}
    volumes: [*etc, *opt, *run, *log, "edge:/stack/var/lib/edge"]
    mem_limit: 64m

  gateway:
    <<: *app
    command: [gateway, --stay]
    healthcheck: {<<: *checks, test: [CMD, curl, -fsS, "127.0.0.1:8101/healthz"]}

  auth:
    <<: *app
    command: [auth, --stay]
    healthcheck: {<<: *checks, test: [CMD, curl, -fsS, "127.0.0.1:8201/healthz"]}

  payments:
    <<: *app
    command: [payments, --stay]
    healthcheck: {<<: *checks, test: [CMD, curl, -fsS, "127.0.0.1:8301/healthz"]}

  worker:
    <<: *app
    command: [worker, --stay]
    healthcheck: {<<: *checks, test: [CMD, curl, -fsS, "127.0.0.1:8401/healthz"]}

  cache:
    <<: *store
    command: [cache, --stay]
    healthcheck: {<<: *checks, test: [CMD, redis-cli, -e, ping]}
    tmpfs: [*tmp, *hide-outside, *hide-db, *hide-replica]
    mem_limit: 96m

  db:
    <<: *store
    command: [db, --stay]
    healthcheck: {<<: *checks, test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, oncall, -d, shop]}
    tmpfs: [*tmp, *hide-outside, *hide-cache, *hide-replica]
    mem_limit: 224m

  replica:
    <<: *store
    command: [replica, --stay]
    healthcheck: {<<: *checks, test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5433", -U, oncall, -d, shop]}
    tmpfs: [*tmp, *hide-outside, *hide-cache, *hide-db]
    mem_limit: 128m

  # The card provider, and the one way into the shop's network, for your requests and for Warroom's customers.
  host:
    <<: *confined
    command: [host, --stay]
    depends_on: [sweeper]
    networks: [shop, public]
    ports: ["127.0.0.1:${SHOP_PORT:-8080}:8080"]
    healthcheck: {<<: *checks, test: [CMD-SHELL, "ss -Hltn 'sport = :8080' | grep -q ."]}
    volumes: [*etc, *opt, *run, *log]
    tmpfs: [*tmp, *hide-cache, *hide-db, *hide-replica]
    mem_limit: 192m

  # `down` stops this last, and it then removes the shop's volumes. The engine refuses while a container has them.
  sweeper:
    image: ${COMPOSE_PROJECT_NAME}-stack
    build: services
    pull_policy: build
    entrypoint:
      - sh
      - -c
      - >-
        trap 'curl -s -o /dev/null --unix-socket /var/run/docker.sock -X DELETE
        "http://docker/volumes/${COMPOSE_PROJECT_NAME}_{etc,opt,run,log,lib,edge}"; exit 0' TERM;
        echo "Waiting for docker compose down"; sleep infinity & wait
    environment: *no-proxy
    user: "0:0"
    read_only: true
    cap_drop: [ALL]
    network_mode: none
    volumes: ["/var/run/docker.sock:/var/run/docker.sock"]
    mem_limit: 16m

  api:
    build: .
    pull_policy: build
    command: [warroom, up, --host, 0.0.0.0, --open, --standing, compose, --max-sessions, "3"]
    # The Docker socket's group differs from machine to machine.
    user: "0:0"
    init: true
    environment:
      PORT: 7860
      NO_PROXY: &inside 127.0.0.1,localhost,api,elasticsearch,kibana,prometheus
      no_proxy: *inside
      WARROOM_TOKEN: ${WARROOM_TOKEN:-}
      WARROOM_HOSTS: api
      ELASTICSEARCH_URL: http://elasticsearch:9200
      KIBANA_URL: http://kibana:5601
      PROMETHEUS_URL: http://prometheus:9090
      KIBANA_PUBLIC_URL: http://localhost:${KIBANA_PORT:-5601}
      PROMETHEUS_PUBLIC_URL: http://localhost:${PROMETHEUS_PORT:-9090}
      WARROOM_DATA: /data
      WARROOM_TASKS: /tasks
      WARROOM_PLUGINS: /plugins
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
      - {type: bind, source: "${WARROOM_TASKS:-./plugins}", target: /tasks, read_only: true}
      - {type: bind, source: "${WARROOM_PLUGINS:-./plugins}", target: /plugins, read_only: true}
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
      <<: *no-proxy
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
      <<: *no-proxy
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
      <<: *no-proxy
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

networks:
  # It has no route out, and the machine has no address on it.
  shop:
    internal: true
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
  public:

volumes:
  # Drill records, and logs that wait for Elasticsearch.
  data:
  # The parts of the stack's folder. They go with `down`.
  etc:
  opt:
  run:
  log:
  lib:
  edge:
