"""The `tenants` topic: the fields of each tenant's policy that were set at run time."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from afterword.policy import Policies, Policy
from afterword_core.records import Cuts
from afterword_streams.log.followers import Follower
from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, encode
from afterword_streams.window.windower import cuts_of

logger = structlog.get_logger()

_ADDED = ""
"""In place of a field's name, for the record that lists a tenant even while it has no field set."""


class Setting(Struct, tag="tenant-setting.v1", omit_defaults=True):
    """Each field has a key of its own, so two operators who change different ones undo nothing."""

    tenant_id: str
    name: str
    at_us: int
    actor: str
    value: Any = None
    unset: bool = False


_decode = Codec(msgspec.json.Decoder(Setting))
_DAMAGED = {"damaged": None}
"""A value that no field of a policy takes."""


def changed(policy: Policy, name: str, value: object) -> Policy:
    """Raises `msgspec.ValidationError` for a field or a value that a policy cannot have."""
    return replace(policy, **{name: getattr(msgspec.convert({name: value}, Policy), name)})


class Registry(Follower):
    """Its attributes are updated in place, so whoever holds one sees each change."""

    def __init__(self, log: Log, topic: str, filed: Policies) -> None:
        """`filed` are the policies of the settings file."""
        super().__init__(log, topic, self._note)
        self._filed, self._policies = filed, dict(filed.tenants)
        self._settings: dict[str, dict[str, Setting]] = {}
        self.policies = Policies(filed.default, self._policies)
        self.cuts: dict[str, Cuts] = {}
        """For the tenants whose windows are cut otherwise than the settings file says."""
        self.unreadable: dict[str, str] = {}
        """By tenant, a field that this version does not know, or whose value it does not take."""

    def changes(self, tenant_id: str) -> dict[str, Any]:
        own = self._settings.get(tenant_id, {})
        return {name: own[name].value for name in sorted(own) if name != _ADDED}

    def set_by(self, tenant_id: str, actor: str) -> set[str]:
        """The fields that nobody else has changed since."""
        return {name for name in self.changes(tenant_id) if self._settings[tenant_id][name].actor == actor}

    def last_change(self, tenant_id: str) -> Setting | None:
        return self._settings.get(tenant_id, {}).get(_ADDED)

    async def write(
        self, tenant_id: str, values: Mapping[str, Any], unset: Collection[str], actor: str, at_us: int
    ) -> None:
        settings = [Setting(tenant_id, name, at_us, actor, unset=True) for name in unset]
        settings += [Setting(tenant_id, name, at_us, actor, value) for name, value in values.items()]
        if _ADDED not in unset:
            settings.append(Setting(tenant_id, _ADDED, at_us, actor))
        records = [
            Outgoing(0, msgspec.json.encode((tenant_id, each.name)), encode(each)) for each in settings
        ]
        await self._log.append(self._topic, records)
        await self.refresh()

    async def reset(self, tenant_id: str, actor: str, at_us: int) -> None:
        await self.write(tenant_id, {}, [*self.changes(tenant_id), _ADDED], actor, at_us)

    def _note(self, record: Record) -> None:
        if (setting := _decode.unless_damaged(record)) is None:
            logger.error("a tenant's setting is damaged", offset=record.offset)
            try:
                tenant_id, name = msgspec.json.decode(record.key or b"", type=tuple[str, str])
            except ValueError:
                return
            # Without the field the tenant could store what it must not, so it waits until that is set again.
            setting = Setting(tenant_id, name, 0, "", _DAMAGED)
        own = self._settings.setdefault(setting.tenant_id, {})
        if setting.unset:
            own.pop(setting.name, None)
        else:
            own[setting.name] = setting
        self._derive(setting.tenant_id)

    def _derive(self, tenant_id: str) -> None:
        policy = filed = self._filed.of(tenant_id)
        for each in (self._policies, self.cuts, self.unreadable):
            each.pop(tenant_id, None)
        for name, value in self.changes(tenant_id).items():
            try:
                policy = changed(policy, name, value)
            except msgspec.ValidationError:
                self.unreadable[tenant_id] = name
        if self._settings[tenant_id] or tenant_id in self._filed.tenants:
            self._policies[tenant_id] = policy
        if cuts_of(policy) != cuts_of(filed):
            self.cuts[tenant_id] = cuts_of(policy)
