"""The host on Apache Kafka, with Faust."""
