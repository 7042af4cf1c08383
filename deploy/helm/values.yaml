image:
  # Build it from deploy/Dockerfile, and push it to a registry of yours. There is no public one.
  repository: ""
  # The chart's appVersion, unless given.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of afterword.toml: --set-file settings=afterword.toml
# It or `env` must name Kafka and Qdrant. The chart itself sets the data folder, the host and the ports.
settings: ""
# Prompt files and plug-ins to put beside it, by name: --set-file 'files.travel\.txt=travel.txt'
files: {}
# Environment variables, as text. They outrank the settings file.
env: {}

# Keys and passwords, as environment variables. The chart keeps these in a Secret, and Helm in its record of the release.
secrets: {}
# A Secret of yours whose keys are environment variables. Restart the pods when you change it.
existingSecret: ""
# A Secret of yours whose keys are files, such as Kafka's certificates. They appear in /etc/afterword-secrets/.
filesSecret: ""

serviceAccount:
  # Such as the IAM role for Amazon MSK.
  annotations: {}

metrics:
  # Mark each pod with prometheus.io/scrape.
  annotations: true
  # For the Prometheus Operator. It names the jobs afterword-worker and afterword-api, as the alerts expect.
  podMonitor:
    enabled: false
    labels: {}

worker:
  # Unless it is autoscaled.
  replicas: 2
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  # For each worker's ledger tables and models. Without it, a new pod reads the ledger again from Kafka.
  # Kubernetes lets none of these change in an upgrade.
  persistence:
    enabled: true
    size: 10Gi
    storageClass: ""
  autoscaling:
    enabled: false
    minReplicas: 2
    # Workers beyond the number of partitions would stand idle.
    maxReplicas: 6
    # Records of lag for each worker.
    targetLag: 5000
    # With a Prometheus named here, KEDA asks it `query`. With none, a HorizontalPodAutoscaler reads
    # the external metric afterword_workable_lag_records, which prometheus-adapter gives with this rule:
    #   externalRules:
    #     - seriesQuery: afterword_workable_lag_records
    #       resources: {namespaced: false}
    #       metricsQuery: sum(afterword_workable_lag_records)
    keda:
      prometheusUrl: ""
      query: sum(afterword_workable_lag_records)
  # How many pods a node's drain may take at once. 0 makes no disruption budget.
  maxUnavailable: 1
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

api:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # As a share of the CPU request.
    targetCpuPercent: 80
  maxUnavailable: 1
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
