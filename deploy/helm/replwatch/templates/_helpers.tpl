{{- define "replwatch.name" -}}
{{- $name := ternary .Release.Name (printf "%s-replwatch" .Release.Name) (contains "replwatch" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "replwatch.selector" -}}
app.kubernetes.io/name: replwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "replwatch.labels" -}}
{{ include "replwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* An object's metadata. Its last key is `labels`, so that a caller can add some. */}}
{{- define "replwatch.metadata" -}}
name: {{ include "replwatch.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "replwatch.labels" . | nindent 2 }}
{{- end }}

{{/* A StatefulSet gives each pod a claim of its own, and stops a pod before it starts its successor. */}}
{{- define "replwatch.kind" -}}
{{ ternary "StatefulSet" "Deployment" .Values.persistence.enabled }}
{{- end }}
