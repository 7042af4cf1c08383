"""The names that a program or an operator can use, as lists of plain facts by owner.

The same functions describe a release and the present code. A fact that starts with `NEEDS` is a
demand on the caller, and may be dropped but not added. Any other may be added but not dropped.
Run as a script inside a release, it prints those that the release's docs and examples show.
"""

import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

import typer.main

from afterword_service.cli.main import app
from afterword_service.settings import Settings

NEEDS = "needs "


def breaks(released, present):
    """What a caller written against `released` would trip over in `present`."""
    found = [f"{owner} is gone" for owner in released if owner not in present]
    for owner in released.keys() & present.keys():
        before, now = set(released[owner]), set(present[owner])
        found += [f"{owner} lost {fact}" for fact in before - now if not fact.startswith(NEEDS)]
        found += [f"{owner} now {fact}" for fact in now - before if fact.startswith(NEEDS)]
    return sorted(found)


def describe(root, openapi, python_names):
    found = dict(_commands("afterword", typer.main.get_command(app))) | dict(_routes(openapi))
    found["settings"] = sorted(set(_fields(Settings.model_json_schema())))
    for path in (root / "docs" / "schemas").glob("*.json"):
        found[path.name] = sorted(set(_fields(json.loads(path.read_text()))))
    table = (root / "docs" / "reference" / "monitoring.md").read_text()  # Another test holds it to the code.
    for name, labels in re.findall(r"(?m)^(?:\| `)?(afterword_\w+)(?:` \| |\{)?([\w, ]*)", table):
        found[name] = re.findall(r"\w+", labels)
    for name in python_names:
        found |= _python(name)
    return found


def _commands(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    facts = [f"{NEEDS}argument {place}" for place, each in enumerate(arguments) if each.required]
    for option in (each for each in command.params if each not in arguments):
        facts += option.opts + option.secondary_opts + [NEEDS + option.opts[0]] * option.required
    yield name, facts
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", child)


def _routes(openapi):
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            named = {each["name"]: each for each in route.get("parameters", ())}
            needed = [NEEDS + name for name, each in named.items() if each.get("required")]
            yield f"{method.upper()} {path}", [*named, *needed]


def _fields(schema):
    """Every property name and fixed value, however deep, but for those of a memory's own bookkeeping."""
    if isinstance(schema, dict):
        if schema.get("title") in ("Mention", "Claim", "Evidence"):
            return
        yield from schema.get("properties", ())
        yield from (f"value {value}" for value in schema.get("enum", ()))
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _fields(child)


def _python(name):
    """A class has its methods and, if programs and not Afterword make it, the arguments that it takes."""
    try:
        value = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return {}
    if not inspect.isclass(value) or issubclass(value, Exception):
        return {name: []}
    facts = [each for each, _ in inspect.getmembers(value, inspect.isfunction) if not each.startswith("_")]
    if value.__module__.startswith(("afterword.client", "afterword.integrations")):
        facts += (f"keyword {each}" for each in inspect.signature(value).parameters)
    return {name: facts}


def _shown(root, openapi):
    pages = [
        root / "README.md",
        *(root / "docs" / "guide").glob("*"),
        *(root / "docs" / "reference").glob("*"),
    ]
    code = [span for page in pages for span in re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text())]
    text = "\n".join([*code, *(each.read_text() for each in (root / "examples").rglob("*.py"))])
    imported = re.findall(r"(?m)^from (afterword[\w.]*) import (.+)", text)
    python = {f"{module}.{name}" for module, names in imported for name in names.split(", ")}
    python |= {*re.findall(r"`(afterword(?:\.\w+)+)", text), "afterword.AsyncClient"}
    words = set(re.findall(r"[\w-]+", text.lower().replace("afterword_", "")))

    def is_shown(name):
        return name.startswith(NEEDS) or re.split(r"[ .]", name.lower())[-1] in words

    return {
        owner: list(filter(is_shown, facts))
        for owner, facts in sorted(describe(root, openapi, python).items())
    }


if __name__ == "__main__":
    shown = _shown(Path(sys.argv[1]), json.load(sys.stdin))
    print(
        "{\n"
        + ",\n".join(f" {json.dumps(owner)}: {json.dumps(facts)}" for owner, facts in shown.items())
        + "\n}"
    )
