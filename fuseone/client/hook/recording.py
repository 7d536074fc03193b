"""Putting the journal's calls on record."""

from fuseone.client.answers import Body, read_decision
from fuseone.client.connection import Connection, route
from fuseone.client.errors import FuseOneError, RequestError
from fuseone.client.hook.journal import Entry, Journal
from fuseone.client.hook.outcomes import DECLINED, UNREPORTED, transcribed
from fuseone.client.reports import beginning, send_report

_NOT_FOUND, _CONFLICT = 404, 409
_LASTING = (400, _NOT_FOUND, _CONFLICT, 410, 413, 422)  # sending it again would not help
_KEPT_CHARACTERS = 2**20


class UnreleasedError(FuseOneError):
    """A tool ran, and the Gate had not released it."""


def settle(connection: Connection, journal: Journal) -> None:
    """Records each call whose outcome is known. Raises while one of them cannot be recorded."""
    with journal.alone():
        for entry in journal.entries():
            if report := entry.report or transcribed(entry):
                try:
                    _record(connection, entry, report)
                except (RequestError, UnreleasedError) as error:
                    if isinstance(error, UnreleasedError) or error.status in _LASTING:
                        journal.close(entry)
                    raise
                journal.close(entry)


def _record(connection: Connection, entry: Entry, report: Body) -> None:
    code = report.get("error", {}).get("code")
    if entry.prompt is None:
        _report(connection, entry.run, entry.call, report)
    elif not entry.call:
        if code != DECLINED:
            record_unreleased(connection, entry.run, entry.prompt["question"], report)
    elif code == DECLINED:
        connection.post(route("approvals", entry.prompt["approval"], "withdraw"), {})
    elif code == UNREPORTED:
        # Nothing shows that the user said yes, so no approval is sealed in their name.
        connection.post(route("approvals", entry.prompt["approval"], "withdraw"), {})
        record_unreleased(connection, entry.run, entry.prompt["question"], report)
    else:
        _record_approved(connection, entry, entry.prompt, report)


def _report(connection: Connection, run: str, call: str, report: Body) -> None:
    try:
        send_report(connection, route("runs", run, "calls", call, "result"), report)
    except RequestError as error:
        # The entry of a question whose answer was lost: it may never have been released.
        never_open = error.status in (_NOT_FOUND, _CONFLICT)
        if not (never_open and report.get("error", {}).get("no_effect")):
            raise


def _record_approved(connection: Connection, entry: Entry, prompt: Body, report: Body) -> None:
    """That the tool ran is the only sign that the user said yes, so the approval comes now."""
    approval = prompt["approval"]
    # A second round is needed where an equal call in the same batch used the approval up.
    for call in (f"{entry.call}.1", f"{entry.call}.2"):
        _approve(connection, approval, prompt["scope"])
        answer = connection.post(
            route("runs", entry.run, "calls"), {**prompt["question"], "id": call}
        )
        decision = read_decision(answer, call)
        if decision.releases or (decision.verdict == "skip" and answer.get("replayed")):
            _report(connection, entry.run, call, report)
            return
        if decision.approval is None:
            break
        approval = decision.approval
    record_unreleased(connection, entry.run, prompt["question"], report)
    raise UnreleasedError(f"the call ran, but while its prompt was open: {decision.reason}")


def _approve(connection: Connection, approval: str, scope: str) -> None:
    try:
        connection.post(route("approvals", approval), {"decision": "approve", "scope": scope})
    except RequestError as error:
        if error.status != _CONFLICT:
            raise


def record_unreleased(connection: Connection, run: str, question: Body, report: Body) -> None:
    """Only a released call can have a result, so this one is kept as outside content."""
    call = {"tool": question["tool"], "arguments": question["arguments"], **report}
    content = {"unreleased_call": beginning(call, _KEPT_CHARACTERS)}
    body = {"content": content, "external": True}
    connection.post(route("runs", run, "messages"), body, repeatable=False)
