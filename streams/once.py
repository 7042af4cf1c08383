"""Running intake on chosen records, outside any consumer group."""

from streams.lease import Lease, Stage
from streams.log import Batch, Checkpoint


async def run_once(stage: Stage, topic: str, partition: int, start: int, batch: Batch) -> Checkpoint:
    """Returns the checkpoint that the stage reached. It is not stored."""

    async def commit(*_: object) -> None:
        lease.draining = True

    lease = Lease(partition, {topic: Checkpoint(start, start)}, commit, lambda: None)
    lease.offer(topic, start, batch)
    await stage(lease)
    return lease.checkpoints[topic]
