"""Every name that programs may rely on, one a line.

`python -m tests.release.surface` adds today's new names to surface.txt. It removes none.
"""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path
from typing import Unpack, get_args, get_origin

import click
import msgspec

from fuseone import client
from fuseone.api.openapi import document
from fuseone.cli import commands
from fuseone.client.hook import commands as hook_commands
from fuseone.console.screens import all_handlers
from fuseone.policy.keys import PACK, file_schema
from fuseone.service.webhook import Event
from fuseone.trail.events import EVENTS
from fuseone.trail.seal import KINDS
from tests.release import codes
from tests.support.servers import REPOSITORY

SNAPSHOT = Path(__file__).with_name("surface.txt")
ADAPTERS = {
    "openai_agents": ["guard_agent"],
    "langchain": ["GateMiddleware"],
    "pydantic_ai": ["GateCapability"],
}
CONSTRUCTED = {"Gate", "AsyncGate", "Approver", "GateMiddleware", "GateCapability"}  # by users


def fields(schema, named, path=""):
    """The paths to all the fields and fixed values that a JSON Schema allows."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        schema = named[schema["$ref"].rpartition("/")[2]]
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from fields(inner, named, f"{path}.{name}")
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    for inner in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
        yield from fields(inner, named, path)
    yield from fields(schema.get("additionalProperties"), named, f"{path}.*")


def routes():
    schemas, answers = document()["components"]["schemas"], set()
    for path, methods in document()["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield from (
                f"{route} ?{each['name']}"
                for each in operation["parameters"]
                if each["in"] == "query"
            )
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from (f"{route} {each}" for each in fields(content["schema"], schemas))
            for status, answer in operation["responses"].items():
                for type, content in answer.get("content", {}).items():
                    name = content.get("schema", {}).get("$ref", "").rpartition("/")[2]
                    answers.add(name)
                    yield f"{route} -> {status} {name or type}"
    for name in answers - {""}:
        yield from (f"answer {name} {each}" for each in fields(schemas[name], schemas))


def screens():
    for handler in all_handlers():
        if "GET" in handler.http_methods:
            yield from (f"screen {re.sub(r':[a-z]+', '', path)}" for path in handler.paths)


def flags(command, path):
    yield f"command {path}"
    for parameter in command.params:
        yield from (
            f"command {path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts)
        )
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{path} {name}")


def command_lines():
    for each in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{each.name}")
        if isinstance(module.command, click.Command):
            yield from flags(module.command, each.name)
        else:
            yield from (
                f"command {each.name} {flag}"
                for flag in re.findall(
                    r'"(--[a-z-]+|\w+(?=": \(_))"', inspect.getsource(hook_commands)
                )
            )


def members(thing, path):
    yield f"python {path}"
    if inspect.isclass(thing):
        for name in attributes(thing):
            if not name.startswith("_") or (name == "__init__" and thing.__name__ in CONSTRUCTED):
                yield from members(getattr(thing, name, None), f"{path}.{name}")
    elif inspect.isfunction(thing):
        for position, each in enumerate(inspect.signature(thing).parameters.values()):
            if get_origin(each.annotation) is Unpack:
                [options] = get_args(each.annotation)
                yield from (f"python {path}({name})" for name in options.__annotations__)
            else:
                place = "" if each.kind == each.KEYWORD_ONLY else f" at {position}"
                yield f"python {path}({each.name}{place})"


def attributes(kind):
    """Its own and those of its bases in this package, with those that an instance is given."""
    for base in kind.__mro__:
        if base.__module__.startswith("fuseone"):
            yield from (*vars(base), *inspect.get_annotations(base))
            yield from re.findall(r"self\.(\w+)(?=(?:, self\.\w+)* = )", inspect.getsource(base))


def python_names():
    for name in client.__all__:
        yield from members(getattr(client, name), f"fuseone.client.{name}")
    for adapter, names in ADAPTERS.items():
        module = import_module(f"fuseone.client.{adapter}")
        for name in names:
            yield from members(getattr(module, name), f"{module.__name__}.{name}")


def stored_names():
    for kind, data in KINDS.items():
        schema = msgspec.json.schema(data)
        yield from (f"step {kind}{each}" for each in ("", *fields(schema, schema["$defs"])))
    pack = file_schema("pack", PACK)
    yield from (f"policy {each}" for each in fields(pack, pack.get("$defs")))


def webhooks():
    schema = msgspec.json.schema(Event)
    yield from (f"webhook {each}" for each in fields(schema, schema["$defs"]))
    yield from (f"webhook .type={kind}" for kind in EVENTS)


def typescript_names():
    for entry, file in {"fuseone": "index.ts", "fuseone/ai": "ai.ts"}.items():
        source = (REPOSITORY / "packages/typescript/src" / file).read_text()
        listed = re.findall(
            r"^export (?:type )?{(.*?)}|^export function (\w+)", source, re.M | re.S
        )
        names = re.findall(r"\b(?!type\b)\w+", " ".join(map("".join, listed)))
        yield from (f"typescript {entry} {name}" for name in names)


def names_in_the_source():
    source = "".join(path.read_text() for path in (REPOSITORY / "fuseone").rglob("*.py"))
    spans = (REPOSITORY / "fuseone/follower/spans.py").read_text()
    yield from (f"span {name}" for name in re.findall(r'"(fuseone\.[\w.]+)"', spans))
    manual = (REPOSITORY / "docs/integrating/gateway.md").read_text()
    yield from (f"header {name}" for name in re.findall(r"`(FuseOne-\w+)`", manual))
    yield from (f"setting {name}" for name in re.findall(r"FUSEONE_[A-Z_]*[A-Z]\b", source))


def today():
    parts = (
        *(routes, screens, command_lines, python_names, typescript_names, stored_names),
        *(webhooks, names_in_the_source),
        *(codes.service_errors, codes.gateway_errors, codes.decisions, codes.metric_names),
    )
    return {line for part in parts for line in part()}


def released():
    return set(SNAPSHOT.read_text().splitlines())


def add_new_names():
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(today() | released())))


if __name__ == "__main__":
    add_new_names()
