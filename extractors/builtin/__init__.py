"""The offline extractor: English rules and a small classifier, with no model server and no key."""

from extractors.builtin.extractor import BuiltinExtractor
from extractors.builtin.statements import read_statement

__all__ = ["BuiltinExtractor", "read_statement"]
