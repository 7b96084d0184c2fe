{{- $db := merge (dict "name" (printf "%s-db" .Release.Name) "value" .Values.db.password) .Values.db }}
{{ include "lockstep.secret" $db }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  annotations:
    lockstep.dev/restart: "true"
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        lockstep.dev/expect: {{ include "lockstep.expect" $db | quote }}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: shop
          image: {{ .Values.image | quote }}
          command: [sh, -c, "env; exec sleep 1000000"]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "lockstep.secretName" $db }}, key: password}
