"""The Gate's answers. Fields that are new to this client are kept in `raw` and ignored; an answer
that lacks what it must have is taken for an outage, so that it can release nothing."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self, TypeVar, cast

from fuseone.client.decision import Decision, Verdict
from fuseone.client.errors import GateUnavailableError

T = TypeVar("T")
Body = dict[str, Any]
_VERDICTS = ("allow", "ask", "block", "skip", "park")


def need(body: object, name: str, kind: type[T]) -> T:
    value = body.get(name) if isinstance(body, dict) else None
    if type(value) is not kind:
        raise GateUnavailableError(f"the Gate's answer has no valid {name!r}")
    return value


def maybe(body: Body, name: str, kind: type[T]) -> T | None:
    return None if body.get(name) is None else need(body, name, kind)


def read_decision(body: Body, asked: str) -> Decision:
    verdict = need(body, "verdict", str)
    if verdict not in _VERDICTS:
        raise GateUnavailableError("the Gate's answer has a verdict that this client lacks")
    if need(body, "id", str) != asked:
        raise GateUnavailableError("the Gate's answer is to another question")
    return Decision(
        id=asked,
        verdict=cast(Verdict, verdict),
        rule=need(body, "rule", str),
        code=need(body, "code", str),
        step=need(body, "step", int),
        because=tuple(maybe(body, "because", list) or ()),
        reason=need(body, "reason", str),
        approval=need(body, "approval", str) if verdict == "ask" else None,
        ceiling=maybe(body, "ceiling", dict),
        answered=verdict == "allow" and bool(maybe(body, "answered", bool)),
        hold=maybe(body, "hold", str),
        deadline_s=maybe(body, "deadline_s", int),
        max_output_tokens=maybe(body, "max_output_tokens", int),
        raw=body,
    )


class RunView(NamedTuple):
    id: str
    agent: str
    status: str
    stop: Mapping[str, Any] | None
    tainted: bool
    ceilings: Mapping[str, Any]
    spend: Mapping[str, Any]
    approvals: tuple[str, ...]  # those that are pending
    stage: str | None
    instruction: str | None
    memory: Any  # on starting a run: what the opening lookup found
    raw: Mapping[str, Any]

    @classmethod
    def _read(cls, body: Body) -> Self:
        return cls(
            id=need(body, "id", str),
            agent=need(body, "agent", str),
            status=need(body, "status", str),
            stop=maybe(body, "stop", dict),
            tainted=need(body, "tainted", bool),
            ceilings=need(body, "ceilings", dict),
            spend=need(body, "spend", dict),
            approvals=tuple(maybe(body, "approvals", list) or ()),
            stage=maybe(body, "stage", str),
            instruction=maybe(body, "instruction", str),
            memory=body.get("memory"),
            raw=body,
        )


class Approval(NamedTuple):
    id: str
    status: str
    tool: str | None
    reason: str
    scopes: tuple[str, ...]  # those that an answer may take
    raw: Mapping[str, Any]

    @classmethod
    def read(cls, body: Body) -> Self:
        return cls(
            id=need(body, "id", str),
            status=need(body, "status", str),
            tool=maybe(body, "tool", str),
            reason=need(body, "reason", str),
            scopes=tuple(maybe(body, "scopes", list) or ()),
            raw=body,
        )


class ToolView(NamedTuple):
    paths: tuple[str, ...]  # the arguments that hold paths
    pin: str | None
    raw: Body


class AgentView(NamedTuple):
    name: str
    tools: Mapping[str, ToolView]  # those in its reach
    self_approval: bool
    monitor: bool
    raw: Mapping[str, Any]

    @classmethod
    def read(cls, body: Body) -> Self:
        tools = {
            need(tool, "name", str): ToolView(
                tuple(maybe(tool, "paths", list) or ()),
                maybe(tool, "pin", str),
                tool,
            )
            for tool in need(body, "tools", list)
        }
        return cls(
            name=need(body, "name", str),
            tools=tools,
            self_approval=need(body, "self_approval", bool),
            monitor=need(body, "monitor", bool),
            raw=body,
        )

    def path_arguments(self, tool: str) -> tuple[str, ...]:
        known = self.tool(tool)
        return known.paths if known else ()

    def tool(self, name: str) -> ToolView | None:
        """By its exact name, or else by the glob with the most fixed characters."""
        if name in self.tools:
            return self.tools[name]
        listed = any(fnmatchcase(name, each) for each in self.raw.get("only", ["*"]))
        if not listed or any(fnmatchcase(name, each) for each in self.raw.get("deny", ())):
            return None
        globs = sorted(glob for glob in self.tools if fnmatchcase(name, glob))
        best = max(globs, key=lambda glob: len(re.sub(r"[*?]|\[.*?\]", "", glob)), default="")
        return self.tools.get(best)
