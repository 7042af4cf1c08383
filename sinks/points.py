"""The stored format: how an entry becomes a payload and BM25 terms, and how it comes back."""

import re
import unicodedata
from typing import Any
from uuid import UUID

import msgspec
from qdrant_edge import Bm25, Bm25Config

from afterword.errors import Misconfigured
from afterword.memory import Entry, Mention
from afterword.records import Scope
from sinks.backend import Layout, Point, Sparse

FORMAT = 1
"""Rises with any change to the payload, its indexes, or the text that is indexed."""

_K, _B, _AVERAGE_TERMS = 1.2, 0.75, 16
BM25_SETTINGS = f"english k={_K} b={_B} avg_len={_AVERAGE_TERMS} cjk=bigrams"
_BM25 = Bm25(Bm25Config(k=_K, b=_B, avg_len=_AVERAGE_TERMS, language="english"))

_HAN = "\u3400-\u9fff\U00020000-\U000323af"
# Han, kana, Thai and Lao have no spaces between words, and Korean joins particles to them.
_UNSPACED = re.compile(f"[{_HAN}\u3040-\u30ff\uac00-\ud7a3\u0e00-\u0eff]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")

_MENTIONS = msgspec.json.Decoder(tuple[Mention, ...])
_LABELS = {"format": "format", "embedder": "embedder", "size": "vector size", "bm25": "BM25 settings"}


def collection_name(prefix: str, generation: int) -> str:
    return f"{prefix}-g{generation}"


def check_layout(collection: str, layout: Layout, **wanted: object) -> None:
    """Raise `Misconfigured`, with both values, for each field of the layout that is not as wanted."""
    differences = [
        f"{_LABELS.get(field, field)} {getattr(layout, field)!r}, not {value!r}"
        for field, value in wanted.items()
        if getattr(layout, field) != value
    ]
    if differences:
        raise Misconfigured(f"the collection {collection} was made with {' and '.join(differences)}")


def is_memory_id(text: str) -> bool:
    try:
        return str(UUID(text)) == text
    except ValueError:
        return False


def to_point(entry: Entry, dense: list[float] | None) -> Point:
    payload = msgspec.to_builtins(msgspec.structs.replace(entry, mentions=())) | {
        "tenant_id": entry.scope.tenant_id,
        "user_id": entry.scope.user_id,
        "scope": entry.scope.key.decode(),
        "text": entry.text,
        "kind": entry.kind,
        "version": entry.version,
        "valid_from_us": entry.valid_from_us,
        "keys": list(entry.keys),
        "mentions": msgspec.json.encode(entry.mentions).decode(),
    }
    return Point(entry.id, payload, dense, None if dense is None else _entry_terms(entry))


def to_entry(payload: dict[str, Any]) -> Entry:
    scope = Scope(payload["tenant_id"], payload["user_id"])
    return msgspec.convert(
        payload | {"scope": scope, "mentions": _MENTIONS.decode(payload["mentions"])}, Entry
    )


def mark_point(partition: int, offset: int) -> Point:
    """A mark sits beside the data it vouches for, so the two are lost or restored together.

    No scope has an empty name, so no scoped read can reach it.
    """
    return Point(partition, {"tenant_id": "", "user_id": "", "text": "", "status": "mark", "version": offset})


def query_terms(query: str) -> Sparse:
    vector = _BM25.embed_query(_segmented(query))
    return Sparse(vector.indices, vector.values)


def _entry_terms(entry: Entry) -> Sparse:
    """Quotes count too. The dense vector is of the text alone, so a new source costs no embedding."""
    quotes = dict.fromkeys(claim.evidence.quote for claim in entry.claims)
    vector = _BM25.embed_document(_segmented("\n".join([entry.text, *quotes])))
    return Sparse(vector.indices, vector.values)


def _segmented(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(_grams, unicodedata.normalize("NFKC", text))


def _grams(match: re.Match[str]) -> str:
    """Each pair of neighbouring characters, and each ideograph, which may be a word by itself."""
    run = match[0]
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return f" {' '.join(pairs + _IDEOGRAPH.findall(run)) or run} "
