apiVersion: v2
name: hyde-gateway
description: Audited HyDE retrieval, with PostgreSQL and vLLM
type: application
version: 0.1.0
appVersion: 0.1.0
