"""`afterword worker` and `afterword serve`, which run until they are stopped."""

from typing import TYPE_CHECKING, Annotated

import typer

from afterword.errors import Misconfigured
from afterword_service.cli.common import MISUSED, fail, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()

ALL_STAGES = "intake,window,extract,consolidate"


@app.command()
def worker(
    stages: Annotated[str, typer.Option(help="The stages to run, joined by commas.")] = ALL_STAGES,
) -> None:
    """Run the pipeline until stopped: on Kafka, or embedded if none is set."""
    import structlog

    from afterword_service.app.housekeeping import housekeeping
    from afterword_service.app.pipeline import Pipeline
    from afterword_service.app.probes import ending_if_blocked, serve_probes
    from afterword_service.app.process import stop_on_signal
    from afterword_streams.log.topics import STAGES

    asked = {name.strip() for name in stages.split(",")}
    names = [name for name in STAGES if name in asked]
    if len(names) < len(asked):
        fail(f"--stages takes any of {ALL_STAGES}", MISUSED)
    logger = structlog.get_logger()

    async def work(runtime: "Runtime") -> None:
        settings, pipeline, stop = runtime.settings, Pipeline(runtime, names), stop_on_signal()
        if runtime.embedded and len(names) < len(STAGES):
            raise Misconfigured("--stages needs Kafka: set AFTERWORD_KAFKA_BOOTSTRAP")
        await pipeline.prepare()
        if settings.metrics_port:
            probes = serve_probes(settings.host, settings.metrics_port, lambda: pipeline.problem)
            try:
                await runtime.stack.enter_async_context(probes)
            except Misconfigured as error:
                if "metrics_port" in settings.model_fields_set:
                    raise
                logger.warning("running without metrics", cause=str(error))
        logger.info("starting", stages=names, log=settings.kafka_bootstrap or "embedded")
        async with ending_if_blocked(settings.stuck_seconds), housekeeping(runtime):
            await pipeline.run(stop)
        logger.info("stopped")

    run(work, service=True)


@app.command()
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="8420, unless set otherwise.")] = None,
    host: Annotated[str | None, typer.Option(help="Any but a loopback address needs a key.")] = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Also serve /metrics on this port, with no key.")
    ] = None,
    processes: Annotated[
        int | None,
        typer.Option(min=1, max=64, help="How many processes share the work. 1, unless set otherwise."),
    ] = None,
) -> None:
    """Serve the HTTP API, the web page and /metrics. With no Kafka set, also run the embedded pipeline."""
    from afterword_service.api import server
    from afterword_service.app.probes import serve_probes
    from afterword_service.app.process import stop_on_signal

    async def work(runtime: "Runtime") -> None:
        stop = stop_on_signal()
        if metrics_port:
            probes = serve_probes(runtime.settings.host, metrics_port, lambda: "")
            await runtime.stack.enter_async_context(probes)
        await server.serve(runtime, stop)

    given = {"port": port, "host": host, "serve_processes": processes}
    run(work, service=True, needs_data=False, **{name: value for name, value in given.items() if value})
