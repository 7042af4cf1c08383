{{/* Short enough for a StatefulSet's labels, once "-worker" and a revision are added. */}}
{{- define "afterword.name" -}}
{{- ternary .Release.Name (printf "%s-afterword" .Release.Name) (contains "afterword" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{- define "afterword.labels" -}}
app.kubernetes.io/name: afterword
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The templates below take the root and a component: (list $ "worker") or (list $ "api"). */}}
{{- define "afterword.selector" -}}
{{ include "afterword.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "afterword.metadata" -}}
name: {{ include "afterword.name" (first .) }}-{{ last . }}
labels:
  {{- include "afterword.selector" . | nindent 2 }}
{{- end }}

{{- define "afterword.pod" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $component := last . }}
{{- $own := get $values $component }}
{{- $isApi := eq $component "api" }}
{{- $name := include "afterword.name" $root }}
{{- $repository := required "set image.repository to where you pushed the image of deploy/Dockerfile" $values.image.repository }}
{{- $image := printf "%s:%s" $repository ($values.image.tag | default $root.Chart.AppVersion) }}
{{- $probed := ternary "http" "metrics" $isApi -}}
metadata:
  labels:
    {{- include "afterword.selector" . | nindent 4 }}
  annotations:
    # Settings are read at start, so a change must replace the pods.
    checksum/settings: {{ list $values.settings $values.files $values.secrets | toJson | sha256sum | quote }}
    {{- if $values.metrics.annotations }}
    prometheus.io/scrape: "true"
    prometheus.io/port: "9464"
    {{- end }}
    {{- with $own.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ $name }}
  automountServiceAccountToken: false
  # Service links would add AFTERWORD_* variables of their own.
  enableServiceLinks: false
  terminationGracePeriodSeconds: 40
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  initContainers:
    # The cache is on the data volume, so that other models can be fetched. It starts with the image's own.
    - name: models
      image: {{ quote $image }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      command: [cp, -RfT, /opt/cache, /data/cache]
      resources: {{ toJson $own.resources }}
      securityContext: {{ include "afterword.confined" . }}
      volumeMounts:
        - {name: data, mountPath: /data}
  containers:
    - name: {{ $component }}
      image: {{ quote $image }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ ternary (list "serve" "--metrics-port" "9464") (list "worker") $isApi | toJson }}
      env:
        {{- $fixed := dict "AFTERWORD_HOST" "0.0.0.0" "AFTERWORD_PORT" "8420" "AFTERWORD_METRICS_PORT" "9464" }}
        {{- $paths := dict "AFTERWORD_CONFIG" "/etc/afterword/afterword.toml" "AFTERWORD_DATA_DIR" "/data/afterword" "XDG_CACHE_HOME" "/data/cache" }}
        {{- range $variable, $value := merge $fixed $paths $values.env }}
        - {name: {{ quote $variable }}, value: {{ quote $value }}}
        {{- end }}
      {{- with compact (list $values.existingSecret (ternary "" (printf "%s-secrets" $name) (empty $values.secrets))) }}
      envFrom:
        {{- range . }}
        - secretRef: {name: {{ quote . }}}
        {{- end }}
      {{- end }}
      ports:
        - {name: metrics, containerPort: 9464}
        {{- if $isApi }}
        - {name: http, containerPort: 8420}
      lifecycle:
        # It goes on answering until the Service has stopped sending it requests.
        preStop:
          exec: {command: [sleep, "5"]}
        {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: {{ $probed }}}
        periodSeconds: 5
        failureThreshold: 120
      livenessProbe:
        httpGet: {path: /healthz, port: {{ $probed }}}
        timeoutSeconds: 10
        periodSeconds: 20
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: {{ $probed }}}
        timeoutSeconds: 7
      resources: {{ toJson $own.resources }}
      securityContext: {{ include "afterword.confined" . }}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        - {name: settings, mountPath: /etc/afterword, readOnly: true}
        {{- if $values.filesSecret }}
        - {name: secret-files, mountPath: /etc/afterword-secrets, readOnly: true}
        {{- end }}
  volumes:
    {{- if or $isApi (not $own.persistence.enabled) }}
    - {name: data, emptyDir: {}}
    {{- end }}
    - {name: tmp, emptyDir: {}}
    - {name: settings, configMap: {name: {{ $name }}-settings}}
    {{- with $values.filesSecret }}
    - {name: secret-files, secret: {secretName: {{ quote . }}}}
    {{- end }}
{{- end }}

{{- define "afterword.confined" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
