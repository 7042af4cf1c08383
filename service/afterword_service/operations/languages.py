"""Whether users write in languages that the embedder cannot read."""

from afterword.errors import AfterwordError
from afterword_core.records import Said
from afterword_extractors.language.detection import is_foreign
from afterword_service.app.runtime import Runtime
from afterword_sinks.embedders.embedders import MULTILINGUAL_MODEL
from afterword_sinks.search.calibration import is_multilingual
from afterword_streams.log.items import decode_item
from afterword_streams.log.protocol import Log, Span
from afterword_streams.log.topics import Topics

_SAMPLED_RECORDS, _SAMPLED_PARTITIONS, _SAMPLED_CHARS = 1000, 16, 500
_WORTH_A_WARNING = 0.05


async def language_warning(runtime: Runtime, log: Log, topics: Topics) -> str | None:
    """Judged on the latest turns. The embedder is tried only if enough of them are not English."""
    turns = await _latest_user_turns(log, topics.log)
    foreign = sum(is_foreign(turn[:_SAMPLED_CHARS]) for turn in turns)
    if not foreign or foreign < _WORTH_A_WARNING * len(turns):
        return None
    try:
        if await is_multilingual(runtime.embedder):
            return None
    except AfterwordError:
        return None  # The doctor's own check of the embedder names the fault.
    return (
        f"{foreign} of the latest {len(turns)} user turns are not English, and the embedder"
        f" {runtime.embedder.name} is not multilingual; set AFTERWORD_EMBEDDING_MODEL={MULTILINGUAL_MODEL}"
        " and run `afterword replay --from memories --promote`"
    )


async def _latest_user_turns(log: Log, topic: str) -> list[str]:
    partitions = range(min(_SAMPLED_PARTITIONS, await log.partitions(topic)))
    turns = []
    for partition in partitions:
        start, end = await log.span(topic, partition)
        latest = Span(max(start, end - _SAMPLED_RECORDS // len(partitions)), end)
        async for batch in log.read(topic, partition, latest):
            for record in batch.records:
                item = decode_item.unless_damaged(record)
                if isinstance(item, Said) and item.turn.role == "user":
                    turns.append(item.turn.content)
    return turns
