"""`afterword eval`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from afterword_service.cli.common import MISUSED, Json, counted, fail, print_json, printable, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.evaluation.trial import Report

app = typer.Typer()


@app.command("eval")
def score(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="FILE...", help="Files of events.")] = None,
    chats: Annotated[
        str | None,
        typer.Option("--set", help="Labelled chats, in place of files: `chats`, `long-chats` or a folder."),
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="Session labels, for capture, junk and stale.")] = None,
    questions: Annotated[
        Path | None, typer.Option(help="Questions with their evidence turns or answers.")
    ] = None,
    judge: Annotated[
        str | None, typer.Option(help="A model that marks whether a block holds the answer.")
    ] = None,
    blocks: Annotated[Path | None, typer.Option(help="Other systems' blocks, judged beside ours.")] = None,
    size_of: Annotated[str | None, typer.Option(help="Also build our blocks at this system's size.")] = None,
    save_blocks: Annotated[
        Path | None, typer.Option(help="Write each question's blocks to this file.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model for every tenant, or `builtin`.")] = None,
    sessions: Annotated[int | None, typer.Option(min=1, help="Run only the first N sessions.")] = None,
    guards: Annotated[bool, typer.Option(help="Check the model's claims, as the pipeline does.")] = True,
    record: Annotated[
        Path | None, typer.Option(help="Keep the model's replies in this file, and reuse those it holds.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(help="Use only this file's replies, and call no model.")
    ] = None,
    matching: Annotated[
        Literal["fair", "closest"], typer.Option(help="How a set's labels are matched with memories.")
    ] = "fair",
    invented: Annotated[
        bool, typer.Option(help="With a set and a model, also plant invented claims.")
    ] = True,
    misses: Annotated[bool, typer.Option("--misses", help="List a set's misses, with their causes.")] = False,
    json: Json = False,
) -> None:
    """Score an extractor or a model on labelled events, in a temporary folder."""
    if chats is None and not (paths and (labels or questions)):
        fail("give files of events with --labels, --questions or both, or else --set chats", MISUSED)
    if chats is not None and (paths or labels or questions or sessions):
        fail("--set runs whole, and takes no files, --labels, --questions or --sessions", MISUSED)
    if (judge or save_blocks) and not questions:
        fail("--judge and --save-blocks need --questions", MISUSED)
    if (blocks or size_of) and not (judge or save_blocks):
        fail("--blocks and --size-of need --judge or --save-blocks", MISUSED)
    if record and replay:
        fail("give --record or --replay, not both", MISUSED)
    if model is not None and not model.strip():
        fail("--model must name a model, or be `builtin`", MISUSED)
    from afterword_service.cli.render import show_rows
    from afterword_service.evaluation.chats import load_chats
    from afterword_service.evaluation.labels import load
    from afterword_service.evaluation.recording import Recording
    from afterword_service.evaluation.trial import Judging, evaluate

    async def work(runtime: "Runtime") -> "Report":
        file = record or replay
        return await evaluate(
            runtime.settings,
            load(paths or [], labels, questions, sessions) if chats is None else load_chats(chats),
            model=model,
            guards=guards,
            recording=Recording(file, offline=not record) if file else None,
            matching=matching,
            invented=invented,
            judging=Judging(judge, blocks, size_of, save_blocks) if judge or save_blocks else None,
        )

    report = run(work)
    if json:
        print_json(report)
    else:
        show_rows(rows(report, misses))
    if report.dead_letters_by_reason:
        fail("some work went to the dead letters, and is scored as giving no memory")


def rows(report: "Report", misses: bool) -> list[tuple[str, str]]:
    from afterword_service.cli.render import listed

    scores = [
        ("Capture", report.capture, "session"),
        ("Junk", report.junk, "session"),
        ("Kept", report.kept, "fact"),
        ("Stale", report.stale, "fact" if report.kept else "session"),
        ("Unforgotten", report.unforgotten, "fact"),
        ("Reach", report.reach, "request"),
        ("Reach, English", report.reach_english, "request"),
        ("Reach, other languages", report.reach_other_languages, "request"),
        ("Invented", report.invented, "claim"),
        ("Evidence turns kept", report.evidence_kept, "turn"),
        ("Evidence recall@10", report.evidence_recall_at_10, "question"),
        ("Framing share", report.framing_share, "block"),
    ]
    tallies: dict[str, Mapping[str, int]] = {
        "Model tokens": report.model_tokens,
        "Turns skipped": report.skipped_by_reason,
        "Claims refused": report.refused_by_reason,
        "Dead letters": report.dead_letters_by_reason,
    }
    return [
        ("Extractor", ", ".join(report.models) + ("" if report.guards else ", guards off")),
        *(
            (
                printable(f"Answers, {each.system}"),
                f"{each.score.value:.3f} of {counted(each.score.of, 'question')},"
                f" in {each.block_characters:,} characters",
            )
            for each in report.answers
        ),
        *((name, f"{each.value:.3f} of {counted(each.of, unit)}") for name, each, unit in scores if each),
        (
            "Sessions",
            f"{report.sessions:,} ({counted(report.turns, 'turn')}, {counted(report.windows, 'window')})",
        ),
        ("Memories", f"{report.memories:,} from {counted(report.claims, 'claim')}"),
        ("Memories a session", f"{report.memories_per_session:.2f}"),
        ("Model calls", f"{report.model_calls:,}"),
        *([("Replies reused", f"{report.replies_reused:,}")] if report.replies_reused else []),
        *([("Model cost", f"${report.model_cost_dollars:,.4f}")] if report.model_cost_dollars else []),
        *((name, listed(tally)) for name, tally in tallies.items() if tally),
        *(
            (f"Miss, {each.measure}", printable(f"{each.what}: {each.cause}"))
            for each in report.misses
            if misses
        ),
    ]
