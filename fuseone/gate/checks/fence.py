"""Paths stay inside their roots, URLs on their hosts and commands on their list."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fuseone.gate.checks import shell
from fuseone.gate.findings import Call, Check, DecisionContext, Finding
from fuseone.gate.requests import Local
from fuseone.gate.roots import breach
from fuseone.policy.fences import Command, Fences, HostFence, PathFence
from fuseone.policy.model import RANK
from fuseone.policy.names import MAX_FILTER_LENGTH
from fuseone.policy.paths import Parts, is_plain, normalise, walk
from fuseone.policy.shell import Word, split_command
from fuseone.trail.effort import spend
from fuseone.trail.parts import Effect

MAX_VALUES = 1000  # paths or URLs in one argument
_NOTHING_LOCAL = Local()
_GLOB = re.compile(r"(?>\{[^{}]*+\}|[^\s,])++")  # several may be given, between commas or spaces


class Fenced(NamedTuple):
    effect: Effect  # at which the call is judged
    finding: Finding | None = None  # the strictest
    external: bool = False  # the call runs a command that brings in outside content


def check_fences(call: Call, ctx: DecisionContext) -> Fenced:
    assert call.tool is not None
    fences, effect = call.tool.fences, call.tool.effect
    if fences is None or not (
        fences.paths or fences.hosts or fences.commands or fences.filters or fences.shell
    ):
        return Fenced(effect)
    arguments = call.arguments.value if isinstance(call.arguments.value, dict) else {}
    local, base = call.local or _NOTHING_LOCAL, fences.base
    if base is None and local.base:
        base = normalise(local.base)

    blocked = next(_blocks(local, fences, arguments, base, ctx), None)
    if fences.shell:
        line = shell.judge_line(
            arguments.get(fences.shell.argument), fences.shell, base, local, ctx
        )
        return Fenced(line.effect or effect, blocked or line.finding, line.external)
    asked, effects = None, []
    for name, commands in fences.commands.items():
        listed = _listed(arguments.get(name), commands, base, ctx)
        if isinstance(listed, str):
            asked = asked or Finding("ask", "fence", listed, argument=name)
        effects.append(effect if isinstance(listed, str) else listed.effect)
    return Fenced(max(effects, key=RANK.__getitem__, default=effect), blocked or asked)


def _blocks(
    local: Local,
    fences: Fences,
    arguments: dict[str, Any],
    base: Parts | None,
    ctx: DecisionContext,
) -> Iterator[Finding]:
    for name, fence in fences.paths.items():
        resolved, placed = local.resolved.get(name, ()), fence.placed(local.folders)
        if code := _path_code(arguments.get(name), resolved, placed, base, ctx):
            yield Finding("block", "fence", code, argument=name)
    for name, fence in fences.filters.items():
        if _picks_excepted(arguments.get(name), fence):
            yield Finding("block", "fence", "filter_excepted", argument=name)
    for name, hosts in fences.hosts.items():
        if not _on_hosts(arguments.get(name), hosts):
            yield Finding("block", "fence", "host_outside", argument=name)


def _texts(value: Any, optional: bool) -> list[str] | None:
    """An argument as a list of strings. None where it is anything else."""
    if value is None or value == []:
        return [] if optional else None
    values = value if isinstance(value, list) else [value]
    fits = len(values) <= MAX_VALUES and all(isinstance(item, str) for item in values)
    return values if fits else None


def _path_code(
    value: Any, resolved: Sequence[str], fence: PathFence, base: Parts | None, ctx: DecisionContext
) -> str | None:
    paths = _texts(value, fence.optional)
    if paths is None or len(resolved) > MAX_VALUES:
        return "path_unclear"
    for path in paths:
        if code := _stray(path, fence, base, ctx):
            return code
    return "link_outside" if any(_stray(path, fence, None, ctx) for path in resolved) else None


def _stray(path: str, fence: PathFence, base: Parts | None, ctx: DecisionContext) -> str | None:
    parts = normalise(path, base)
    if parts is not None:
        return breach(parts, fence, ctx)
    baseless = base is None and is_plain(path) and not path.startswith("/")
    return "path_relative" if baseless else "path_unclear"


def _picks_excepted(value: Any, fence: PathFence) -> bool:
    texts = _texts(value, optional=True)
    if texts is None or sum(map(len, texts)) > MAX_FILTER_LENGTH:
        return True
    globs = (glob for text in texts for glob in _GLOB.findall(text) if not glob.startswith("!"))
    return fence.excepted is not None and any(map(fence.excepted.singled_out_by, globs))


def _on_hosts(value: Any, fence: HostFence) -> bool:
    urls = _texts(value, fence.optional)
    spend(5 * len(urls or ()) * len(fence.hosts))
    return urls is not None and all(any(host.covers(url) for host in fence.hosts) for url in urls)


def _listed(
    line: Any, commands: Sequence[Command], base: Parts | None, ctx: DecisionContext
) -> Command | str:
    """The longest listed command that covers the line, or the code that says why none does."""
    spend(len(line) / 2 if isinstance(line, str) else 0)
    words = split_command(line) if isinstance(line, str) else None
    if words is None:
        return "command_not_simple"
    for command in commands:
        for word, listed in zip(words, command.words, strict=False):
            if word.expands:  # it might become this command, whose effect may be the higher
                return "command_unlisted"
            if word.text != listed:
                break
        else:
            if len(words) >= len(command.words):
                rest = words[len(command.words) :]
                return command if _keeps_to(rest, command, base, ctx) else "command_excepted"
    return "command_unlisted"


def _keeps_to(
    words: Sequence[Word], command: Command, base: Parts | None, ctx: DecisionContext
) -> bool:
    if command.excepted is None and command.paths is None:
        return True
    if len(words) > MAX_VALUES or any(word.expands for word in words):
        return False
    if command.excepted and any(command.excepted.match(word.text) for word in words):
        return False
    fence = command.paths
    if fence is None:
        return True
    at_home = base is None or breach(base, fence, ctx) is None
    return at_home and all(_stays_in(word.text, fence, base, ctx) for word in words)


def _stays_in(word: str, fence: PathFence, base: Parts | None, ctx: DecisionContext) -> bool:
    """Which words are paths is the program's secret, so each is tried as one."""
    if word.startswith("-"):
        option, _, value = word.partition("=")
        if "/" in option or "." in option:  # a value joined to a short option, as in -f/etc/x
            return False
        word = value
    if not word:
        return True
    parts = walk(word, base)  # the shell has had its say, so the word means just what it spells
    return parts is not None and breach(parts, fence, ctx) is None


