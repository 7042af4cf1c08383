"""The two ways to carry out a plan: blocking, and on an event loop."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import Parameter, signature
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast, get_args

import httpx

from afterword.client import _tenants, plans
from afterword.client.errors import ServerUnavailable
from afterword.client.plans import Plan

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8420"
DEFAULT_TIMEOUT_SECONDS = 60


def _blocking(make: Callable[P, Plan[T]]) -> Callable[Concatenate["Client", P], T]:
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        plan = make(*args, **kwargs)
        request = next(plan)
        while True:
            with _reaching_the_server():
                response = self._http.request(**request._asdict())
            try:
                request = plan.send(response)
            except StopIteration as done:
                return cast(T, done.value)

    _document(call, make)
    return call


def _awaiting(
    make: Callable[P, Plan[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        plan = make(*args, **kwargs)
        request = next(plan)
        while True:
            with _reaching_the_server():
                response = await self._http.request(**request._asdict())
            try:
                request = plan.send(response)
            except StopIteration as done:
                return cast(T, done.value)

    _document(call, make)
    return call


def _document(method: Any, make: Callable[..., Any]) -> None:
    """Give a method its plan's name, docstring and parameters, for `help` and for tools that inspect it."""
    wraps(make)(method)
    own = signature(make)
    method.__signature__ = own.replace(
        parameters=[Parameter("self", Parameter.POSITIONAL_ONLY), *own.parameters.values()],
        return_annotation=get_args(own.return_annotation)[-1],
    )


@contextmanager
def _reaching_the_server() -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        raise ServerUnavailable(
            0, "no_answer", f"Afterword did not answer: {type(error).__name__}"
        ) from error


def _options(url: str, key: str | None, timeout_seconds: float) -> dict[str, Any]:
    bearer = {"Authorization": f"Bearer {key.strip()}"} if key else {}
    return {
        "base_url": url,
        "headers": {"Content-Type": "application/json"} | bearer,
        "timeout": timeout_seconds,
    }


class Client:
    """`key` is a key or a token. `options` go to `httpx.Client`, such as `verify` or `transport`."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        key: str | None = None,
        *,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
        **options: Any,
    ) -> None:
        self._http = httpx.Client(**_options(url, key, timeout_seconds), **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    publish = _blocking(plans.publish)
    add_turn = _blocking(plans.add_turn)
    edit_turn = _blocking(plans.edit_turn)
    delete_turn = _blocking(plans.delete_turn)
    delete_session = _blocking(plans.delete_session)
    close_session = _blocking(plans.close_session)
    flush_session = _blocking(plans.flush_session)
    page = _blocking(plans.page)
    memories = _blocking(plans.memories)
    get = _blocking(plans.get)
    search = _blocking(plans.search)
    context = _blocking(plans.context)
    profile = _blocking(plans.profile)
    sessions = _blocking(plans.sessions)
    entities = _blocking(plans.entities)
    pages = _blocking(plans.pages)
    view_page = _blocking(plans.view_page)
    remember = _blocking(plans.remember)
    correct = _blocking(plans.correct)
    preview_forget = _blocking(plans.preview_forget)
    forget = _blocking(plans.forget)
    approve = _blocking(plans.approve)
    reject = _blocking(plans.reject)
    namespaces = _blocking(plans.namespaces)
    export = _blocking(plans.export)
    erase = _blocking(plans.erase)
    erase_tenant = _blocking(plans.erase_tenant)
    erase_group = _blocking(plans.erase_group)
    groups = _blocking(plans.groups)
    merge = _blocking(plans.merge)
    users = _blocking(plans.users)
    review = _blocking(plans.review)
    trace = _blocking(plans.trace)
    status = _blocking(plans.status)
    usage = _blocking(plans.usage)
    changes = _blocking(plans.changes)
    audit = _blocking(plans.audit)
    create_token = _blocking(plans.create_token)
    me = _blocking(plans.me)
    tenants = _blocking(_tenants.tenants)
    tenant = _blocking(_tenants.tenant)
    set_tenant = _blocking(_tenants.set_tenant)
    pause_tenant = _blocking(_tenants.pause_tenant)
    resume_tenant = _blocking(_tenants.resume_tenant)
    reset_tenant = _blocking(_tenants.reset_tenant)
    spend = _blocking(_tenants.spend)


class AsyncClient:
    """`Client`, with every call awaited."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        key: str | None = None,
        *,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
        **options: Any,
    ) -> None:
        self._http = httpx.AsyncClient(**_options(url, key, timeout_seconds), **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    publish = _awaiting(plans.publish)
    add_turn = _awaiting(plans.add_turn)
    edit_turn = _awaiting(plans.edit_turn)
    delete_turn = _awaiting(plans.delete_turn)
    delete_session = _awaiting(plans.delete_session)
    close_session = _awaiting(plans.close_session)
    flush_session = _awaiting(plans.flush_session)
    page = _awaiting(plans.page)
    memories = _awaiting(plans.memories)
    get = _awaiting(plans.get)
    search = _awaiting(plans.search)
    context = _awaiting(plans.context)
    profile = _awaiting(plans.profile)
    sessions = _awaiting(plans.sessions)
    entities = _awaiting(plans.entities)
    pages = _awaiting(plans.pages)
    view_page = _awaiting(plans.view_page)
    remember = _awaiting(plans.remember)
    correct = _awaiting(plans.correct)
    preview_forget = _awaiting(plans.preview_forget)
    forget = _awaiting(plans.forget)
    approve = _awaiting(plans.approve)
    reject = _awaiting(plans.reject)
    namespaces = _awaiting(plans.namespaces)
    export = _awaiting(plans.export)
    erase = _awaiting(plans.erase)
    erase_tenant = _awaiting(plans.erase_tenant)
    erase_group = _awaiting(plans.erase_group)
    groups = _awaiting(plans.groups)
    merge = _awaiting(plans.merge)
    users = _awaiting(plans.users)
    review = _awaiting(plans.review)
    trace = _awaiting(plans.trace)
    status = _awaiting(plans.status)
    usage = _awaiting(plans.usage)
    changes = _awaiting(plans.changes)
    audit = _awaiting(plans.audit)
    create_token = _awaiting(plans.create_token)
    me = _awaiting(plans.me)
    tenants = _awaiting(_tenants.tenants)
    tenant = _awaiting(_tenants.tenant)
    set_tenant = _awaiting(_tenants.set_tenant)
    pause_tenant = _awaiting(_tenants.pause_tenant)
    resume_tenant = _awaiting(_tenants.resume_tenant)
    reset_tenant = _awaiting(_tenants.reset_tenant)
    spend = _awaiting(_tenants.spend)
