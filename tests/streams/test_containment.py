"""Nothing is appended that cannot be read back, and an error's description holds no text."""

import msgspec
import pytest

from afterword.errors import Misconfigured, Rejected, Unavailable
from afterword.records import Claim, Evidence, Scope
from afterword_core.records import Extraction
from afterword_core.rules.mentions import mentions_of
from afterword_streams.backends.embedded.log import Row
from afterword_streams.log.protocol import MAX_RECORD_BYTES, Codec, encode
from afterword_streams.runtime.containment import contained
from tests.rules.history import POLICY, History, home

SCOPE = Scope("acme", "u1")
codec = Codec(msgspec.json.Decoder(Extraction))


def extraction(text="Keeps bees", importance=0.5, tokens=1):
    claim = Claim(text, Evidence("t1", "I keep bees.", 1, 1), importance=importance)
    return Extraction("w", 0, SCOPE, [claim], {"tokens:prompt": tokens}, 1)


def test_what_is_encoded_reads_back_equal():
    record = extraction("蜂 1" + "0" * 30, tokens=2**62)
    assert codec(Row(0, 0, b"", encode(record))) == record


@pytest.mark.parametrize(
    "fault",
    [
        {"tokens": 10**25},
        {"tokens": -(10**25)},
        {"tokens": "many"},
        {"importance": float("nan")},
        {"importance": float("inf")},
        {"text": "bees \ud83d"},
        {"text": object()},
        {"text": "bees" * (MAX_RECORD_BYTES // 4)},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_what_could_not_be_read_back_is_refused(fault):
    with pytest.raises(Rejected) as caught:
        encode(extraction(**fault))
    assert caught.value.reason == "unwritable" and "bees" not in str(caught.value)


@pytest.mark.parametrize(
    "value", [b"", b"\xff\x00", b"[]", b'{"type":"extraction.v1"}', encode(extraction())[:-9]]
)
def test_a_damaged_record_is_rejected(value):
    with pytest.raises(Rejected, match="damaged"):
        codec.read(Row(0, 0, b"", value))


def test_a_newer_format_is_never_taken_for_damage():
    newer = Row(0, 0, b"", encode(extraction()).replace(b".v1", b".v2"))
    for read in (codec, codec.read, codec.unless_damaged):
        with pytest.raises(Misconfigured, match="newer version"):
            read(newer)


def test_a_bug_is_described_by_its_type_and_place_alone():
    with pytest.raises(Rejected) as caught, contained():
        raise KeyError("my secret")
    assert caught.value.reason == "internal_error" and "secret" not in str(caught.value)
    assert str(caught.value).startswith(f"KeyError in {__name__}.test_a_bug_is_described")


@pytest.mark.parametrize("error", [Unavailable("down"), OSError("disk full"), MemoryError()])
def test_a_fault_of_a_service_or_the_machine_is_not_blamed_on_a_record(error):
    with pytest.raises(type(error)), contained():
        raise error


def test_failed_work_leaves_nothing_staged_and_keeps_what_came_before():
    async def work(workspace):
        paris, porto = (mentions_of(SCOPE, [home(*each)], POLICY) for each in ((2, "Paris"), (3, "Porto")))
        counts = await workspace.add(paris)
        before = dict(workspace.writes)
        with pytest.raises(Rejected), workspace.all_or_nothing():
            await workspace.add(porto)
            raise IndexError
        assert workspace.writes == before
        return counts + await workspace.add(mentions_of(SCOPE, [home(4, "Graz")], POLICY))

    history = History(home(1, "Leeds"))
    history.round(work)
    faultless = History(home(1, "Leeds"), home(2, "Paris"), home(4, "Graz"))
    assert {e.id: e.view(0) for e in history.entries} == {e.id: e.view(0) for e in faultless.entries}
