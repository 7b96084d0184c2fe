{{- if .Values.sealedSecrets.serve }}
{{- $service := .Values.sealedSecrets.service }}
{{- $metadata := dict "name" "lockstep-kubeseal" "namespace" .Values.sealedSecrets.namespace "labels" (include "lockstep.labels" . | fromYaml) }}
{{- $proxier := set (deepCopy $metadata) "name" "lockstep-kubeseal-proxier" }}
# kubeseal reaches a Service through the API server, which proxies only to pods in that Service's namespace.
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "lockstep.selector" "kubeseal" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lockstep.selector" "kubeseal" | nindent 8 }}
        name: sealed-secrets-controller
      annotations: {{ toJson (merge (dict "lockstep.dev/hold" "never") .Values.podAnnotations) }}
    spec:
      serviceAccountName: lockstep-kubeseal
      {{- include "lockstep.pod" . | nindent 6 }}
      containers:
        - name: kubeseal
          {{- include "lockstep.container" . | nindent 10 }}
          args:
            - kubeseal
            - {{ print "--namespace=" .Values.sealedSecrets.namespace | quote }}
            - {{ print "--service=" $service | quote }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 8081}
            - {name: health, containerPort: 8082}
          {{- include "lockstep.probes" . | nindent 10 }}
          resources:
            requests: {cpu: 10m, memory: 48Mi}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [create]}
  - {apiGroups: [""], resources: [services], resourceNames: [{{ quote $service }}], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lockstep-kubeseal}
subjects:
  - {kind: ServiceAccount, name: lockstep-kubeseal, namespace: {{ .Values.sealedSecrets.namespace | quote }}}
---
# As with the stock controller, anyone who can log in may fetch the certificate, verify and re-encrypt.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $proxier }}
rules:
  - {apiGroups: [""], resources: [services], resourceNames: [{{ quote $service }}], verbs: [get]}
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: {{ toJson (list $service (printf "http:%s:" $service) (printf "http:%s:http" $service)) }}
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $proxier }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lockstep-kubeseal-proxier}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
