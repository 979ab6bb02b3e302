{{- if not (dig "clusters" nil (.Values.config | default dict)) }}
{{- fail "config.clusters is empty: name a cluster to watch" }}
{{- end }}
{{- $config := toYaml .Values.config }}
{{- with regexFind "(?m)^[ -]*(password|secret_access_key|bearer_token|digest):" $config | trimAll " -:" }}
{{- fail (printf "config holds a %s, which would land in a ConfigMap: use %s_env with secretEnv, or %s_file with secretMounts" . . .) }}
{{- end }}
{{- if regexMatch "://[^/@\\s]*:[^/@\\s]*@" $config }}
{{- fail "a URL in config holds a password, which would land in a ConfigMap: use password_env with secretEnv" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "replwatch.metadata" . | nindent 2 }}
data:
  replwatch.yaml: |
    {{- $config | nindent 4 }}
