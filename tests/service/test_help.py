from typer.main import get_command
from typer.testing import CliRunner

from afterword_service.cli.main import JOBS, app


def test_the_help_lists_every_command_once_under_a_job():
    _, jobs = CliRunner().invoke(app, ["--help"]).output.split(f"{next(iter(JOBS))}:")
    listed = [line.split()[0] for line in jobs.splitlines() if line.startswith("  ") and line[2] != " "]
    assert sorted(listed) == sorted(get_command(app).commands)
