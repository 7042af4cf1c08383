"""The live generation's status and traces, and whether users write in languages that its embedder cannot read."""

from msgspec.structs import replace

from afterword.errors import AfterwordError
from afterword.records import Scope
from afterword.trace import Trace
from afterword_core.records import Said
from afterword_extractors.language.detection import is_foreign
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_sinks.embedders.embedders import MULTILINGUAL_MODEL
from afterword_sinks.search.calibration import is_multilingual
from afterword_streams.dead_letters import open_letters, with_letters
from afterword_streams.log.items import decode_extraction, decode_item
from afterword_streams.log.protocol import Checkpoint, Log, read_records
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.context import Context
from afterword_streams.status import Status, read_generation, summarise
from afterword_streams.tenant_status import tenant_status
from afterword_streams.trace.session import trace_session

LETTERS_READ = 10_000
EXTRACTIONS_READ = 20_000

_SAMPLED_RECORDS, _SAMPLED_PARTITIONS, _SAMPLED_CHARS = 1000, 16, 500
_WORTH_A_WARNING = 0.05


class Oversight:
    def __init__(self, runtime: Runtime, audit: Audit) -> None:
        self._runtime, self._audit, self._wiring = runtime, audit, Wiring(runtime)

    async def status(self, tenant_id: str | None = None) -> Status:
        """Of all tenants, unless one is named."""
        context, generations = await self._context(), await self._runtime.generations()
        letters = await open_letters(context, LETTERS_READ)
        if tenant_id is None:
            now = summarise(await read_generation(context.log, generations))
        else:
            others = self._runtime.settings.topics_of_others(tenant_id)
            now = await tenant_status(context.log, generations, tenant_id, others)
            letters = [
                each for each in letters if each.content.scope and each.content.scope.tenant_id == tenant_id
            ]
        if now.lag["consolidate"]:
            unapplied = min(now.extracted, await _unapplied_turns(context, tenant_id))
            now = replace(now, waiting=now.waiting + unapplied, extracted=now.extracted - unapplied)
        return with_letters(now, letters, context.topics)

    async def trace(self, actor: str, scope: Scope, session_id: str, turn_id: str | None = None) -> Trace:
        await self._audit.note(actor, "trace", scope.tenant_id, scope.user_id, namespace=scope.namespace)
        return await trace_session(
            await self._context(), await self._runtime.reader(), scope, session_id, turn_id
        )

    async def _context(self) -> Context:
        return await self._wiring.context(await self._runtime.live_topics())


async def _unapplied_turns(context: Context, tenant_id: str | None) -> int:
    """Turns whose claims wait for the consolidator. The counts have them as extracted, though no read finds them."""
    log, topic, turns = context.log, context.topics.extractions, 0
    checkpoints = await log.checkpoints(context.topics.group("consolidate"), topic)
    for partition in range(context.partitions):
        checkpoint, kept = checkpoints.get(partition, Checkpoint()), await log.span(topic, partition)
        start = max(kept.start, checkpoint.offset)
        end = min(kept.end, start + EXTRACTIONS_READ // context.partitions)
        async for record in read_records(log, topic, partition, start, end):
            found = decode_extraction.unless_damaged(record)
            if found and found.claims and tenant_id in (None, found.scope.tenant_id):
                applied = checkpoint.has_counted(found.scope, record.offset)
                turns += 0 if applied else found.counts.get("extracted", 0)
    return turns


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
        start = max(start, end - _SAMPLED_RECORDS // len(partitions))
        async for item in decode_item.all_in(log, topic, partition, start, end):
            if isinstance(item, Said) and item.turn.role == "user":
                turns.append(item.turn.content)
    return turns
