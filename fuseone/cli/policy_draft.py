"""A first pack from what the model gateway saw of an agent, for a person to review."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fuseone.client.mcp.drafting import TOOL_NAME, URL_ARGUMENT, one_line, yaml_scalar
from fuseone.client.mcp.pins import SCHEMAS_BY_NAME
from fuseone.policy.diagnostics import errors_in
from fuseone.policy.loading import check_pack
from fuseone.policy.model import Rate

Definition = Mapping[str, Any]

_PREFACE = """\
# A draft, to be reviewed line by line. A model API does not say what a tool does, so each effect
# is a guess from the tool's name. A name that says nothing is taken to be destructive.
#   effect    read, write, destructive or financial
#   external  its result may hold a stranger's text, so it taints the run. Every read is taken to.
#             Remove it where only you write what the tool returns
#   egress    it sends its arguments out, so a tainted run must ask
#   schema    the tool's own, without its descriptions. Tighten it where you can
"""
# The first of these that a name has a word of gives its effect, unless the name starts with a read.
_VERBS = {
    "financial": "buy charge order pay payment payout purchase refund sell transfer withdraw",
    "destructive": "bash cancel delete destroy drop exec execute kill purge remove run shell wipe",
    "write": "add append book create edit forward invite mark move post put reply save schedule "
    "send set share update upload write",
    "read": "browse check count describe fetch find get glob grep list load look lookup read "
    "search show view",
}
_ANNOTATIONS = ("$schema", "description", "examples", "title")
_VALUES = ("const", "default", "enum")


def draft_pack(agent: str, tools: Sequence[Definition], rates: Mapping[str, Rate | None]) -> str:
    named = [tool for tool in tools if re.fullmatch(TOOL_NAME, tool["name"])]
    lines = ["tools:", *(line for tool in named for line in _tool(tool))]
    lines += [
        f"  # Left out, since a policy cannot name it: {one_line(tool['name'])}"
        for tool in tools
        if tool not in named
    ]
    lines += ["", "agents:", f"  {yaml_scalar(agent)}:"]
    lines += ["    unattended: write  # anything above this asks a person", "    tools:"]
    lines += [f"      - {yaml_scalar(tool['name'])}" for tool in named]
    return _PREFACE + "\n".join([*lines, *_rates(rates)]) + "\n"


def _tool(tool: Definition) -> Iterator[str]:
    schema = _without_annotations(tool.get("schema"))
    arguments = schema.get("properties") if isinstance(schema, dict) else None
    takes_url = isinstance(arguments, dict) and any(
        re.fullmatch(URL_ARGUMENT, a) for a in arguments
    )
    effect = _effect(tool["name"])
    if description := tool.get("description"):
        yield f"  # {one_line(description)}"
    yield f"  {yaml_scalar(tool['name'])}:"
    yield f"    effect: {effect or 'destructive  # its name says nothing'}"
    if effect in ("read", None) or takes_url:
        yield "    external: true"
    if effect == "read" and takes_url:
        yield "    egress: true"
    if schema:
        written = json.dumps(schema)
        alone = {"tool.yaml": f"tools:\n  tool:\n    effect: read\n    schema: {written}\n"}
        usable = not errors_in(check_pack(alone))
        yield (
            f"    schema: {written}"
            if usable
            else "    # Its schema is not one that a policy takes."
        )


def _effect(name: str) -> str | None:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+", name.rpartition("__")[2])]
    found = [effect for effect, verbs in _VERBS.items() if set(words) & set(verbs.split())]
    # `get_order` and `list_transfers` only read, but `get_and_delete` does not.
    if words and words[0] in _VERBS["read"].split() and not {"and", "or"} & set(words):
        return "read"
    return found[0] if found else None


def _without_annotations(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_without_annotations, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in SCHEMAS_BY_NAME and isinstance(value, dict):
            kept[key] = {name: _without_annotations(each) for name, each in value.items()}
        elif key not in _ANNOTATIONS:
            kept[key] = value if key in _VALUES else _without_annotations(value)
    return kept


def _rates(rates: Mapping[str, Rate | None]) -> Iterator[str]:
    if any(rates.values()):
        yield from ("", "# List prices for a million tokens. Put in what you really pay.")
        yield from ("rates:", "  currency: USD", "  models:")
    for model, rate in rates.items():
        if rate:
            names = ("input", "output", "cache_read", "cache_write")
            prices = ", ".join(f"{name}: {getattr(rate, name):f}" for name in names)
            yield f"    {yaml_scalar(model)}: {{{prices}}}"
    for model in (model for model, rate in rates.items() if rate is None):
        yield f"# No list price is known for {model}. Its turns cost nothing until it has a rate."
