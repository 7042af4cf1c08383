"""A trace reads a session's records, and not the topics."""

from hypothesis import given
from hypothesis import strategies as st

from afterword_streams.backends.embedded.log import Row
from afterword_streams.log.protocol import Batch, Span
from afterword_streams.trace import index
from tests.support.events import session
from tests.support.stack import running, scripted
from tests.trace.rig import fates, trace


def chatter(first, count):
    """Half of these sessions are the traced user's own."""
    lines = ["A: Anything else?"] * 49
    return [session(*lines, id=f"other{n}", user_id=f"u{1 + n % 2}") for n in range(first, first + count)]


async def test_records_read_do_not_follow_the_other_traffic(tmp_path, model, monkeypatch):
    async def records_read(stack):
        log, read = await stack.runtime.log(), []
        whole = log.read

        async def counting(topic, *where):
            async for batch in whole(topic, *where):
                read.extend(batch.records)
                yield batch

        with monkeypatch.context() as patch:
            patch.setattr(log, "read", counting)
            assert fates(await trace(stack)) == {"t1": [("added", None)]}
        return len(read)

    async def after(*events):
        async with running(tmp_path, **scripted(model)) as stack:
            await stack.feed(*events)
        async with running(tmp_path, ["intake"], **scripted(model)) as stack:
            return await records_read(stack)

    few = await after(*chatter(0, 20), session("I keep bees."), *chatter(20, 20))
    many = await after(*chatter(40, 360))
    print(f"records read among 2,000: {few}; among 20,000: {many}")
    assert few < 20 and many - few < 18_000 / 500


@given(
    st.lists(st.tuples(st.integers(1, 700), st.sampled_from("abc")), min_size=1, max_size=40),
    st.sets(st.integers(0, 20)),
    st.integers(0, 3000),
)
def test_no_record_is_missed_whatever_blocks_are_lost_or_expired(steps, lost, oldest):
    offset, records = 0, []
    for step, name in steps:
        records.append(Row(offset := offset + step, 0, b"key", b'{"session_id":"%s"}' % name.encode()))
    indexer = index.Indexer("log", 0, 0)
    blocks = [block for each in records for block in indexer.add(Batch([each], each.offset + 1))]
    kept = [block for number, block in enumerate(blocks + indexer.close()) if number not in lost]
    spans = index.spans_to_read(kept, [(b"key", "a")], Span(min(oldest, offset), offset + 1))
    read = [each for start, end in spans for each in records if start <= each.offset < end]
    assert [each for each in read if b'"a"' in each.value] == [
        each for each in records if b'"a"' in each.value and each.offset >= min(oldest, offset)
    ]
