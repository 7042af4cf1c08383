"""Bearer keys and short-lived tokens. Both are random, and only their SHA-256 is stored.

Each kind has a topic, so replicas agree on them with no shared secret.
"""

import secrets
import time
from collections import OrderedDict
from datetime import datetime
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afterword.errors import Rejected, Unavailable
from afterword.records import Scope
from afterword.times import SECOND, Clock, to_datetime, wall_clock
from afterword.wire import Caller, Token
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline, within
from afterword_streams.ledger.merges import Merges
from afterword_streams.log.followers import Follower
from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, encode
from afterword_streams.log.topics import keys_spec, tokens_spec

KEY_PREFIX, TOKEN_PREFIX = "awk_", "awt_"
OPERATOR = ""
"""The tenant of an operator's key. No tenant has this id, so the key reaches no memory."""
DEFAULT_TOKEN_SECONDS, MAX_TOKEN_SECONDS = 900, 3600
KAFKA_REFRESH_SECONDS = 1
"""How long a replica may go on accepting a key that was revoked, or whose user was merged."""
_PATIENCE_SECONDS = 3


class Key(Struct, tag="key.v1", frozen=True):
    id: str
    hash: str
    tenant_id: str
    user_id: str | None
    name: str
    created_at: datetime
    revoked_at: datetime | None = None
    namespace: str | None = None
    """The only one that it reaches, where the default one is empty."""
    groups: tuple[str, ...] = ()
    """Those that a user's key reaches. A tenant's reaches all."""


class _BoundKey(Key, tag="bound-key.v1", frozen=True):
    """How release 2c071d9 stored a key with a namespace. It is only read."""


class _Grant(Struct, tag="token.v1", frozen=True):
    hash: str
    key_hash: str
    user_id: str
    expires_us: int
    namespace: str | None = None
    groups: tuple[str, ...] = ()


class _BoundGrant(_Grant, tag="bound-token.v1", frozen=True):
    """How release 2c071d9 stored a token with a namespace. It is only read."""


AnyKey = Key | _BoundKey
decode_key: Codec[Key] = Codec(msgspec.json.Decoder(AnyKey))
_grant: Codec[_Grant] = Codec(msgspec.json.Decoder(_Grant | _BoundGrant))


