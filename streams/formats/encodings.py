"""Turning a document in any usual encoding, with any line ends, into UTF-8 lines."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from afterword.errors import Rejected
from streams.formats.archives import CHUNK_BYTES

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAMPLE_BYTES = 4 * CHUNK_BYTES
_WESTERN = "cp1252"
_LATIN = ["cp1250", "cp1254", _WESTERN]
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"]
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_HIGH_PHRASE = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][^\n\",;\t]*")
_NOT_WESTERN = re.compile("[a-z][¹³¼¾¿ìðþý]+[a-z]|\ufffd")
_LINE_END = re.compile(rb"\r\n?")


def peek(chunks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least `size` bytes if there are so many, and the whole again. A fault keeps its place in it."""
    head = bytearray()
    try:
        while len(head) < size and (chunk := next(chunks, None)) is not None:
            head += chunk
    except Rejected as error:
        chunks = _failing(error)
    return bytes(head), chain([bytes(head)], chunks)


def _failing(error: Rejected) -> Iterator[bytes]:
    yield b""
    raise error


def as_utf8(
    chunks: Iterator[bytes], encoding: str | None, on_guess: Callable[[str], None]
) -> Iterator[bytes]:
    """Lines end in LF. Bad bytes of a UTF-8 document pass through, to be refused with their line."""
    head, chunks = peek(chunks, 1024)
    encoding = _marked(head) or encoding or _unmarked_utf16(head)
    recoded = _recode(chunks, encoding) if encoding else _recode_by_guess(chunks, on_guess)
    held = b""
    for chunk in recoded:
        chunk, held = held + chunk, b""
        if chunk.endswith(b"\r"):
            chunk, held = chunk[:-1], b"\r"
        yield _LINE_END.sub(b"\n", chunk) if b"\r" in chunk else chunk


def lines(chunks: Iterable[bytes], limit: int) -> Iterator[tuple[int, bytes | None]]:
    """Numbered lines without their ends. One past the limit is None, and is never held whole."""
    number, start, too_long = 0, bytearray(), False
    for chunk in chain(chunks, [b"\n"]):
        if len(chunk) >= CHUNK_BYTES and chunk.isspace() and not (start or too_long):
            number += chunk.count(b"\n")
            continue
        *ended, rest = chunk.split(b"\n")
        for line in ended:
            number += 1
            if start:
                line, start = bytes(start) + line, bytearray()
            yield number, None if too_long or len(line) > limit else line.removeprefix(codecs.BOM_UTF8)
            too_long = False
        start += rest
        if too_long or len(start) > limit:
            start, too_long = bytearray(), True


def _marked(head: bytes) -> str | None:
    """Text in wide characters has zero bytes, which tells its mark from junk."""
    name = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    return name if name == "utf-8" or b"\0" in head or head in _MARKS else None


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[:1024:2].count(0), head[1:1024:2].count(0)
    if max(even, odd) > max(min(len(head), 1024) // 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _recode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        head = next(chunks, b"")
        return chain([head.removeprefix(codecs.BOM_UTF8)], chunks)
    return (text.encode(errors="replace") for text in codecs.iterdecode(chunks, encoding, "replace"))


def _recode_by_guess(chunks: Iterator[bytes], on_guess: Callable[[str], None]) -> Iterator[bytes]:
    """ASCII is the same in all of them, so the choice waits for the first byte that is not."""
    for chunk in chunks:
        if not chunk.isascii():
            sample, rest = peek(chain([chunk], chunks), _SAMPLE_BYTES)
            if _is_utf8(sample):
                yield from rest
            else:
                on_guess(encoding := _code_page(sample))
                yield from _recode_unless_utf8(rest, encoding)
            return
        yield chunk


def _recode_unless_utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """A guess may rest on one line of junk, so it does not spoil whole blocks of UTF-8 further on."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    for block in _cut_at_line_ends(chunks):
        is_utf8 = not decoder.getstate()[0] and block.decode(errors="ignore").encode() == block
        yield block if is_utf8 else decoder.decode(block).encode(errors="replace")
    yield decoder.decode(b"", final=True).encode()


def _cut_at_line_ends(chunks: Iterator[bytes]) -> Iterator[bytes]:
    held = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1 or len(chunk)
        yield held + chunk[:end]
        held = chunk[end:]
    yield held


def _is_utf8(sample: bytes) -> bool:
    """Each line has one vote, so a line of junk does not change the encoding of the rest."""
    votes = [_is_mostly_utf8(line) for line in sample.splitlines() if not line.isascii()]
    return 2 * sum(votes) >= len(votes)


def _is_mostly_utf8(line: bytes) -> bool:
    text = line.decode(errors="replace")
    broken = text.count("\ufffd") - line.count("\ufffd".encode())
    whole = len(text) - len(text.encode("ascii", "ignore")) - broken
    return broken <= whole


def _code_page(sample: bytes) -> str:
    """Statistics mistake short Western text for its neighbours, so it is theirs only if it reads badly."""
    from charset_normalizer import from_bytes

    runs = [len(run) for run in _HIGH_RUN.findall(sample)]
    latin = sum(run for run in runs if run > 2) * 2 < sum(runs)
    if latin and not _NOT_WESTERN.search(sample.decode(_WESTERN, "replace")):
        return _WESTERN
    phrases = b"\n".join(_HIGH_PHRASE.findall(sample)[:500])
    candidates = _LATIN if latin else _OTHER_SCRIPTS
    best = from_bytes(phrases, cp_isolation=candidates, preemptive_behaviour=False).best()
    return best.encoding if best else _WESTERN
