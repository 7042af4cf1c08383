from tests.support.events import event, session

GUEST = "visitor"
"""With two partitions, it is not on that of the account, `u1`."""


def merge(former=GUEST, account="u1", **fields):
    return event("merge", user_id=account, from_user_id=former, **fields)


def guest(*lines, **fields):
    return session(*lines, user_id=GUEST, **fields)


async def shown(stack, user="u1"):
    return sorted((each.text, each.status) for each in await stack.memories(user, all=True))


async def id_of(stack, text, user):
    return next(each.id for each in await stack.memories(user, all=True) if each.text == text)


async def forget(stack, text, user):
    await stack.feed(event("forget", user_id=user, memory_id=await id_of(stack, text, user)))


async def left_under(stack, user):
    """Even a forget, which has no text, would count."""
    store = await stack.runtime.reader()
    scopes = await store.scopes("acme", user_id=user)
    return [each for scope in scopes for each in await store.entries(scope) if each.mentions or each.keys]
