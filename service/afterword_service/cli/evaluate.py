"""`afterword eval`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword_service.cli.common import MISUSED, Json, counted, fail, print_json, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.evaluation.trial import Report

app = typer.Typer()


@app.command("eval")
def score(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files of events.")],
    labels: Annotated[Path | None, typer.Option(help="Session labels, for capture, junk and stale.")] = None,
    questions: Annotated[Path | None, typer.Option(help="Questions with their evidence turns.")] = None,
    model: Annotated[str | None, typer.Option(help="The model for every tenant, or `builtin`.")] = None,
    sessions: Annotated[int | None, typer.Option(min=1, help="Run only the first N sessions.")] = None,
    guards: Annotated[bool, typer.Option(help="Check the model's claims, as the pipeline does.")] = True,
    json: Json = False,
) -> None:
    """Score an extractor or a model on labelled events, in a temporary folder."""
    if not (labels or questions):
        fail("give --labels, --questions or both", MISUSED)
    if model is not None and not model.strip():
        fail("--model must name a model, or be `builtin`", MISUSED)
    from afterword_service.cli.render import show_rows
    from afterword_service.evaluation.labels import load
    from afterword_service.evaluation.trial import evaluate

    async def work(runtime: "Runtime") -> "Report":
        dataset = load(paths, labels, questions, sessions)
        return await evaluate(runtime.settings, dataset, model=model, guards=guards)

    report = run(work)
    if json:
        print_json(report)
    else:
        show_rows(_rows(report))
    if report.dead_letters_by_reason:
        fail("some work went to the dead letters, and is scored as giving no memory")


def _rows(report: "Report") -> list[tuple[str, str]]:
    scores = [
        ("Capture", report.capture, "session"),
        ("Junk", report.junk, "session"),
        ("Stale", report.stale, "session"),
        ("Evidence turns kept", report.evidence_kept, "turn"),
        ("Evidence recall@10", report.evidence_recall_at_10, "question"),
    ]
    tallies: dict[str, Mapping[str, int]] = {
        "Model tokens": report.model_tokens,
        "Turns skipped": report.skipped_by_reason,
        "Claims refused": report.refused_by_reason,
        "Dead letters": report.dead_letters_by_reason,
    }
    return [
        ("Extractor", ", ".join(report.models) + ("" if report.guards else ", guards off")),
        *((name, f"{each.value:.3f} of {counted(each.of, unit)}") for name, each, unit in scores if each),
        (
            "Sessions",
            f"{report.sessions:,} ({counted(report.turns, 'turn')}, {counted(report.windows, 'window')})",
        ),
        ("Memories", f"{report.memories:,} from {counted(report.claims, 'claim')}"),
        ("Model calls", f"{report.model_calls:,}"),
        *([("Model cost", f"${report.model_cost_dollars:,.4f}")] if report.model_cost_dollars else []),
        *(
            (name, ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in tally.items()))
            for name, tally in tallies.items()
            if tally
        ),
    ]
