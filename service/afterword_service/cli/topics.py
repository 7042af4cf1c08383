"""`afterword topics`."""

from typing import TYPE_CHECKING, Annotated

import typer

from afterword_service.cli.common import MISUSED, Json, answer, fail, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()


@app.command()
def topics(
    generation: Annotated[int, typer.Option(min=1, help="The generation that a replay will build.")] = 1,
    partitions: Annotated[int | None, typer.Option(min=1, help="The --partitions of that replay.")] = None,
    principal: Annotated[str, typer.Option(help="Whom the ACLs are for.")] = "User:afterword",
    json: Json = False,
) -> None:
    """Print the Kafka topics, settings and ACLs that are needed, as a script. It does not connect."""
    from afterword_service.operations.kafka_needs import kafka_needs
    from afterword_streams.backends.kafka.needs import as_script

    if not (principal.isprintable() and ":" in principal):
        fail("--principal must be a type and a name, such as User:afterword", MISUSED)

    async def work(runtime: "Runtime") -> None:
        needed = kafka_needs(runtime.settings, generation, partitions)
        answer(json, needed, "\n".join(as_script(needed, principal)))

    run(work)
