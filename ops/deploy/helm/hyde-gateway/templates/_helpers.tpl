{{- define "labels" -}}
app.kubernetes.io/name: hyde-gateway
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "gatewayContainer" -}}
image: {{ required "set gateway.image" .Values.gateway.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "service" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .root.Release.Name }}-{{ .component }}
spec:
  selector: {{- include "labels" (list .root .component) | nindent 4 }}
  ports: [{name: main, port: {{ .port }}}]
{{- end }}

{{/* Admits only the listed components, and lets the pods themselves reach nothing. */}}
{{- define "closedPort" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .root.Release.Name }}-{{ .component }}
spec:
  podSelector:
    matchLabels: {{- include "labels" (list .root .component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .port }}}]
      from:
        {{- range .from }}
        - podSelector:
            matchLabels: {{- include "labels" (list $.root .) | nindent 14 }}
        {{- end }}
{{- end }}
