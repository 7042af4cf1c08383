{{- /* Without these, each pod would quietly keep a log or a store of its own. */}}
{{- range list "kafka_bootstrap" "qdrant_url" }}
{{- $variable := printf "AFTERWORD_%s" (upper .) }}
{{- $inFile := regexMatch (printf `(?mi)^[\s\x{FEFF}]*["']?(afterword_)?%s["']?\s*=\s*["']+[^"'\s]` .) $.Values.settings }}
{{- if not (or $inFile (get $.Values.env $variable) (get $.Values.secrets $variable)) }}
{{- fail (printf "set %s in the settings file (--set-file settings=afterword.toml), or %s in `env`" . $variable) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "afterword.metadata" (list $ "settings") | nindent 2 }}
data:
  {{- merge (dict "afterword.toml" .Values.settings) .Values.files | toYaml | nindent 2 }}
{{- with .Values.secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "afterword.metadata" (list $ "secrets") | nindent 2 }}
data:
  {{- range $variable, $value := . }}
  {{ quote $variable }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "afterword.name" . }}
  labels:
    {{- include "afterword.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: false
