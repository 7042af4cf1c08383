apiVersion: apps/v1
kind: Deployment
metadata:
  name: afterword-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: afterword-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: afterword-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # Service links would add AFTERWORD_* variables of their own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: afterword
          args: [worker]
          envFrom:
            - configMapRef: {name: afterword}
            - secretRef: {name: afterword, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 36
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            periodSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: '1', memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: scratch, mountPath: /data, subPath: data}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: afterword-worker
spec:
  maxUnavailable: 1
  # A pod is not ready while a service that it needs is down. That must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: afterword-worker}
---
# Needs afterword_lag_records as an external metric. docs/reference/operations.md has the adapter's rule.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: afterword-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: afterword-worker}
  minReplicas: 2
  # More workers than partitions would stand idle.
  maxReplicas: 12
  metrics:
    - type: External
      external:
        metric: {name: afterword_lag_records}
        target: {type: AverageValue, averageValue: "5000"}
  # Each change rebalances the groups and repeats the model calls in flight, so changes are rare.
  behavior:
    scaleUp: {stabilizationWindowSeconds: 180}
    scaleDown: {stabilizationWindowSeconds: 900}
