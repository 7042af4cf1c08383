"""Everything that a program or an operator can name, as lists of plain facts by owner.

The same functions describe a release and the present code. A fact that starts with `NEEDS` is a
demand on the caller, and may be dropped but not added. Any other may be added but not dropped.
"""

import ast
import importlib
import inspect
import json
import pkgutil
import typing

import typer.main
from prometheus_client.metrics import MetricWrapperBase

import afterword
import afterword_core.metrics

NEEDS = "needs "


def breaks(released, present):
    """What a caller written against `released` would trip over in `present`."""
    found = [f"{owner} is gone" for owner in released if owner not in present]
    for owner in released.keys() & present.keys():
        before, now = set(released[owner]), set(present[owner])
        found += [f"{owner} lost {fact}" for fact in before - now if not fact.startswith(NEEDS)]
        found += [f"{owner} now {fact}" for fact in now - before if fact.startswith(NEEDS)]
    return sorted(found)


def commands(app):
    return dict(_commands("afterword", typer.main.get_command(app)))


def _commands(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    facts = [f"argument {place}" for place in range(len(arguments))]
    facts += [f"{NEEDS}argument {place}" for place, each in enumerate(arguments) if each.required]
    for option in (each for each in command.params if each not in arguments):
        facts += option.opts + option.secondary_opts + [NEEDS + option.opts[0]] * option.required
    yield name, facts
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", child)


def routes(openapi):
    found = _schemas(openapi["components"]["schemas"])
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            named = {f"{each['in']} {each['name']}": each for each in route.get("parameters", ())}
            needed = [NEEDS + name for name, each in named.items() if each.get("required")]
            answers = [f"answers {code}" for code in route["responses"] if code.startswith("2")]
            found[f"{method.upper()} {path}"] = [*named, *needed, *answers]
    return found


def events(root):
    """The fields of the published JSON Schemas: input events, and the records that others follow."""
    found = {}
    for path in sorted((root / "docs" / "schemas").glob("*.json")):
        found[path.name] = sorted(set(_fields(json.loads(path.read_text()))))
    return found


def _schemas(schemas):
    return {name: sorted(set(_fields(schema))) for name, schema in schemas.items()}


def _fields(schema):
    """Every property name and fixed value, however deep."""
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        yield from (f"value {value}" for value in schema.get("enum", ()))
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _fields(child)


def settings(model):
    schema = model.model_json_schema()
    needed = [NEEDS + name for name in schema.get("required", ())]
    return {"settings": sorted(set(_fields(schema))) + needed}


def metrics():
    declared = (each for each in vars(afterword_core.metrics).values() if isinstance(each, MetricWrapperBase))
    return {each._name: [each._type, *(f"label {name}" for name in each._labelnames)] for each in declared}


def python():
    found = {}
    below = (each.name for each in pkgutil.walk_packages(afterword.__path__, "afterword."))
    for module in map(importlib.import_module, ["afterword", *(name for name in below if "._" not in name)]):
        found[module.__name__] = []
        for name in _public_names(module):
            found |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    return found


def _public_names(module):
    """What a module defines or lists in `__all__`, and what it takes from a private module beside it."""
    names = set(getattr(module, "__all__", ()))
    for node in ast.parse(inspect.getsource(module)).body:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.Assign() | ast.AnnAssign():
                stored = (each for each in ast.walk(node) if isinstance(each, ast.Name))
                names |= {each.id for each in stored if isinstance(each.ctx, ast.Store)}
            case ast.ImportFrom(module=str(source)) if source.startswith("afterword.") and "._" in source:
                names |= {each.asname or each.name for each in node.names}
    return sorted(name for name in names if not name.startswith("_") and hasattr(module, name))


def _describe(owner, value):
    if typing.get_origin(value) is typing.Literal:
        return {owner: [f"value {each}" for each in typing.get_args(value)]}
    if not inspect.isclass(value):
        return {owner: _arguments(value) if inspect.isroutine(value) else []}
    found = {owner: _arguments(value)}
    for base in (each for each in value.__mro__ if each.__module__.startswith("afterword")):
        for name in (name for name in vars(base) if name == "__call__" or not name.startswith("_")):
            member = getattr(value, name)
            if inspect.isroutine(member):
                found[f"{owner}.{name}"] = _arguments(member)
            else:
                found[owner].append(f"attribute {name}")
    return found


def _arguments(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Such as an exception that keeps the built-in constructor.
        return []
    facts = ["awaited"] * inspect.iscoroutinefunction(function)
    for place, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts.append(each.kind.description)
            continue
        facts.append(f"keyword {each.name}" if each.kind is not each.POSITIONAL_ONLY else f"place {place}")
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            facts.append(f"{each.name} at {place}")
        if each.default is each.empty:
            facts.append(NEEDS + each.name)
    return facts
