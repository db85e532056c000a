apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate-{{ .Release.Revision }}
spec:
  # Retried while the database starts. Gateways refuse to serve until it has run.
  backoffLimit: 10
  template:
    metadata:
      labels: {{- include "labels" (list . "migrate") | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: migrate
          {{- include "gatewayContainer" . | nindent 10 }}
          args: [migrate]
          env:
            - name: GATEWAY_MIGRATION_URL
              valueFrom: {secretKeyRef: {name: {{ .Values.ownerSecret }}, key: gateway_migration_url}}
            - name: GATEWAY_DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ .Values.gateway.settingsSecret }}, key: gateway_database_url}}
