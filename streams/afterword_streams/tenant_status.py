"""The status of one tenant, from the counts by tenant that the stages commit with their checkpoints."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Checkpoint, Log
from afterword_streams.log.topics import STAGES, StageName, Topics
from afterword_streams.runtime.tally import Tally, TenantCounts
from afterword_streams.status import Reading, Status, continued_costs, read_generation, summarise
from afterword_streams.trace.claims import cause_of_wait

_READERS = 8


async def tenant_status(
    log: Log, generations: Generations, tenant_id: str, others_topics: Collection[str] = ()
) -> Status:
    """`lag`, and what holds up a whole stage, are the same for all tenants. No other tenant is named."""
    topics = generations.topics()
    counts = (await counts_by_tenant(log, generations))[tenant_id]
    whole = await read_generation(log, generations)
    cause, waiting_on = (
        whole.waiting_tenants.get(tenant_id),
        await _waits(log, topics, tenant_id, others_topics),
    )
    waiting = {tenant_id: cause} if cause else {}
    own = summarise(Reading(counts, whole.lag, waiting_on, whole.generation, waiting, whole.backfill_lag))
    # A replay does not read the oldest windows again, and knows only in all how many turns those held.
    any_unread = any(each.unread_turns for each in generations.builds.values())
    unread = max(0, own.waiting - summarise(whole).waiting) if any_unread else 0
    return replace(own, waiting=own.waiting - unread, extracted=own.extracted + unread)


async def _waits(
    log: Log, topics: Topics, tenant_id: str, others_topics: Collection[str]
) -> dict[StageName, str]:
    """What holds up a whole stage, or else this tenant in it. Another's cause may name its model server."""
    waits: dict[StageName, str] = {}
    for stage in reversed(STAGES):
        for topic in topics.inputs(stage):
            for checkpoint in (await log.checkpoints(topics.group(stage), topic)).values():
                if any(word in others_topics for word in re.findall(r"[\w.-]+", checkpoint.waiting_on)):
                    waits.setdefault(stage, "An input topic of another tenant cannot be read.")
                elif checkpoint.waiting_on:
                    waits[stage] = checkpoint.waiting_on
                elif cause := cause_of_wait(checkpoint, tenant_id):
                    waits.setdefault(stage, cause)
    return waits


async def counts_by_tenant(
    log: Log, generations: Generations, number: int | None = None
) -> defaultdict[str, Counter[str]]:
    """`read_generation` for each tenant."""
    topics, live, sums = generations.topics(number), generations.live, Tally()
    earlier = live.tenant_counts if topics.generation.number == live.generation else {}
    for tenant_id, counts in (
        *generations.builds[topics.generation.intake].tenants_carried.items(),
        *earlier.items(),
    ):
        sums[tenant_id].update(counts)
    readers = asyncio.Semaphore(_READERS)

    async def add(stage: str, counts: TenantCounts, checkpoint: Checkpoint) -> None:
        async with readers:
            for tenant_id, tally in (await counts.read(checkpoint)).items():
                sums[tenant_id].update(tally | {f"{stage}/{name}": amount for name, amount in tally.items()})

    for stage in reversed(STAGES):
        group = topics.group(stage)
        for topic in topics.inputs(stage):
            await asyncio.gather(
                *[
                    add(stage, TenantCounts(log, topics.tenant_counts, group, topic, partition), checkpoint)
                    for partition, checkpoint in (await log.checkpoints(group, topic)).items()
                ]
            )
    return sums


async def continued_tenant_costs(
    log: Log, generations: Generations, promoted: int
) -> dict[str, dict[str, int]]:
    """`continued_costs` for each tenant."""
    old, new = await counts_by_tenant(log, generations), await counts_by_tenant(log, generations, promoted)
    costs = {each: continued_costs(Reading(old[each]), Reading(new[each])) for each in sorted({*old, *new})}
    return {tenant_id: {name: n for name, n in each.items() if n} for tenant_id, each in costs.items()}
