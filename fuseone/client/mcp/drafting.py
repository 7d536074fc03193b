"""A first policy pack for an MCP server's tools, for a person to review."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence

from fuseone.client.errors import FuseOneError
from fuseone.client.mcp import messages
from fuseone.client.mcp.gating import GET_PROMPT, READ_RESOURCE
from fuseone.client.mcp.messages import Message, member
from fuseone.client.mcp.pins import definition_digest
from fuseone.client.mcp.upstream import Target, Upstream

_TIMEOUT_S = 60
_CLIENT = {"name": "fuseone", "version": "1"}
_STATELESS = {
    messages.VERSION_KEY: "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": _CLIENT,
}
TOOL_NAME = r"[A-Za-z0-9_@][A-Za-z0-9_$@.:/+-]{0,127}"
_PATH = r"(?i).*(path|paths|dir|directory)|source|destination"
URL_ARGUMENT = r"(?i).*(url|urls|uri|uris)"
# Beside an argument with such a name, a path is usually in somebody else's storage.
_ELSEWHERE = (
    r"(?i)(owner|org|organi[sz]ation|repo|repository|project|bucket|container|drive|site|host"
    r"|hostname|pod|namespace|vault)(_?(id|name|slug|key|url))?"
)
_SAID_ELSEWHERE = r"(?i)\b(remote|github|gitlab|bitbucket|bucket|dropbox|s3|url path|json ?path)\b"
_SUMMARY_CHARACTERS = 90
_PREFACE = """\
# A draft, to be reviewed line by line. Effects come from the server's own annotations, which
# nobody has checked. A tool with none is taken to be destructive and to reach outside.
#   effect    read, write, destructive or financial
#   external  its result may hold a stranger's text, so it taints the run
#   egress    it sends its arguments out, so a tainted run must ask
#   paths     guessed from the arguments' names; $workspace is the proxy's --workspace.
#             A fence blocks relative paths unless the proxy is given --base
"""


def draft_pack(command: Sequence[str], agent: str, pin: bool) -> str:
    """Starts the server, or reaches it at a URL, and lists its tools. No tool is called."""
    if not command:
        raise FuseOneError("give the MCP server's command after `--`")
    try:
        tools, capabilities = asyncio.run(
            asyncio.wait_for(_list_tools(Target(command)), _TIMEOUT_S)
        )
    except TimeoutError:
        raise FuseOneError(f"the MCP server listed no tools within {_TIMEOUT_S} s") from None
    if not tools:
        raise FuseOneError("the MCP server has no tools")
    lines = _pack(tools, capabilities, agent, pin, remote=Target(command).is_remote)
    return _PREFACE + "\n".join(lines) + "\n"


async def _list_tools(target: Target) -> tuple[list[Message], Message]:
    upstream = Upstream(await target.open(), lambda _: None)
    try:
        meta, greeting = await _handshake(upstream)
        return await upstream.list_tools(meta), member(greeting, "capabilities")
    finally:
        await upstream.close()


async def _handshake(upstream: Upstream) -> tuple[Message, Message]:
    """The handshake goes first, as old servers may not answer a method that they do not know."""
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
    try:
        greeting = await upstream.ask("initialize", hello)
    except FuseOneError:
        return _STATELESS, await upstream.ask("server/discover", {"_meta": _STATELESS})
    upstream.send(messages.notification("notifications/initialized", {}))
    return {}, greeting


def _pack(
    tools: list[Message], capabilities: Message, agent: str, pin: bool, *, remote: bool
) -> Iterator[str]:
    names = []
    yield "tools:"
    for name, tool in {tool["name"]: tool for tool in tools}.items():
        if re.fullmatch(TOOL_NAME, name) and name not in (READ_RESOURCE, GET_PROMPT):
            names.append(name)
            yield from _tool(tool, pin, remote)
        else:
            yield f"  # Left out, since a policy cannot name it: {one_line(name)}"
    for capability, name in (("resources", READ_RESOURCE), ("prompts", GET_PROMPT)):
        if capability in capabilities:
            names.append(name)
            yield f"  {name}: {{effect: read, external: true}}"
    yield from ("", "agents:", f"  {yaml_scalar(agent)}:", "    unattended: read", "    tools:")
    yield from (f"      - {yaml_scalar(name)}" for name in names)


def _tool(tool: Message, pin: bool, remote: bool) -> Iterator[str]:
    hints, schema = member(tool, "annotations"), member(tool, "inputSchema")
    arguments = [name for name in member(schema, "properties") if re.fullmatch(TOOL_NAME, name)]
    if description := tool.get("description"):
        yield f"  # {one_line(description)}"
    yield f"  {yaml_scalar(tool['name'])}:"
    yield f"    effect: {_effect(hints)}"
    takes_url = any(re.fullmatch(URL_ARGUMENT, name) for name in arguments)
    if takes_url or hints.get("openWorldHint") is not False:
        yield from ("    external: true", "    egress: true")
    if paths := [name for name in arguments if _is_path(name, member(schema, "properties"))]:
        required = schema.get("required")
        mark = ""
        if sign := "the server is remote" if remote else _sign_of_elsewhere(tool, paths):
            yield f"    # Not fenced, since {sign}. If these are files here, uncomment:"
            mark = "# "
        yield f"    {mark}paths:" + (
            "" if mark else "  # a guess: remove it if these are not local files"
        )
        for name in paths:
            needed = isinstance(required, list) and name in required
            fence = "[$workspace]" if needed else "{roots: [$workspace], optional: true}"
            yield f"    {mark}  {yaml_scalar(name)}: {fence}"
    if pin:
        yield f"    pin: {definition_digest(tool)}"


def _sign_of_elsewhere(tool: Message, paths: list[str]) -> str | None:
    """Why the tool's paths seem not to be on this machine, where a fence would block every call."""
    properties = member(member(tool, "inputSchema"), "properties")
    for name in properties:
        if re.fullmatch(_ELSEWHERE, name, re.ASCII):
            return f"the tool also takes `{name}`"
    for described in (tool, *(member(properties, name) for name in paths)):
        if said := re.search(_SAID_ELSEWHERE, str(described.get("description")), re.ASCII):
            return f"its description says `{said[0]}`"
    return None


def _is_path(name: str, properties: Message) -> bool:
    kind = member(properties, name).get("type")
    return bool(re.fullmatch(_PATH, name)) and kind in ("string", "array", None)


def _effect(hints: Message) -> str:
    if hints.get("readOnlyHint") is True:
        return "read"
    return "write" if hints.get("destructiveHint") is False else "destructive"


def yaml_scalar(name: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII)
    return name if plain and name.lower() not in ("true", "false", "null") else json.dumps(name)


def one_line(text: object) -> str:
    """A stranger wrote it, so it is kept to one line of plain ASCII."""
    line = re.sub("[^ -~]", "?", " ".join(str(text).split()))
    return line if len(line) <= _SUMMARY_CHARACTERS else f"{line[: _SUMMARY_CHARACTERS - 3]}..."