CHECK = Check(
    name="fence",
    purpose=(
        "Blocks a path or host outside the tool's fences, "
        "and asks about a command that is not listed."
    ),
    on_call=lambda case, _: case.fence,  # found beforehand, along with the call's effect
    reasons={
        "path_outside": (
            "The value of {argument} is outside the roots of {tool}; "
            "use a path inside them, or have a person grant this run the folder."
        ),
        "path_excepted": "The value of {argument} is a path that is out of bounds for {tool}.",
        "path_relative": (
            "The value of {argument} is relative, and {tool} has no base; use an absolute path."
        ),
        "path_unclear": (
            "{tool} needs a plain path in {argument}: text with no leading ~ or $, no backslash "
            "and no spaces or quotes around it."
        ),
        "link_outside": (
            "The value of {argument} leads out of the bounds of {tool} through a symbolic link."
        ),
        "no_workspace": (
            "{tool} keeps {argument} inside the workspace, and this run was started without one; "
            "start it with `workspace`, or have a person grant it the folder."
        ),
        "filter_excepted": (
            "The value of {argument} could pick files that are out of bounds for {tool}; "
            "name a file type, such as *.py, or leave it out."
        ),
        **shell.REASONS,
        "host_outside": "{tool} needs a plain http or https URL on a listed host in {argument}.",
        "command_not_simple": (
            "{tool} needs a person: only one simple command can be listed, with no pipes, "
            "redirections, variables or substitutions."
        ),
    },
)
