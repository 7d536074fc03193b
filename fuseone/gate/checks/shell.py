"""A command line is judged by its parts: each must be listed, and keep to the tool's paths."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fuseone.gate.findings import DecisionContext, Explained, Finding
from fuseone.gate.requests import Local
from fuseone.gate.roots import breach
from fuseone.policy.bash.uses import Part, PathUse, read_line
from fuseone.policy.fences import PathFence, Shell
from fuseone.policy.model import RANK
from fuseone.policy.names import may_expand_to_parent
from fuseone.policy.paths import Parts, normalise
from fuseone.policy.shell import MAX_COMMAND_LENGTH
from fuseone.trail.effort import spend
from fuseone.trail.parts import Effect


class JudgedLine(NamedTuple):
    effect: Effect | None  # of its gravest part; None where a part is not understood
    finding: Finding | None
    external: bool


def judge_line(
    line: Any, shell: Shell, base: Parts | None, local: Local, ctx: DecisionContext
) -> JudgedLine:
    if not isinstance(line, str):
        finding = Finding("ask", "fence", "command_syntax", argument=shell.argument)
        return JudgedLine(None, finding, False)
    if base is None and local.base:
        base = ()  # a folder that cannot be read as a path is in no workspace
    read = line[:MAX_COMMAND_LENGTH]
    spend(len(read) / 2 + 50 * sum(map(read.count, ";|&")) + 10 * read.count("\n"))
    parts = read_line(line, shell.commands, base)
    bounds = _Bounds(shell, local, ctx)
    external = any(part.external for part in parts)

    def asking(part: Part, code: str, *because: int) -> Finding:
        return Finding("ask", "fence", code, because, shell.argument, span=part.span)

    for part in parts:
        if code := f"command_{part.doubt}" if part.doubt else bounds.left_by(part):
            return JudgedLine(None, asking(part, code), external)
    effects = [effect for part in parts for effect in (_runs_at(part), _writes_at(part))]
    effect: Effect = max(effects, key=RANK.__getitem__, default="read")
    # These two ask as the fence, because approving a whole tool must not cover them.
    fetched = False
    for part in parts:
        if ctx.state.tainted_by and any(entry.egress for entry in part.entries):
            return JudgedLine(
                effect, asking(part, "command_egress", ctx.state.tainted_by), external
            )
        if fetched and _runs_at(part) != "read":
            return JudgedLine(effect, asking(part, "command_after_external"), external)
        fetched = fetched or part.external
    return JudgedLine(effect, None, external)


def _runs_at(part: Part) -> Effect:
    effects: list[Effect] = [entry.effect for entry in part.entries if entry.effect]
    return max(effects, key=RANK.__getitem__, default="read")


def _writes_at(part: Part) -> Effect:
    return "write" if any(path.access == "writes" for path in part.paths) else "read"


class _Bounds:
    """Where one call's commands may look, read and write."""

    def __init__(self, shell: Shell, local: Local, ctx: DecisionContext) -> None:
        reads, writes = shell.reads.placed(local.folders), shell.writes.placed(local.folders)
        self._fences = {"lists": PathFence(reads.roots), "reads": reads, "writes": writes}
        self._links = {normalise(path): real for path, real in local.links.items()}
        self._listings = {normalise(path): names for path, names in local.listings.items()}
        self._ctx = ctx

    def left_by(self, part: Part) -> str | None:
        """The code that says how a part goes out of bounds, if it does."""
        home = self._fences["reads" if _runs_at(part) == "read" else "writes"]
        if not all(self._holds(home, folder) for folder in part.folders):
            return "command_folder"
        names = self._fences["reads"].excepted
        if names and any(map(names.singled_out_by, part.filters)):
            return "command_path"
        for path in dict.fromkeys(part.paths):
            fence = self._fences[path.access]
            if not self._holds(fence, path.parts) or _may_expand_past(path, fence):
                return "command_path"
            if path.whole_folder and self._is_root_with_secrets(fence, path.parts):
                return "command_recursive"
        return None

    def _is_root_with_secrets(self, fence: PathFence, folder: Parts) -> bool:
        """Files such as .env lie at the top of a project, unless the caller saw none there."""
        if fence.excepted is None or self._holds(fence, folder[:-1]):
            return False
        return folder not in self._listings or any(
            map(fence.excepted.match, self._listings[folder])
        )

    def _holds(self, fence: PathFence, parts: Parts) -> bool:
        real = normalise(self._links[parts]) if parts in self._links else parts
        return all(
            each is not None and breach(each, fence, self._ctx) is None for each in {parts, real}
        )


def _may_expand_past(path: PathUse, fence: PathFence) -> bool:
    if path.expanded_by is None:
        return False
    globs = [name for name in path.parts if not set(name).isdisjoint("*?[")]
    if any(map(may_expand_to_parent, globs)):
        return True
    if fence.excepted is None:
        return False
    if path.expanded_by == "shell":
        return any(map(fence.excepted.may_expand_to, globs))
    return fence.excepted.singled_out_by("/".join([*globs, *path.parts[-1:]]))


def _because(clause: str) -> Callable[[Explained], str]:
    def explain(it: Explained) -> str:
        span = it.decided.span
        part = f"the part at characters {span[0] + 1} to {span[1]}" if span else "the command"
        return it.fill(f"{{tool}} needs a person: {clause}.", part=part)

    return explain


REASONS = {
    "command_syntax": _because(
        "{part} uses shell syntax that is not judged, such as a variable, a loop or backticks"
    ),
    "command_too_long": _because("the command line is too long or intricate to judge, at {part}"),
    "command_unlisted": _because("{part} is not on its list"),
    "command_excepted": _because(
        "{part} is listed, but not with these options, paths or unquoted patterns"
    ),
    "command_variable": _because("{part} sets a variable that is not listed"),
    "command_path": _because("{part} names a path that is, or may be, out of bounds"),
    "command_folder": _because("{part} would run in a folder that is out of bounds"),
    "command_recursive": _because(
        "{part} would read the whole project, with any secret files; name a folder or a file type"
    ),
    "command_egress": _because("the run has read outside content, and {part} leaves the machine"),
    "command_after_external": _because("{part} acts on outside content that this line fetches"),
}
