{{- if .Values.prometheusRule.enabled }}
{{- $service := printf "http://%s.%s.svc:9917" (include "replwatch.name" .) .Release.Namespace }}
{{- $url := printf "%s/" (.Values.config.external_url | default $service | trimSuffix "/") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "replwatch.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/replwatch.rules.yml" | required "files/replwatch.rules.yml is empty" | replace "http://127.0.0.1:9917/" $url | nindent 2 }}
{{- end }}
