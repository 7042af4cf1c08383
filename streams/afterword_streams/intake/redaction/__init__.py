"""What is taken out of a turn before anything stores it: secrets, recalled memories and reasoning.

The functions are pure, idempotent and linear in the length of the text.
"""

from afterword_streams.intake.redaction.answers import without_answers
from afterword_streams.intake.redaction.recall import strip_recall
from afterword_streams.intake.redaction.redactor import redact

__all__ = ["redact", "strip_recall", "without_answers"]
