{{- $scheme := ternary "HTTPS" "HTTP" (not (empty .Values.gateway.tlsSecret)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-gateway
spec:
  replicas: {{ .Values.gateway.replicas }}
  selector:
    matchLabels: {{- include "labels" (list . "gateway") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" (list . "gateway") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service named "gateway" would otherwise set variables that read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: gateway
          {{- include "gatewayContainer" . | nindent 10 }}
          args: [serve, --host, 0.0.0.0, --port, "8000", --workers, {{ .Values.gateway.workers | quote }}]
          ports: [{containerPort: 8000}]
          env:
            - {name: GATEWAY_SECRETS_DIR, value: /secrets/settings}
            - {name: GATEWAY_KEYS_DIR, value: /secrets/keys}
            - {name: GATEWAY_CHECKPOINTS_DIR, value: /checkpoints}
            {{- if .Values.vllm.enabled }}
            - {name: GATEWAY_GENERATOR_URL, value: "http://{{ .Release.Name }}-vllm:8000/v1"}
            - {name: GATEWAY_GENERATOR_MODEL, value: generator}
            {{- end }}
            {{- if .Values.gateway.tlsSecret }}
            - {name: GATEWAY_TLS_CERT, value: /secrets/tls/tls.crt}
            - {name: GATEWAY_TLS_KEY, value: /secrets/tls/tls.key}
            {{- end }}
            {{- range $name, $value := .Values.gateway.env }}
            - {name: {{ $name }}, value: {{ $value | quote }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /health/live, port: 8000, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health/live, port: 8000, scheme: {{ $scheme }}}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /health/ready, port: 8000, scheme: {{ $scheme }}}
            timeoutSeconds: 6
          lifecycle:
            # Gives the Service time to stop sending requests before the drain begins.
            preStop: {exec: {command: [sleep, "5"]}}
          resources: {{- toYaml .Values.gateway.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /secrets/settings, readOnly: true}
            - {name: keys, mountPath: /secrets/keys, readOnly: true}
            - {name: checkpoints, mountPath: /checkpoints}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.gateway.tlsSecret }}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, secret: {secretName: {{ .Values.gateway.settingsSecret }}, defaultMode: 0440}}
        - {name: keys, secret: {secretName: {{ .Values.gateway.keysSecret }}, defaultMode: 0440}}
        - {name: checkpoints, persistentVolumeClaim: {claimName: {{ .Values.gateway.checkpointsClaim }}}}
        - {name: tmp, emptyDir: {}}
        {{- if .Values.gateway.tlsSecret }}
        - {name: tls, secret: {secretName: {{ .Values.gateway.tlsSecret }}, defaultMode: 0440}}
        {{- end }}
---
{{ include "service" (dict "root" . "component" "gateway" "port" 8000) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "labels" (list . "gateway") | nindent 6 }}
