apiVersion: apps/v1
kind: Deployment
metadata:
  name: afterword-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: afterword-api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: afterword-api}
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
        - name: api
          image: afterword
          args: [serve]
          envFrom:
            - configMapRef: {name: afterword}
            - secretRef: {name: afterword, optional: true}
          ports:
            - {name: http, containerPort: 8420}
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
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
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
  name: afterword-api
spec:
  maxUnavailable: 1
  # A pod is not ready while a service that it needs is down. That must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: afterword-api}
---
apiVersion: v1
kind: Service
metadata:
  name: afterword-api
spec:
  selector: {app.kubernetes.io/name: afterword-api}
  ports:
    - {name: http, port: 8420, targetPort: http}
