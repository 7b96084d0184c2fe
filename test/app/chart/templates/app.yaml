{{- define "pod" -}}
terminationGracePeriodSeconds: 0
containers:
  - name: app
    image: sandbox.invalid/shell:1
    command: [sh, -c, {{ quote .script }}]
    envFrom:
      {{- range $name, $_ := .root.Values.sealed }}
      - {secretRef: {name: {{ $name }}}, prefix: {{ $name }}_}
      {{- end }}
      {{- with .waitFor }}
      - configMapRef: {name: {{ . }}}
      {{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations: {{ toJson (.Values.annotations | default dict) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app, build: {{ quote .Values.build }}}
    spec: {{- include "pod" (dict "root" . "script" "env; exec sleep 1000000") | nindent 6 }}
{{- range $name, $values := .Values.sealed }}
---
apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  name: {{ $name }}
spec:
  encryptedData: {{ toJson $values }}
{{- end }}
{{- range until (int .Values.ingresses) }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: route-{{ . }}
  labels: {build: {{ quote $.Values.build }}}
spec:
  defaultBackend:
    service: {name: app, port: {number: 80}}
{{- end }}
{{- if .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  template:
    metadata:
      labels: {app: migrate}
    spec:
      restartPolicy: Never
      {{- include "pod" (dict "root" . "script" "env" "waitFor" .Values.hook) | nindent 6 }}
{{- end }}
