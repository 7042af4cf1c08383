{{- $worker := list $ "worker" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "afterword.metadata" $worker | nindent 2 }}
spec:
  serviceName: {{ include "afterword.name" . }}-worker
  {{- if not .Values.worker.autoscaling.enabled }}
  replicas: {{ int .Values.worker.replicas }}
  {{- end }}
  # Workers need no order, and one that is not ready must not hold back the next.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "afterword.selector" $worker | nindent 6 }}
  template:
    {{- include "afterword.pod" $worker | nindent 4 }}
  {{- if .Values.worker.persistence.enabled }}
  # The volumes hold nothing that cannot be made again.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.worker.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.worker.persistence.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "afterword.metadata" $worker | nindent 2 }}
spec:
  clusterIP: None
  # A worker that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "afterword.selector" $worker | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
