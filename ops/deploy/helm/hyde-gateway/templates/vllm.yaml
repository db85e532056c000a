{{- if .Values.vllm.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-vllm
spec:
  replicas: {{ .Values.vllm.replicas }}
  selector:
    matchLabels: {{- include "labels" (list . "vllm") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" (list . "vllm") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: vllm
          image: {{ .Values.vllm.image | quote }}
          args: {{ concat (list "/model" "--served-model-name" "generator" "--generation-config" "vllm") .Values.vllm.args | toJson }}
          env:
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
          ports: [{containerPort: 8000}]
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources: {{- toYaml .Values.vllm.resources | nindent 12 }}
          volumeMounts:
            - {name: model, mountPath: /model, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: model, persistentVolumeClaim: {claimName: {{ .Values.vllm.modelClaim }}, readOnly: true}}
        - {name: shm, emptyDir: {medium: Memory}}
---
{{ include "service" (dict "root" . "component" "vllm" "port" 8000) }}
---
# vLLM's API key doesn't guard all of its routes, so the network must.
{{ include "closedPort" (dict "root" . "component" "vllm" "port" 8000 "from" (list "gateway")) }}
{{- end }}
