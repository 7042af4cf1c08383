apiVersion: v2
name: afterword
description: Afterword's workers and HTTP API, on your own Kafka and Qdrant
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
