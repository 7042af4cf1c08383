"""The topics and ACLs that the settings call for. Kafka is not asked."""

from afterword.times import DAY
from afterword_service.settings import Settings
from afterword_streams.backends.kafka.needs import Needs, needs
from afterword_streams.log.topics import Generation, Topics, every_spec


def kafka_needs(settings: Settings, generation: int = 1, partitions: int | None = None) -> Needs:
    """A later generation is given all its own topics, though a replay may share some with its parent.

    With `partitions`, it is one that changes the count. The topics that all generations share keep theirs.
    """
    own_stages = Generation(generation, generation, generation, generation, generation if partitions else 1)
    topics = Topics(settings.topic_prefix, own_stages, settings.input_topics)
    retentions_us = int(settings.retention_days * DAY), int(settings.audit_retention_days * DAY)
    specs = every_spec(topics, settings.partitions, *retentions_us)
    if partitions:
        specs = [
            each._replace(partitions=partitions) if each.name in topics.by_scope else each for each in specs
        ]
    return needs(topics, specs, settings.kafka_replication, settings.kafka_max_message_bytes)
