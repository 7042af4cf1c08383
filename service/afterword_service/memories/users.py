"""A tenant's users and groups: listing them, and merging one user id into another."""

import asyncio
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from afterword.errors import Rejected
from afterword.records import Scope
from afterword.wire import Merged, User, UserPage
from afterword_core.records import Merge
from afterword_service.app.runtime import Runtime
from afterword_service.memories.control import Control, command_of
from afterword_service.memories.reading import cursor_at, place_of
from afterword_streams.consolidate.commands import groups_with
from afterword_streams.intake.formats.event import Event


async def merge(
    runtime: Runtime, control: Control, actor: str, account: Scope, from_user_id: str, wait: bool = True
) -> Merged:
    """Raises `Rejected` for a merge that contradicts an earlier one. Doing one again is harmless."""
    asked = command_of(Event(account.tenant_id, account.user_id, "merge", from_user_id=from_user_id))
    assert isinstance(asked, Merge)
    [refusal] = await send_merges(runtime, control, actor, [asked])
    if refusal:
        raise refusal
    applied = wait and await control.wait_until_applied()
    account = (await runtime.ledger()).merges.account(account)
    return Merged(account.tenant_id, account.user_id, from_user_id, applied)


async def send_merges(
    runtime: Runtime, control: Control, actor: str, asked: Sequence[Merge]
) -> list[Rejected | None]:
    """Why each was refused, if it was. That is asked again afterwards, since another merge may have come first."""
    if not asked:
        return []
    merges = (await runtime.ledger()).merges
    refusals = [merges.refusal(each) for each in asked]
    if allowed := [each for each, refusal in zip(asked, refusals, strict=True) if not refusal]:
        await control.send(actor, allowed)
    merges = (await runtime.ledger()).merges
    return [refusal or merges.refusal(each) for each, refusal in zip(asked, refusals, strict=True)]


async def user_page(
    runtime: Runtime,
    tenant_id: str,
    namespace: str | None,
    cursor: str | None,
    limit: int | None,
    like: str | None = None,
) -> UserPage:
    """Those with a memory in the namespace, or in any. Raises `Rejected` for a bad cursor."""
    after = "" if cursor is None else place_of(cursor, str)
    scopes = await (await runtime.reader()).occupied(tenant_id)
    ids = sorted({each.user_id for each in scopes if namespace in (None, each.namespace) and not each.group})
    former = (await runtime.ledger()).merges.former
    if like:
        names = {id: [id, *(each.user_id for each in former(Scope(tenant_id, id)))] for id in ids}
        ids = await asyncio.to_thread(_resembling, like, names)
    ids = ids[bisect_right(ids, after) :]
    shown = ids[:limit]
    users = [User(id, sorted(each.user_id for each in former(Scope(tenant_id, id)))) for id in shown]
    more = len(ids) > len(shown)
    return UserPage(users, cursor_at(shown[-1]) if more else None)


async def group_names(
    runtime: Runtime, tenant_id: str, user_id: str | None, namespace: str | None
) -> list[str]:
    """Those that hold words of this person or, given none, any memory."""
    store = await runtime.reader()
    if user_id:
        ids = (await runtime.ledger()).merges.ids_of(Scope(tenant_id, user_id), user_id)
        scopes = await groups_with(store, tenant_id, ids)
    else:
        scopes = await store.occupied(tenant_id)
    return sorted({each.group for each in scopes if each.group and namespace in (None, each.namespace)})


def _resembling(typed: str, names: Mapping[str, Sequence[str]]) -> list[str]:
    """The ids, in order, of which one name holds the text. Failing that, those with the closest spelling."""
    typed = typed.strip().casefold()
    if holding := [id for id, own in names.items() if any(typed in each.casefold() for each in own)]:
        return holding
    by_spelling = {id.casefold(): id for id in names}
    return sorted(by_spelling[each] for each in get_close_matches(typed, by_spelling))
