"""What Afterword needs of a Kafka cluster, for a team that creates topics and ACLs itself."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from afterword_streams.backends.kafka.creation import OPTIONAL_CONFIGS, topic_configs
from afterword_streams.log.protocol import TopicSpec
from afterword_streams.log.topics import Topics


class Topic(Struct):
    name: str
    partitions: int
    replication: int | None
    """None takes the broker's default."""
    configs: dict[str, str]
    optional_configs: dict[str, str]
    """A broker that refuses one of these can do without it."""


class Acl(Struct):
    resource: Literal["topic", "group", "transactional-id"]
    name: str
    pattern: Literal["prefixed", "literal"]
    operations: list[str]
    optional_operations: list[str] = []
    """Needed only if Afterword creates and drops its own topics."""


class Needs(Struct, tag="topics.v1"):
    topics: list[Topic]
    acls: list[Acl]


def needs(topics: Topics, specs: Sequence[TopicSpec], replication: int | None, message_bytes: int) -> Needs:
    """The platform's own topics exist already, and need only an ACL. `turns` is ours even if `inputs` names it."""
    theirs = [name for name in topics.platform if name != topics.turns]
    own = [_topic(spec, replication, message_bytes) for spec in specs if spec.name not in theirs]
    prefix, reading = f"{topics.prefix}.", ["Read", "Describe", "DescribeConfigs"]
    return Needs(
        own,
        [
            Acl("topic", prefix, "prefixed", [*reading, "Write"], ["Create", "Delete"]),
            *(Acl("topic", name, "literal", reading) for name in theirs),
            Acl("group", prefix, "prefixed", ["Read", "Describe"]),
            Acl("transactional-id", prefix, "prefixed", ["Write", "Describe"]),
        ],
    )


def as_script(needed: Needs, principal: str) -> Iterator[str]:
    """Lines for a shell. The script's own arguments, such as --bootstrap-server, go to each of Kafka's tools."""
    yield "# Run with: sh FILE --bootstrap-server HOST:PORT [--command-config client.properties]"
    yield f"# Leave out any of these that the broker refuses: {', '.join(OPTIONAL_CONFIGS)}"
    yield "set -e"
    for topic in needed.topics:
        words = ["--create", "--if-not-exists", "--topic", topic.name, "--partitions", str(topic.partitions)]
        words += ["--replication-factor", str(topic.replication)] if topic.replication else []
        for name, value in (topic.configs | topic.optional_configs).items():
            words += ["--config", f"{name}={value}"]
        yield f'kafka-topics.sh "$@" {shlex.join(words)}'
    for acl in needed.acls:
        yield _grant(acl, principal, acl.operations)
    yield "# Only if Afterword is to create and drop its own topics, as a replay does:"
    for acl in needed.acls:
        if acl.optional_operations:
            yield "# " + _grant(acl, principal, acl.optional_operations)


def _topic(spec: TopicSpec, replication: int | None, message_bytes: int) -> Topic:
    configs = topic_configs(spec, message_bytes)
    optional = {name: configs.pop(name) for name in OPTIONAL_CONFIGS if name in configs}
    return Topic(spec.name, spec.partitions, replication, configs, optional)


def _grant(acl: Acl, principal: str, operations: Sequence[str]) -> str:
    words = ["--add", "--allow-principal", principal, f"--{acl.resource}", acl.name]
    words += ["--resource-pattern-type", acl.pattern]
    words += [word for operation in operations for word in ("--operation", operation)]
    return f'kafka-acls.sh "$@" {shlex.join(words)}'
