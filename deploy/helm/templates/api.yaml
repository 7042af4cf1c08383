{{- $api := list $ "api" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "afterword.metadata" $api | nindent 2 }}
spec:
  {{- if not .Values.api.autoscaling.enabled }}
  replicas: {{ int .Values.api.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "afterword.selector" $api | nindent 6 }}
  template:
    {{- include "afterword.pod" $api | nindent 4 }}
---
# It leaves out the metrics port, which needs no key.
apiVersion: v1
kind: Service
metadata:
  {{- include "afterword.metadata" $api | nindent 2 }}
spec:
  selector:
    {{- include "afterword.selector" $api | nindent 4 }}
  ports:
    - {name: http, port: 8420, targetPort: http}
