gateway:
  # Build it from ops/deploy/Dockerfile and push it to your registry.
  image: ""
  replicas: 2
  workers: 2
  resources:
    requests: {cpu: "2", memory: 2Gi}
    limits: {memory: 4Gi}
  # A Secret with gateway_database_url, and any other secret setting under its lower-case name.
  settingsSecret: hyde-gateway-settings
  # A Secret with the files that `gateway init` wrote: signing.key, trusted.pub and hash.key.
  keysSecret: hyde-gateway-keys
  # A kubernetes.io/tls Secret. Without one, end TLS in front of the gateway.
  tlsSecret: ""
  # A ReadWriteMany claim with hard links, that database administrators can't reach.
  checkpointsClaim: hyde-gateway-checkpoints
  # Further GATEWAY_* variables.
  env: {}

# A Secret with gateway_migration_url and, for the bundled database, postgres_password.
# Serving pods never mount it.
ownerSecret: hyde-gateway-owner

# One server, for trials. In production switch it off and use a replicated PostgreSQL.
postgres:
  enabled: true
  image: pgvector/pgvector:pg18
  storage: 100Gi
  resources:
    requests: {cpu: "2", memory: 4Gi}

vllm:
  enabled: true
  image: vllm/vllm-openai:v0.32.0
  replicas: 1
  # A claim that holds a Hugging Face model folder at its root.
  modelClaim: hyde-gateway-model
  args: [--max-model-len, "4096"]
  resources:
    limits: {nvidia.com/gpu: 1}
