"""Whether the hook is working: each thing that it needs, looked at in turn."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fuseone.client.answers import Body
from fuseone.client.connection import Connection
from fuseone.client.errors import FuseOneError
from fuseone.client.hook import settings
from fuseone.client.hook.credentials import find_gate
from fuseone.client.hook.journal import unsent_results
from fuseone.client.hook.options import Options, from_words
from fuseone.client.joining import describe_agent

_AGAIN = "Run `fuseone hook install`."


class Finding(NamedTuple):
    ok: bool
    text: str


def examine(files: Sequence[Path], managed: Path) -> Iterator[Finding]:
    documents = {path: settings.read_settings(path) for path in files}
    holding = [path for path, document in documents.items() if any(settings.own_entries(document))]
    if not holding:
        yield Finding(False, f"The hook is in none of {', '.join(map(str, files))}. {_AGAIN}")
        return
    yield Finding(True, f"The hook is in {' and '.join(map(str, holding))}.")
    yield from _switches(documents, holding, managed)
    entries = [entry for path in holding for entry in settings.own_entries(documents[path])]
    yield from _coverage(entries)
    started = settings.command_words(entries[0][2])
    assert started
    program, options = started[0], from_words(started[1])
    if not shutil.which(program):
        yield Finding(False, f"{program} cannot be started. {_AGAIN}")
    if options is None:
        yield Finding(False, f"Its options are not as `install` writes them. {_AGAIN}")
    else:
        yield from _gate(options)
    if waiting := unsent_results():
        yield Finding(True, f"Results that wait for their session's next event: {waiting}.")


def _switches(documents: dict[Path, Body], holding: list[Path], managed: Path) -> Iterator[Finding]:
    for path, document in documents.items():
        binds = path == managed or managed not in holding
        if document.get("disableAllHooks") and binds:
            yield Finding(False, f"{path} switches all hooks off, with disableAllHooks.")
    if documents.get(managed, {}).get("allowManagedHooksOnly") and managed not in holding:
        yield Finding(False, f"{managed} allows only managed hooks. Install with --managed.")


def _coverage(entries: list[tuple[str, Body, Body]]) -> Iterator[Finding]:
    whole = {event for event, group, _ in entries if group.get("matcher", "") in ("", "*")}
    if missing := [event for event in settings.EVENTS if event not in whole]:
        yield Finding(False, f"It is not set for all of {', '.join(missing)}. {_AGAIN}")
    guards = (hook for event, _, hook in entries if event in settings.GUARDING_EVENTS)
    if any(hook.get("onFailure") != "block" for hook in guards):
        yield Finding(False, f"If it failed to start, the tool would run. {_AGAIN}")
    if len({hook["command"] for _, _, hook in entries}) > 1:
        yield Finding(False, "It is set with different options, so it would run twice. Remove one.")


def _gate(options: Options) -> Iterator[Finding]:
    try:
        connection = Connection(*find_gate(options.url), options.timeout / 2)
        agent = describe_agent(connection, options.agent, None)
    except FuseOneError as error:
        yield Finding(False, f"The Gate cannot be asked: {error}.")
        return
    yield Finding(True, f"The Gate at {connection.url} takes the token, for {agent.name}.")
    if agent.monitor:
        outage = "goes on" if options.trial else "is blocked, since --trial is not set"
        yield Finding(True, f"The agent is in monitor mode. If the Gate is down, work {outage}.")
    else:
        who = "you, at Claude Code's prompt" if agent.self_approval else "an approver"
        yield Finding(True, f"The policy is enforced. What it asks is answered by {who}.")
