# One machine with an NVIDIA GPU. docs/deployment.md has the steps.
name: hyde-gateway

x-gateway: &gateway
  image: hyde-gateway
  build: {context: ../.., dockerfile: ops/deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  GATEWAY_DATABASE_URL: postgresql://gateway_server:${SERVING_PASSWORD:?}@postgres/gateway
  GATEWAY_GENERATOR_URL: http://vllm:8000/v1
  GATEWAY_GENERATOR_MODEL: generator
  GATEWAY_CHECKPOINTS_DIR: /var/lib/gateway/checkpoints

services:
  postgres:
    image: pgvector/pgvector:${PGVECTOR_TAG:-pg18}
    command: [postgres, -c, log_parameter_max_length=0, -c, log_error_verbosity=terse, -c, jit=off]
    environment:
      POSTGRES_DB: gateway
      POSTGRES_PASSWORD: ${OWNER_PASSWORD:?}
    shm_size: 1g
    volumes: [database:/var/lib/postgresql]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # vLLM's API key doesn't guard all of its routes, so only the gateway shares its network.
  vllm:
    image: vllm/vllm-openai:v0.32.0
    command: [/model, --served-model-name, generator, --generation-config, vllm, --max-model-len, "4096"]
    environment:
      HF_HUB_OFFLINE: "1"
      VLLM_NO_USAGE_STATS: "1"
    volumes: ["${MODEL_FOLDER:?}:/model:ro"]
    shm_size: 4g
    networks: [generator]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
    restart: unless-stopped

  migrate:
    <<: *gateway
    command: [migrate]
    environment:
      <<: *environment
      GATEWAY_MIGRATION_URL: postgresql://postgres:${OWNER_PASSWORD:?}@postgres/gateway
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}

  gateway:
    <<: *gateway
    environment: *environment
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - keys:/var/lib/gateway/keys
      - checkpoints:/var/lib/gateway/checkpoints
    networks: [apps, database, generator]
    depends_on:
      migrate: {condition: service_completed_successfully}
    stop_grace_period: 40s
    restart: unless-stopped

networks:
  apps: {}
  database: {internal: true}
  generator: {internal: true}

volumes:
  database: {}
  keys: {}
  checkpoints: {}
