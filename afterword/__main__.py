"""`python -m afterword` is the `afterword` command."""

import sys
from importlib.metadata import entry_points

if __name__ == "__main__":
    for command in entry_points(group="console_scripts", name="afterword"):
        sys.exit(command.load()())
    sys.exit(
        "afterword: only the client is installed; for the command, run `pip install .` in Afterword's folder"
    )
