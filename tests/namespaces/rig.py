"""One user who talks to a support bot, a companion and an agent with no namespace."""

from afterword import Scope
from tests.support.events import session


def chats(scope):
    """The three share their session's and turns' ids, and no `close` names a namespace."""
    ids = {"tenant_id": scope.tenant_id, "user_id": scope.user_id}
    *companion, _ = session(
        "I live in Porto.", "I keep bees.", **ids, memory_namespace="companion", memory_tags={"via": "voice"}
    )
    *support, _ = session("I live in Braga.", **ids, memory_namespace="support", memory_tags={"via": "web"})
    return companion + support + session("I play oboe.", **ids)


def within(scope, namespace):
    return Scope(scope.tenant_id, scope.user_id, namespace)


def texts(memories):
    return sorted(memory.text for memory in memories)
