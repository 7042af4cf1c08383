# Keys and passwords go in a Secret with the same name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: afterword
data:
  AFTERWORD_KAFKA_BOOTSTRAP: kafka:9092
  AFTERWORD_QDRANT_URL: http://qdrant:6333
  AFTERWORD_PARTITIONS: "12"
  AFTERWORD_HOST: 0.0.0.0
