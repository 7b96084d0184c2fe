apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lockstep
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lockstep.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lockstep.selector" "operator" | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lockstep
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lockstep.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "lockstep.selector" "operator" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # No selector can name the API server.
    - ports: [{port: webhook}]
    - ports: [{port: metrics}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
{{- end }}
