"""The two implementations of the log, each with its host: Apache Kafka, and SQLite in one process."""
