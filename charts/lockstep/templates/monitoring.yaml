{{- $metadata := dict "name" "lockstep" "namespace" .Release.Namespace "labels" (merge (include "lockstep.labels" . | fromYaml) .Values.monitoring.labels) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lockstep}
  endpoints:
    # The label "namespace" is the one that a metric is about.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{ .Files.Get "files/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (dict "name" "lockstep-dashboard" "labels" (dict "grafana_dashboard" "1")) $metadata | toJson }}
data:
  lockstep.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
