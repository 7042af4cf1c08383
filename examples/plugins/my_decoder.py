"""A decoder for a topic whose records hold lines of `user|session|role|text`."""

from collections.abc import Iterator, Mapping

FIELDS = ("user_id", "session_id", "role", "content")


class LineDecoder:
    version = "1"

    def decode(
        self, value: bytes, key: bytes | None, headers: Mapping[str, bytes | None]
    ) -> Iterator[dict[str, str]]:
        for line in value.decode().splitlines():
            yield dict(zip(FIELDS, line.split("|", 3), strict=True))
