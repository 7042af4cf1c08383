"""Running intake on chosen records, outside any consumer group."""

from afterword_streams.log.protocol import Batch, Checkpoint
from afterword_streams.runtime.lease import Lease, Stage


async def run_once(stage: Stage, topic: str, partition: int, start: int, batch: Batch) -> Checkpoint:
    """Returns the checkpoint that the stage reached. It is not stored."""

    async def commit(*_: object) -> None:
        lease.draining = True

    lease = Lease(partition, {topic: Checkpoint(start, start)}, commit, lambda: None)
    lease.offer(topic, start, batch)
    await stage(lease)
    return lease.checkpoints[topic]
