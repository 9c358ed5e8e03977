# `docker compose up` serves http://127.0.0.1:8080, with no GPU and no set-up. See docs/deploy.md.
name: vision-gateway

x-ours: &ours
  image: vision-gateway
  pull_policy: never
  user: "10001"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  # Later files win, and `environment` wins over all of them, even when it is empty.
  env_file: [{ path: gateway.env, required: false }, deploy/env/settings.env]

x-no-keys: &no-keys
  GATEWAY_API_KEYS: ""
  GATEWAY_NAMED_KEYS: ""
  GATEWAY_API_KEY: ""
  GATEWAY_METRICS_KEY: ""
  GATEWAY_RATE_LIMIT_STORAGE: ""
  OTEL_EXPORTER_OTLP_HEADERS: ""

# Without `nocopy`, a new container gives the folder to root, and Triton cannot start.
x-shm: &shm { type: volume, source: shm, target: /dev/shm, volume: { nocopy: true } }

services:
  models:
    <<: *ours
    build: .
    pull_policy: build # so that `up` after an upgrade runs the new code, and builds its models
    command: [models, build, /models, --target, cpu]
    env_file:
      - { path: gateway.env, required: false }
      - deploy/env/settings.env
      - deploy/env/downloads.env
    environment:
      <<: *no-keys
      GATEWAY_CACHE_DIR: /cache
      GATEWAY_TRITON_SECRET: ""
    volumes:
      - models:/models
      - cache:/cache
    healthcheck: { disable: true }
    restart: "no"

  triton:
    <<: *ours
    command: [triton, --host, 0.0.0.0, --model-repository, /models]
    environment:
      <<: *no-keys
      GATEWAY_TRITON_SECRET_FILE: /dev/shm/triton-secret
      HF_TOKEN: ""
      PIP_INDEX_URL: ""
      GATEWAY_MODEL_CARD: ""
      GATEWAY_PROFILE: ""
      GATEWAY_WEIGHTS: ""
    volumes: ["models:/models:ro", *shm]
    tmpfs: ["/tmp:exec,mode=1777"]
    networks: [backend]
    depends_on:
      models: { condition: service_completed_successfully, restart: true }
    healthcheck:
      test: [CMD, python3, /usr/local/lib/healthcheck.py, "8000", /v2/health/ready, --restart-if-frozen]
      interval: 5s
      timeout: 1m
      start_period: 15m
    restart: unless-stopped

  gateway:
    <<: *ours
    command: [serve, --host, 0.0.0.0, --port, "8080"]
    environment:
      - GATEWAY_TRITON_URL=http://triton:8000
      - GATEWAY_TRITON_GRPC_URL=grpc://triton:8001
      - GATEWAY_TRITON_SECRET_FILE=/dev/shm/triton-secret
      - GATEWAY_PROFILE= # these two are for `models`
      - GATEWAY_WEIGHTS=
      # The name is whole only if the shell has keys, so an empty variable never removes the file's.
      - ${GATEWAY_API_KEYS:+GATEWAY}_API_KEYS=${GATEWAY_API_KEYS:-}
      - ${GATEWAY_NAMED_KEYS:+GATEWAY}_NAMED_KEYS=${GATEWAY_NAMED_KEYS:-}
    ports: ["127.0.0.1:${GATEWAY_PORT:-8080}:8080"]
    volumes: [*shm]
    networks: [default, backend]
    depends_on:
      triton: { condition: service_healthy }
    healthcheck:
      test: [CMD, python3, /usr/local/lib/healthcheck.py, "8080", /readyz, --restart-if-frozen]
      interval: 5s
      timeout: 1m
      start_period: 1m
    stop_grace_period: 40s
    restart: unless-stopped

networks:
  # With no address on this bridge, not even the host's programs reach Triton.
  backend:
    internal: true
    driver_opts: { com.docker.network.bridge.inhibit_ipv4: "true" }

volumes:
  models:
  cache:
  # One /dev/shm for both, which survives either's restart. A worker takes 42 MB, or 133 MB with a GPU.
  shm:
    driver_opts: { type: tmpfs, device: tmpfs, o: "size=2g,mode=1777" }
