#!/bin/sh
# Validates the deployment files with their own tools: helm and docker-compose must be on PATH.
set -eu
cd "$(dirname "$0")/deploy"

OWNER_PASSWORD=x SERVING_PASSWORD=y MODEL_FOLDER=/model docker-compose --file compose.yaml config --quiet
for values in gateway.tlsSecret=tls postgres.enabled=false,vllm.enabled=false; do
    helm lint --strict helm/hyde-gateway --set "gateway.image=hyde-gateway,$values"
done
