"""Receipts, histories, queues and logs, laid out for a person."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from afterword.changes import Change
from afterword.usage import DayUsage, Work
from afterword.wire import AuditEntry, Inspection, Receipt
from afterword_core.labels import DEFAULT_NAMESPACE
from afterword_service.access.keys import Key
from afterword_service.cli.common import printable
from afterword_service.cli.render import show_memories

TENANTS_A_DAY = 10
_FIGURES = "Turns", "Calls", "Tokens", "Dollars", "Writes", "Per turn"


def in_namespace(namespace: str | None) -> str:
    """Words to put after an owner. There are none where all namespaces are meant."""
    return "" if namespace is None else f" in namespace {namespace or DEFAULT_NAMESPACE}"


def in_group(group: str | None) -> str:
    return f" in group {group}" if group else ""


def show_inspection(memory: Inspection) -> None:
    show_memories([memory])
    if memory.held_for:
        _section("Held for", [memory.held_for.replace("_", " ")])
    _section("Sources", (f'{_moment(each.timestamp)}  "{each.quote}"' for each in memory.sources))
    if memory.history:
        _section("Other versions", [])
        show_memories(memory.history)


def show_queue(memories: Sequence[Inspection]) -> None:
    if not memories:
        print("Nothing waits for approval.")
    for memory in memories:
        print(
            printable(f"User {memory.user_id or '-'}, held for: {(memory.held_for or '').replace('_', ' ')}")
        )
        show_memories([memory])


def show_receipt(receipt: Receipt) -> None:
    whose = f"user {receipt.user_id}" if receipt.user_id else "every user"
    whose += f" (also {', '.join(receipt.former_user_ids)})" if receipt.former_user_ids else ""
    counted = "" if receipt.memories is None else f" Memories: {receipt.memories:,}."
    tenant = receipt.tenant_id + in_group(receipt.group) + in_namespace(receipt.namespace)
    verb = "Erased" if receipt.complete else "Erasing"
    print(printable(f"{verb} {whose} of tenant {tenant}, up to {_moment(receipt.erased_at)}.{counted}"))
    _section("Gone", receipt.gone)
    if receipt.groups:
        _section("From the groups", receipt.groups)
    remains = [
        f"{each.place}{f', until {_moment(each.until)}' if each.until else ''}: {each.note}"
        for each in receipt.remains
    ]
    _section("Remains", remains or ["no text"])


def show_audit(entries: Sequence[AuditEntry]) -> None:
    if not entries:
        print("No entries.")
    for each in entries:
        whose = f"user {each.user_id}" if each.user_id else "the tenant"
        whose += in_group(each.group) + in_namespace(each.namespace or None)
        print(
            printable(f"{_moment(each.at)}  {each.action:<13}  {whose}  by {each.actor}  {each.target or ''}")
        )


def show_keys(keys: Sequence[Key]) -> None:
    if not keys:
        print("No keys.")
    for key in keys:
        whose = f"tenant {key.tenant_id}" + (f", user {key.user_id}" if key.user_id else "")
        whose += "".join(f", group {each}" for each in key.groups)
        whose = whose + in_namespace(key.namespace) if key.tenant_id else "operator"
        state = f"revoked {_moment(key.revoked_at)}" if key.revoked_at else f"made {_moment(key.created_at)}"
        print(printable(f"{key.id}  {whose}  {state}  {key.name}"))


def show_changes(changes: Sequence[Change], as_json: bool) -> None:
    for each in changes:
        owners = (f"{kind} {id}" for kind, id in (("group", each.group), ("user", each.user_id)) if id)
        whose = ", ".join(owners) + in_namespace(each.namespace or None)
        cause = f"session {each.session_id}" if each.session_id else each.trigger
        line = f"{_moment(each.at)}  {each.change:<7}  {each.memory_id}  {each.status} {each.kind}  {whose}  by {cause}"
        print(json.dumps(msgspec.to_builtins(each)) if as_json else printable(line))


def show_usage(days: Sequence[DayUsage], by_trigger: bool) -> None:
    """Each day's largest tenants, and any other whose figures rose."""
    if not days:
        return print("No work in these days.")
    figures = (Column(name, justify="right") for name in _FIGURES)
    grid, ranks, left_out = (
        Table("Day", "Tenant", "Trigger", *figures, box=None, pad_edge=False),
        Counter[date](),
        0,
    )
    for each in days:
        ranks[each.day] += 1
        if ranks[each.day] > TENANTS_A_DAY and not each.rose:
            left_out += 1
            continue
        grid.add_row(str(each.day), Text(printable(each.tenant_id)), "all", *_figures(each))
        for trigger, part in each.by_trigger.items() if by_trigger or each.rose else ():
            grid.add_row("", "", trigger, *_figures(part), style="dim")
    Console(highlight=False, width=max(Console().width, 200)).print(grid)
    if left_out:
        print(f"{left_out:,} rows of smaller tenants are left out. `--tenant` and `--json` give them.")
    if rises := [(each, rise) for each in days for rise in each.rose]:
        lines = (
            f"{each.day}  {each.tenant_id}: {rise.figure.replace('_', ' ')} from {rise.usual:,.6g}"
            f" to {getattr(each, rise.figure):,.6g}, most of it by {rise.trigger}"
            for each, rise in rises
        )
        _section("Rose", lines)
    return None


def _figures(work: Work) -> list[str]:
    dollars = f"{work.dollars:,.4f}" if work.dollars else "no price" if work.tokens else "0"
    per_turn = "" if work.write_amplification is None else f"{work.write_amplification:.2f}"
    return [
        f"{work.turns:,}",
        f"{work.model_calls:,}",
        f"{work.tokens:,}",
        dollars,
        f"{work.store_writes:,}",
        per_turn,
    ]


def _section(title: str, lines: Iterable[str]) -> None:
    Console(highlight=False).print(Text(f"\n{title}", style="bold"))
    for line in lines:
        print(f"  {printable(line)}")


def _moment(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
