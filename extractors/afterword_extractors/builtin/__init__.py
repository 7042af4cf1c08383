"""The offline extractor: English rules and a small classifier, with no model server and no key."""

from afterword_extractors.builtin.extractor import BuiltinExtractor
from afterword_extractors.builtin.statements import read_statement

__all__ = ["BuiltinExtractor", "read_statement"]
