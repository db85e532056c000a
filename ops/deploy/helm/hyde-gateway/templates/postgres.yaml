{{- if .Values.postgres.enabled }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-postgres
spec:
  serviceName: {{ .Release.Name }}-postgres
  selector:
    matchLabels: {{- include "labels" (list . "postgres") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" (list . "postgres") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: postgres
          image: {{ .Values.postgres.image | quote }}
          args: [-c, log_parameter_max_length=0, -c, log_error_verbosity=terse, -c, jit=off, -c, max_connections=200]
          env:
            - {name: POSTGRES_DB, value: gateway}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ .Values.ownerSecret }}, key: postgres_password}}
          ports: [{containerPort: 5432}]
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, postgres]}
          resources: {{- toYaml .Values.postgres.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: shm, mountPath: /dev/shm}
      volumes: [{name: shm, emptyDir: {medium: Memory}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.postgres.storage }}}}
---
{{ include "service" (dict "root" . "component" "postgres" "port" 5432) }}
---
{{ include "closedPort" (dict "root" . "component" "postgres" "port" 5432 "from" (list "gateway" "migrate")) }}
{{- end }}
