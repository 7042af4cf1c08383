"""What an error may say of a setting: where it was written, and never its secret."""

import os
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from pydantic import SecretStr

from afterword.errors import Misconfigured
from afterword_service.app.process import config_file

_VARIABLE = re.compile(r"\b(?:AFTERWORD|OPENAI)_[A-Z_]+")


def file_settings() -> dict[str, tuple[str, Any]]:
    """By setting, its key as the file spells it, and its value."""
    path = config_file()
    if not (os.environ.get("AFTERWORD_CONFIG") or path.exists()):
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Misconfigured(f"cannot read {path}: {error}") from None
    return {_setting(key): (key, value) for key, value in table.items()}


def origin(path: Sequence[str | int]) -> str:
    """The variable, or the key and the file, behind a setting. `path` goes on into the setting's tables."""
    name, *inner = (str(each) for each in path if each != "[key]")
    key, value = file_settings().get(name, (None, None))
    # The environment outranks the file, except that their tables are merged.
    in_both = isinstance(value, dict) and bool(inner) and inner[0] in value
    if key is None or (_is_in_environment(name) and not in_both):
        return _variable(name) + (f" at `{'.'.join(inner)}`" if inner else "")
    return f"`{'.'.join([key, *inner])}` in {config_file()}"


def with_origins(message: str) -> str:
    """For a message that names settings by their variables: adds where the file sets them."""
    names = [_setting(each) for each in dict.fromkeys(_VARIABLE.findall(message))]
    try:
        in_file = file_settings() if names else {}
    except Misconfigured:
        return message
    places = [origin([name]) for name in names if name in in_file and not _is_in_environment(name)]
    places = [each for each in places if each not in message]
    return f"{message} (see {', '.join(places)})" if places else message


def _is_in_environment(name: str) -> bool:
    return any(key.upper() == _variable(name) and value for key, value in os.environ.items())


def _setting(key: str) -> str:
    return key.lower().removeprefix("afterword_")


def _variable(name: str) -> str:
    return name.upper() if name.startswith("openai_") else f"AFTERWORD_{name.upper()}"


def reveal(secret: SecretStr | None) -> str | None:
    """For handing it to a client. Everywhere else it shows as stars."""
    return secret.get_secret_value() if secret else None
