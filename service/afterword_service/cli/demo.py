"""`afterword demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

import typer

from afterword.memory import Status
from afterword.records import Scope
from afterword_service.cli.common import run, warn

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()

EXAMPLE = Path(__file__).with_name("example.jsonl")
QUESTION = "Where do I live?"
_UNSET = dict.fromkeys(
    ("kafka_bootstrap", "qdrant_url", "model", "extractor", "embedder", "embedding_model", "embedding_url")
)


@app.command()
def demo() -> None:
    """Run a bundled conversation in a temporary folder, with no key and no server."""
    from tempfile import TemporaryDirectory

    from afterword.times import wall_clock
    from afterword_service.cli.render import show_memories, show_rows, work_rows
    from afterword_service.memories.reading import list_all, recall
    from afterword_service.operations.ingestion import ingest_files
    from afterword_service.operations.publishing import Files

    async def work(runtime: "Runtime") -> None:
        print(f"Ingesting {EXAMPLE}\n(The first run downloads a 90 MB embedding model.)\n")
        show_rows(work_rows(await ingest_files(runtime, Files([EXAMPLE], warn))))
        store, scope = await runtime.reader(), Scope("acme", "u1")
        print(
            "\nAll that tenant acme keeps about u1. The repeat has two sources, and the old home is history:\n"
        )
        show_memories(await list_all(store, scope, get_args(Status), wall_clock()))
        for asking in (scope, Scope("globex", "u1")):
            print(f'\nTenant {asking.tenant_id} searches u1 for "{QUESTION}"\n')
            show_memories(await recall(store, asking, QUESTION, wall_clock(), limit=1))

    with TemporaryDirectory(prefix="afterword-demo-") as folder:
        run(
            work,
            service=False,
            needs_data=False,
            data_dir=Path(folder),
            policy={},
            tenants={},
            inputs={},
            **_UNSET,
        )
