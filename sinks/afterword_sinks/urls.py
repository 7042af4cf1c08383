"""Naming a service in a message."""

import re


def without_credentials(url: str) -> str:
    """The URL without its user, password, query and fragment."""
    return re.split(r"[?#]", re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL))[0]
