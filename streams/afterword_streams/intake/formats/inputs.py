"""Reading the records of an input topic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from afterword.errors import Rejected
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.decoding import check_size, decode_plain, read_list, read_object
from afterword_streams.intake.formats.envelopes import unframe
from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.mapping import KEY, Mapping
from afterword_streams.intake.formats.shapes import Found
from afterword_streams.intake.formats.values import parse_json
from afterword_streams.intake.registry.client import SchemaRegistry
from afterword_streams.intake.registry.framing import Decoded
from afterword_streams.intake.registry.records import Schemas
from afterword_streams.log.protocol import Record

_UNMAPPED = Mapping()


@dataclass(frozen=True, slots=True)
class Input:
    """How one topic is read."""

    tenant: str | None = None
    """The only tenant that its producers may speak for."""
    mapping: Mapping | None = None
    to_json: Callable[[Record], bytes] | None = None
    """For a topic whose records are in a format of their own. Raises `Rejected`."""
    registry: SchemaRegistry | None = None
    topic: str = ""
    """Its subjects in the registry are named after it."""

    async def reader_for(self, records: Sequence[Record]) -> Callable[[Record], Found]:
        """`read`, with the schemas that these records name. Raises `Unavailable` while the registry is down."""
        if self.registry is None or self.to_json:
            return self.read
        with_keys = self.mapping is not None and KEY in self.mapping.fields.values()
        return partial(
            self.read, schemas=await Schemas.fetch(self.registry, self.topic, records, with_keys=with_keys)
        )

    def read(self, record: Record, schemas: Schemas | None = None) -> Found:
        """Events that are not yet checked. It is empty for a record that holds none."""
        value, headers = record.value, record.headers
        found: Found
        if (
            value
            and self.mapping is None
            and self.to_json is None
            and not (headers and "ce_id" in dict(headers))
            and (event := decode_plain(value))
        ):
            found = [event]
        else:
            try:
                found = self._read_any(record, schemas)
            except Rejected as error:
                return [error]
        return found if self.tenant is None else [self._bound(each) for each in found]

    def _read_any(self, record: Record, schemas: Schemas | None) -> Found:
        headers = dict(record.headers)
        raw = check_size(record.value)
        if self.to_json:
            decoded = Decoded(self.to_json(record))
        else:
            decoded = (schemas and schemas.value(record)) or Decoded(unframe(raw, headers))
        value, mapping = parse_json(check_size(decoded.json)), self.mapping or _UNMAPPED
        key = schemas.key(record) if schemas else record.key
        # Bytes that are no text stay apart as surrogates, which no id may hold.
        outer = {
            name: each.decode(errors="surrogateescape")
            for name, each in (headers | {KEY: key}).items()
            if each is not None
        }
        found = (read_list if isinstance(value, list) else read_object)(value, Dates(), self.mapping, outer)
        decoded.require_readable(mapping.paths())
        if any(map(_deletes_a_session, found)) and decoded.may_be_zero(mapping.path_of("turn_id")):
            raise Rejected(
                "missing_turn",
                "`turn_id` may be 0 or unset, so this could delete one turn or the whole session; "
                "declare that field as `optional`",
            )
        return found

    def _bound(self, event: Event | Rejected) -> Event | Rejected:
        if isinstance(event, Event):
            if event.tenant_id and event.tenant_id != self.tenant:
                return Rejected("wrong_tenant", "`tenant_id` is not the tenant that the topic is bound to")
            event.tenant_id = self.tenant
        return event


def _deletes_a_session(event: Event | Rejected) -> bool:
    return isinstance(event, Event) and event.type == "delete" and event.is_wide and not event.memory_all
