"""The documents inside a file: itself, what gzip packed, or the members of a zip."""

import contextlib
import gzip
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, BinaryIO

from afterword.errors import Rejected
from afterword_streams.files.records import slack_export
from afterword_streams.intake.formats.limits import FREE_UNPACKED_BYTES, MAX_UNPACK_RATIO

CHUNK_BYTES = 2**16

_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, ValueError, RuntimeError, OverflowError)
_EXPORT = re.compile(r"(?:.*/)?conversations(?:[-_]\d+)?\.json", re.IGNORECASE)
_INNER_EXPORT = re.compile(r"(?:.*/)?conversations[^/]*\.zip", re.IGNORECASE)
_READABLE = re.compile(r".*\.(?:jsonl?|ndjson|csv|tsv)", re.IGNORECASE)
_OTHER_FORMATS = {
    b"Obj\x01": "Avro",
    b"PAR1": "Parquet",
    b"%PDF-": "PDF",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"SQLite format 3": "a SQLite database",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
}


def documents(file: BinaryIO) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The name and the bytes of each document in a seekable file. Either iterator may raise `Rejected`."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    magic = file.read(16)
    file.seek(0)
    if magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield from _members(file, size)
    elif magic.startswith(b"\x1f\x8b"):
        _measure_gzip(file)
        yield "", _gunzipped(file)
    elif name := next((name for start, name in _OTHER_FORMATS.items() if magic.startswith(start)), None):
        raise _unsupported(name)
    else:
        yield "", iter(lambda: file.read(CHUNK_BYTES), b"")


def _gunzipped(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    with _unpacking(), gzip.GzipFile(fileobj=file, mode="rb") as unpacked:
        yield from iter(lambda: unpacked.read1(CHUNK_BYTES), b"")


def _measure_gzip(file: BinaryIO) -> None:
    """Unpacking is quick beside reading, so a bomb is found first. Damage is reported where it is read."""
    unpacked = 0
    with contextlib.suppress(*_DAMAGE), gzip.GzipFile(fileobj=file, mode="rb") as stream:
        while chunk := stream.read1(16 * CHUNK_BYTES):
            unpacked += len(chunk)
            _check_ratio(file.tell(), unpacked)


def _members(file: BinaryIO, size: int) -> Iterator[tuple[str, Iterator[bytes]]]:
    archive, members = _open_zip(file)
    names = {member.filename.rpartition("/")[2] for member in members}
    if any(member.filename in ("[Content_Types].xml", "mimetype") for member in members):
        raise _unsupported("an Office document")
    if {"channels.json", "users.json"} <= names:
        raise slack_export()
    # An export holds other JSON too: its owner's account, feedback and projects.
    chosen = _named(members, _EXPORT) or _named(members, _INNER_EXPORT) or _named(members, _READABLE)
    if not chosen:
        raise Rejected("unknown_format", "the zip holds no JSON, JSON Lines, CSV or TSV file")
    # zipfile gives no more than a member declares.
    _check_ratio(size, sum(member.file_size for member in chosen))
    if _INNER_EXPORT.fullmatch(chosen[0].filename):
        yield from _inner_exports(archive, chosen, size)
    else:
        yield from ((member.filename, _unzipped(archive, member)) for member in chosen)


def _inner_exports(
    outer: zipfile.ZipFile, zips: list[zipfile.ZipInfo], size: int
) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The conversations of a zip of zips. Each is copied to a file with no name, since a zip is read from its end."""
    unpacked = 0
    for each in zips:
        with tempfile.TemporaryFile() as copy:
            copy.writelines(_unzipped(outer, each))
            inner, members = _open_zip(copy)
            chosen = _named(members, _EXPORT)
            unpacked += sum(member.file_size for member in chosen)
            _check_ratio(size, unpacked)
            for member in chosen:
                yield f"{each.filename}/{member.filename}", _unzipped(inner, member)


def _open_zip(file: IO[bytes]) -> tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]:
    with _unpacking():
        archive = zipfile.ZipFile(file)
    return archive, sorted(archive.infolist(), key=lambda member: member.filename)


def _named(members: list[zipfile.ZipInfo], name: re.Pattern[str]) -> list[zipfile.ZipInfo]:
    return [each for each in members if name.fullmatch(each.filename) and "__MACOSX/" not in each.filename]


def _unzipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    # zipfile unpacks the other methods with no bound on memory.
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Rejected("unknown_format", "it is encrypted, or not packed with deflate; unpack the zip first")
    with _unpacking(), archive.open(member) as unpacked:
        yield from iter(lambda: unpacked.read(CHUNK_BYTES), b"")


def _check_ratio(packed: int, unpacked: int) -> None:
    if unpacked > FREE_UNPACKED_BYTES + MAX_UNPACK_RATIO * packed:
        raise Rejected(
            "too_large",
            f"it unpacks to more than {MAX_UNPACK_RATIO} times its size; if that is right, unpack it first",
        )


@contextlib.contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise Rejected("damaged", "the archive is damaged or cut short") from None


def _unsupported(name: str) -> Rejected:
    return Rejected("unknown_format", f"the file is {name}; save it as CSV, JSON or JSON Lines")