class Keyring:
    def __init__(self, runtime: Runtime, log: Log, audit: Audit, clock: Clock) -> None:
        self._runtime, self._log, self._audit, self._clock = runtime, log, audit, clock
        self._merges = Merges()
        self._users_may_approve = runtime.settings.users_may_approve
        self._keys_topic, self._tokens_topic = (
            f"{runtime.topics.prefix}.{each}" for each in ("keys", "tokens")
        )
        self._keys: dict[str, Key] = {}
        self._grants: OrderedDict[str, _Grant] = OrderedDict()
        self._key_follower = Follower(log, self._keys_topic, self._note_key)
        self._grant_follower = Follower(log, self._tokens_topic, self._note_grant)
        self._refresh_seconds = 0 if runtime.embedded else KAFKA_REFRESH_SECONDS
        self._refreshed_at = 0.0

    @classmethod
    async def open(cls, runtime: Runtime, audit: Audit, clock: Clock = wall_clock) -> "Keyring":
        keyring = cls(runtime, await runtime.log(), audit, clock)
        await keyring._log.ensure([keys_spec(runtime.topics), tokens_spec(runtime.topics)])
        await keyring._refresh()
        return keyring

    @property
    def keys(self) -> list[Key]:
        """Revoked ones too, oldest first."""
        return sorted(self._keys.values(), key=lambda key: key.created_at)

    async def in_use(self) -> bool:
        """Whether a key was ever made. Revoking the last one does not open the API again."""
        if time.monotonic() - self._refreshed_at >= self._refresh_seconds:
            self._refreshed_at = time.monotonic()
            # While Kafka is down the known keys stand, so that reads go on.
            await within(_PATIENCE_SECONDS, self._refresh())
        return bool(self._keys)

    async def create(
        self,
        actor: str,
        tenant_id: str,
        user_id: str | None,
        name: str,
        namespace: str | None = None,
        groups: tuple[str, ...] = (),
    ) -> tuple[Key, str]:
        """The key, and its secret, which cannot be had again."""
        secret = KEY_PREFIX + secrets.token_urlsafe(32)
        now = to_datetime(self._clock())
        await self._require_not_merged(tenant_id, user_id)
        key = Key(secrets.token_hex(6), _hash(secret), tenant_id, user_id, name, now, None, namespace, groups)
        await self._audit.note(actor, "create_key", tenant_id, user_id, key.id, namespace)
        await self._write(key)
        return key, secret

    async def revoke(self, actor: str, key_id: str) -> Key:
        """End a key, and every token that was made with it."""
        key = self._with_id(key_id)
        if key.revoked_at is None:
            await self._audit.note(actor, "revoke_key", key.tenant_id, key.user_id, key.id, key.namespace)
            await self._write(replace(key, revoked_at=to_datetime(self._clock())))
        return self._keys[key.hash]

    async def issue(
        self,
        issuer: Caller,
        scope: Scope,
        seconds: int,
        namespace: str | None = None,
        groups: tuple[str, ...] = (),
    ) -> Token:
        """A token for one user. The caller has checked that `issuer` holds a key that reaches as far."""
        secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
        key = self._with_id(issuer.actor.removeprefix("key:"))
        await self._require_not_merged(key.tenant_id, scope.user_id)
        expires_us = self._clock() + seconds * SECOND
        grant = _Grant(_hash(secret), key.hash, scope.user_id, expires_us, namespace, groups)
        async with log_deadline():
            await self._log.append(self._tokens_topic, [Outgoing(0, b"", encode(grant))])
        expires_at, actor = to_datetime(expires_us), _actor(key, grant)
        return Token(secret, key.tenant_id, scope.user_id, expires_at, namespace, actor, list(groups))

    async def identify(self, secret: str) -> Caller | None:
        """Whom a key or a token speaks for, if anyone."""
        hash, grant = _hash(secret), None
        if secret.startswith(TOKEN_PREFIX):
            if hash not in self._grants:
                await self._catch_up(self._grant_follower)
            grant = self._grants.get(hash)
            if grant is None or grant.expires_us <= self._clock():
                return None
            hash = grant.key_hash
        elif not secret.startswith(KEY_PREFIX):
            return None
        if hash not in self._keys:
            await self._catch_up(self._key_follower)
        key = self._keys.get(hash)
        if key is None or key.revoked_at:
            return None
        if key.tenant_id == OPERATOR:
            return Caller(_actor(key), OPERATOR, may_approve=False, operator=True, groups=())
        actor, user_id = _actor(key, grant), grant.user_id if grant else key.user_id
        if self._is_merged(key.tenant_id, user_id):
            return None
        namespace = grant.namespace if grant and key.namespace is None else key.namespace
        if user_id is None:
            return Caller(actor, key.tenant_id, namespace=namespace)
        groups = (grant or key).groups
        return Caller(actor, key.tenant_id, user_id, self._users_may_approve, namespace, groups=groups)

    def _is_merged(self, tenant_id: str, user_id: str | None) -> bool:
        """What is sent under a former id reaches the account, so a merge ends that id's keys and tokens."""
        return user_id is not None and self._merges.is_merged(Scope(tenant_id, user_id))

    async def _require_not_merged(self, tenant_id: str, user_id: str | None) -> None:
        async with log_deadline():
            await self._refresh()
        if self._is_merged(tenant_id, user_id):
            raise Rejected("already_merged", "this user was merged into an account; name the account")

    async def _refresh(self) -> None:
        await self._key_follower.refresh()
        self._merges = (await self._runtime.ledger()).merges

    def _with_id(self, key_id: str) -> Key:
        for key in self._keys.values():
            if key.id == key_id:
                return key
        raise Rejected("unknown_key", "no key has that id")

    async def _write(self, key: Key) -> None:
        async with log_deadline():
            await self._log.append(self._keys_topic, [Outgoing(0, key.id.encode(), encode(key))])
            await self._key_follower.refresh()

    async def _catch_up(self, follower: Follower) -> None:
        if not await within(_PATIENCE_SECONDS, follower.refresh()):
            raise Unavailable("the log cannot be read, so a new key or token cannot be checked")

    def _note_key(self, record: Record) -> None:
        key = decode_key(record)
        self._keys[key.hash] = key

    def _note_grant(self, record: Record) -> None:
        grant, now_us = _grant(record), self._clock()
        self._grants[grant.hash] = grant
        while self._grants and next(iter(self._grants.values())).expires_us <= now_us:
            self._grants.popitem(last=False)


def _actor(key: Key, grant: _Grant | None = None) -> str:
    return f"token:{key.id}.{grant.hash[:12]}" if grant else f"key:{key.id}"


def _hash(secret: str) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return sha256(secret.encode(errors="replace")).hexdigest()
