{{/*
Both take a dict:
  name            the chart's own Secret
  existingSecret  the name of the user's Secret; if it is set, nothing is rendered
  key             the key of the value; "password" by default
  value           the value, if the user gave one
  generator       how to make it otherwise; a password of 32 letters and digits by default
  rotate          a token; one not seen before makes a new value
  labels          for the object that is rendered
*/}}

{{/* The name for workloads to refer to. */}}
{{- define "lockstep.secretName" -}}
{{- .existingSecret | default .name | quote -}}
{{- end }}

{{/* Nothing, a Secret or a GeneratedSecret. */}}
{{- define "lockstep.secret" -}}
{{- if not .existingSecret -}}
{{- $key := .key | default "password" -}}
{{- $metadata := dict "name" .name "labels" (.labels | default dict) -}}
{{- if .value -}}
apiVersion: v1
kind: Secret
metadata: {{ toJson $metadata }}
data: {{ toJson (dict $key (toString .value | b64enc)) }}
{{- else -}}
{{- $annotations := dict "lockstep.dev/revision" (include "lockstep.revision" (pick . "key" "generator" "rotate")) -}}
{{- with .rotate }}{{ $_ := set $annotations "lockstep.dev/rotate" (toString .) }}{{ end -}}
apiVersion: lockstep.dev/v1alpha1
kind: GeneratedSecret
metadata: {{ toJson (set $metadata "annotations" $annotations) }}
spec:
  keys: {{ toJson (dict $key (.generator | default (dict "password" dict))) }}
{{- end -}}
{{- end -}}
{{- end }}

{{/* The value of a pod's lockstep.dev/expect annotation for one lockstep.secret. It is empty unless that is generated. */}}
{{- define "lockstep.expect" -}}
{{- if not (or .existingSecret .value) -}}
{{- printf "%s=%s" .name (include "lockstep.revision" (pick . "key" "generator" "rotate")) -}}
{{- end -}}
{{- end }}

{{/* A pin's token for anything, such as a SealedSecret's encryptedData. Never give it plaintext: the hash is not keyed. */}}
{{- define "lockstep.revision" -}}
{{- toJson . | sha256sum | trunc 12 -}}
{{- end }}
