{{- /* Each change rebalances the consumer groups, so changes are rare. */}}
{{- $rarely := dict "scaleUp" (dict "stabilizationWindowSeconds" 180) "scaleDown" (dict "stabilizationWindowSeconds" 900) }}
{{- $name := include "afterword.name" . }}
{{- with .Values.worker.autoscaling }}
{{- if and .enabled .keda.prometheusUrl }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "afterword.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ $name }}-worker}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{ toJson $rarely }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote .keda.prometheusUrl }}
        query: {{ quote .keda.query }}
        threshold: {{ int .targetLag | quote }}
{{- else if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "afterword.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ $name }}-worker}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  behavior: {{ toJson $rarely }}
  metrics:
    - type: External
      external:
        metric: {name: afterword_workable_lag_records}
        target: {type: AverageValue, averageValue: {{ int .targetLag | quote }}}
{{- end }}
{{- end }}

{{- with .Values.api.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "afterword.metadata" (list $ "api") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-api}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .targetCpuPercent }}}
{{- end }}
{{- end }}

{{- range $component := list "worker" "api" }}
{{- with (get $.Values $component).maxUnavailable }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "afterword.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: {{ int . }}
  # A pod is not ready while a service that it needs is down. That must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "afterword.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
