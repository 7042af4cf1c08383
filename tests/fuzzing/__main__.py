"""Coverage-guided fuzzing, by hand: `python -m tests.fuzzing [libFuzzer flags]`. It needs `atheris`.

An input's first byte picks the check and the letter case. The trigger words are libFuzzer's dictionary.
"""

import sys
import tempfile
from pathlib import Path

import atheris

from tests.fuzzing.triggers import CASES

with atheris.instrument_imports(include=["afterword", "afterword_extractors", "afterword_streams"]):
    from tests.fuzzing import checks

TARGETS = checks.redactor, checks.guards, checks.rules, checks.builtin


def check(data):
    case, target = divmod(data[0] if data else 0, len(TARGETS))
    TARGETS[target](CASES[case % len(CASES)](data[1:].decode(errors="replace")))


def main(*flags):
    folder = Path(tempfile.mkdtemp(prefix="afterword-fuzz-"))
    corpus, dictionary = folder / "corpus", folder / "dictionary"
    corpus.mkdir()
    for number, target in enumerate(TARGETS):
        openings = checks.SECRET_OPENINGS if target is checks.redactor else checks.STATEMENT_OPENINGS
        for at, opening in enumerate(openings):
            (corpus / f"{number}-{at}").write_bytes(bytes([number]) + f"{opening} Lyon".encode())
    words = {
        *checks.SECRET_WORDS,
        *checks.SECRET_OPENINGS,
        *checks.STATEMENT_WORDS,
        *checks.STATEMENT_OPENINGS,
    }
    escaped = ("".join(f"\\x{byte:02x}" for byte in f" {word}".encode()[:64]) for word in sorted(words))
    dictionary.write_text("".join(f'"{word}"\n' for word in escaped))
    options = f"-artifact_prefix={folder}/", f"-dict={dictionary}", "-max_len=200"
    atheris.Setup([sys.argv[0], *options, *flags, str(corpus)], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
