"""Memories and figures, laid out for a person."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from afterword.memory import RECAP_LABELS, Memory, Profile
from afterword.records import USER
from afterword.views.records import ChatSession
from afterword_service.cli.common import counted, printable
from afterword_streams.status import Status

if TYPE_CHECKING:
    from afterword_streams.extract.estimate import Estimate
    from afterword_streams.replay.diff import Diff

_STATUS_STYLES = {"current": "green", "disputed": "yellow", "pending": "yellow"}


def show_memories(memories: Sequence[Memory]) -> None:
    console = Console(highlight=False, soft_wrap=True)
    if not memories:
        console.print("No memories.")
    for memory in memories:
        dates = f"since {memory.valid_from:%Y-%m-%d}"
        if memory.valid_to:
            dates = f"{memory.valid_from:%Y-%m-%d} to {memory.valid_to:%Y-%m-%d}"
        elif memory.expires_at and memory.status == "expired":
            dates = f"{memory.valid_from:%Y-%m-%d} to {memory.expires_at:%Y-%m-%d}"
        sources = f"{len(memory.sources)} source{'s' * (len(memory.sources) > 1)}"
        subject = "" if memory.subject == USER else f"[{memory.subject}] "
        opening = f"{RECAP_LABELS[memory.recap]}: " if memory.recap else subject
        times = f" ({memory.times} times)" * (memory.times > 1)
        console.print(Text(printable(opening + memory.text + times), style="bold"))
        status = memory.status, _STATUS_STYLES.get(memory.status, "dim")
        console.print(
            Text.assemble("  ", status, (f" {memory.kind}, {dates}, {sources}, id {memory.id}", "dim"))
        )
        labels = [f"namespace {memory.namespace}"] if memory.namespace else []
        if memory.group:
            labels += [f"group {memory.group}", *[f"said by {memory.user_id}"] * bool(memory.user_id)]
            labels += ["for them alone until approved"] * bool(memory.only_for)
        if labels := labels + [f"{key}={value}" for key, value in memory.tags.items()]:
            console.print(Text("  " + printable(", ".join(labels)), style="dim"))


def show_profile(profile: Profile) -> None:
    if not profile:
        print("Nothing is known.")
    for attribute, values in profile.items():
        for each in values:
            source = f"said in {each.source.session_id}" if each.source.session_id else "stated outright"
            notes = (
                f"{'disputed, ' * each.disputed}since {each.since:%Y-%m-%d}, {source}, id {each.memory_id}"
            )
            print(printable(f"{attribute}: {each.value}  ({notes})"))


def show_chats(chats: Sequence[ChatSession]) -> None:
    if not chats:
        print("No chats.")
    for chat in chats:
        times = f"{chat.started_at:%Y-%m-%d %H:%M} to {chat.ended_at:%Y-%m-%d %H:%M} UTC"
        name = chat.session_id + f" (group {chat.group})" * bool(chat.group)
        print(f"{printable(name)}: {times}, {counted(chat.turns, 'turn')}")
        if chat.summary:
            print(f"  {printable(chat.summary)}")


def work_rows(status: Status) -> list[tuple[str, str]]:
    operations = status.operations
    memories = {"added": "add", "merged": "update", "superseded": "supersede"}
    details = listed(status.model_token_details)
    amplification = f" ({status.write_amplification:.3f} per turn)" if status.write_amplification else ""
    return [
        ("Turns", f"{status.turns:,}"),
        ("Skipped", _detailed(status.skipped_by_reason)),
        ("Rejected", f"{status.rejected:,}"),
        ("Windows", _detailed(status.windows_by_trigger)),
        ("Model calls", f"{status.model_calls:,}"),
        *([("Model tokens", _detailed(status.model_tokens))] if status.model_tokens else []),
        *([("Model tokens include", details)] if details else []),
        *([("Model cost", f"${status.model_cost_dollars:,.4f}")] if status.model_cost_dollars else []),
        ("Claims refused", _detailed(status.refused_by_reason)),
        ("Memories", ", ".join(f"{operations.get(name, 0):,} {word}" for word, name in memories.items())),
        ("Store writes", f"{status.store_writes:,}{amplification}"),
        *_if_any("Commands refused", status.commands_refused_by_reason),
        *_if_any("Dead letters", status.dead_letters_by_reason),
        *([("Namespaces", status.namespace_warning)] if status.namespace_warning else []),
    ]


def status_rows(status: Status) -> list[tuple[str, str]]:
    places = {
        "in open windows": status.open_turns,
        "waiting": status.waiting,
        "extracted": status.extracted,
        "dead-lettered": status.dead_lettered,
    }
    rates, freshness = status.per_turn, status.mean_freshness_seconds
    price = "no price set" if rates["tokens"] and not rates["dollars"] else f"${rates['dollars']:.6f}"
    upkeep = {name.removeprefix("upkeep_"): n for name, n in status.operations.items() if "upkeep_" in name}
    shares = ", ".join(f"{share:.0%} {fate}" for fate, share in status.shares.items())
    return [
        ("Generation", str(status.generation)),
        *work_rows(status),
        ("Per turn", f"{rates['model_calls']:g} model calls, {rates['tokens']:g} tokens, {price}"),
        ("Claims", f"{status.claims:,} ({status.claims_per_memory or 0:g} per memory kept; {shares})"),
        *([("Freshness", f"{freshness:,g} s on average")] if freshness is not None else []),
        *_if_any("Upkeep", upkeep),
        ("Dead letters open", f"{status.dead_letters_open:,}"),
        ("Turns are", listed(places)),
        ("Open windows", f"{status.open_windows:,} ({status.open_window_bytes:,} bytes)"),
        (
            "Lag",
            ", ".join(
                f"{stage} {n - status.backfill_lag.get(stage, 0):,}" for stage, n in status.lag.items()
            ),
        ),
        *([("Backfill", f"{status.backfill_waiting:,} turns wait")] if status.backfill_waiting else []),
        *([("Backfill lag", listed(status.backfill_lag))] if status.backfill_lag else []),
        *([("Expired unread", f"{status.expired_unread:,} records")] if status.expired_unread else []),
        *(
            (f"Paused: {stage}", reason)
            for stage, reason in status.waiting_on.items()
            if reason not in status.waiting_tenants.values()
        ),
        *(("Tenant waits", f"{tenant}: {reason}") for tenant, reason in status.waiting_tenants.items()),
        *([("Languages", status.language_warning)] if status.language_warning else []),
    ]


def estimate_rows(estimate: "Estimate") -> list[tuple[str, str]]:
    cost = estimate.cost_dollars
    return [
        ("Windows", f"{estimate.windows:,} ({estimate.reused:,} need no extraction)"),
        (
            "Model calls",
            f"{estimate.model_calls:,}, and at most {estimate.arbiter_calls_at_most:,} to the arbiter",
        ),
        ("Tokens", f"about {estimate.prompt_tokens:,} prompt and {estimate.completion_tokens:,} completion"),
        ("Cost", "unknown: add the model to `prices`" if cost is None else f"about ${cost:,.4f}"),
    ]


def show_diff(diff: "Diff") -> None:
    counts = ", ".join(f"{getattr(diff, fate):,} {fate}" for fate in ("gained", "lost", "changed", "same"))
    print(f"Generation {diff.after} against {diff.before}: {counts}.")
    for example in sorted(diff.examples, key=lambda each: each.fate):
        print()
        for sign, memory in (("-", example.before), ("+", example.after)):
            if memory:
                about = f"{memory.status} {memory.kind}, {len(memory.sources)} cited"
                print(printable(f"{sign} {memory.text} ({about}, {memory.tenant_id}/{memory.user_id})"))


def table(rows: Sequence[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for label, value in rows:
        grid.add_row(Text(label, style="bold"), Text(printable(value)))
    return grid


def show_rows(rows: Sequence[tuple[str, str]]) -> None:
    Console(highlight=False).print(table(rows))


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {label.replace('_', ' ')}" for label, count in counts.items())


def _detailed(counts: Mapping[str, int]) -> str:
    return f"{sum(counts.values()):,}" + (f" ({listed(counts)})" if counts else "")


def _if_any(label: str, counts: Mapping[str, int]) -> list[tuple[str, str]]:
    return [(label, _detailed(counts))] if counts else []
