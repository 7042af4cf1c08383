"""Where the settings file is."""

import os
from pathlib import Path


def config_file() -> Path:
    return Path(os.environ.get("AFTERWORD_CONFIG") or "afterword.toml")
