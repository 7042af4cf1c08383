"""Avro and Protobuf records, read with the schemas of a Confluent-compatible registry.

A record names the schema that wrote it (`framing.py`). Before a batch is read, the schemas that it names and that
are not yet known are fetched (`records.py`, `client.py`). Each record then becomes JSON (`avro.py`, `protobuf.py`)
and is read as any other, so every version of a schema passes through the same field mapping. What the JSON leaves
out travels beside it, so that a mapping which needs it refuses the record.

A registry that cannot answer raises `Unavailable`, and intake waits. A schema that it lacks, or bytes that do not fit
their schema, raise `Rejected` for that record alone.
"""
