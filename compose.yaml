# Two replicas on PostgreSQL, with two Dask workers for large datasets. See docs/scaling.md.
#
#   NEARKIN_API_KEY=… POSTGRES_PASSWORD=… docker compose up --build
name: nearkin

x-nearkin: &nearkin
  build: .
  read_only: true
  init: true
  restart: unless-stopped
  volumes: ["scratch:/data"]
  networks: [inner]

# The password stays out of the store's URL, which servers send to workers.
x-password: &password ${POSTGRES_PASSWORD:?set a password for PostgreSQL}

services:
  server:
    <<: *nearkin
    environment:
      NEARKIN_API_KEY: ${NEARKIN_API_KEY:?set the key that callers must send}
      NEARKIN_STORE: postgresql://nearkin@postgres/nearkin
      NEARKIN_CLUSTER: tcp://scheduler:8786
      NEARKIN_SHARD_ROWS: ${NEARKIN_SHARD_ROWS:-1000000}
      PGPASSWORD: *password
    ports: ["127.0.0.1:8000-8001:8000"]
    networks: [inner, outer]
    mem_limit: 4g
    stop_grace_period: 30s # Longer than NEARKIN_SHUTDOWN_SECONDS.
    deploy: {replicas: 2}
    depends_on:
      postgres: {condition: service_healthy}
      scheduler: {condition: service_started}

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: nearkin
      POSTGRES_PASSWORD: *password
    volumes: ["store:/var/lib/postgresql/data"]
    networks: [inner]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=nearkin]
      interval: 2s
      retries: 30

  scheduler:
    <<: *nearkin
    entrypoint: [dask]
    command: [scheduler, --host=0.0.0.0, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
    healthcheck: {disable: true}

  worker:
    <<: *nearkin
    entrypoint: [dask]
    command:
      - worker
      - tcp://scheduler:8786
      - --nworkers=1
      - --nthreads=2
      - --memory-limit=6GiB # As mem_limit. By default Dask takes 2 threads' share of the host's cores.
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
    environment:
      PGPASSWORD: *password
    mem_limit: 6g
    deploy: {replicas: 2}
    healthcheck: {disable: true}
    depends_on: [scheduler]

networks:
  # Whoever reaches the scheduler or a worker can run code on it, so this has no way in or out.
  inner: {internal: true}
  outer: {}

volumes:
  store: {}
  scratch: {}
