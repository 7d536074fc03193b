"""The `fuseone hook` command.

Claude Code runs the tool after any failure but exit code 2, so every way out of an event that is
not an answer is that one.
"""

from __future__ import annotations

import json
import os
import signal
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

    from fuseone.client.hook.options import Options

_BLOCK = 2
_NOTICE = 1
_GOES_ON_WHEN_BLOCKED = ("Stop", "SubagentStop")  # there, exit code 2 keeps Claude working
_QUESTIONS = ("PreToolUse", "PreSkillShellCommand")


def command(args: Sequence[str] | None = None, prog_name: str = "fuseone hook") -> NoReturn:
    words = list(sys.argv[1:] if args is None else args)
    event: dict[str, Any] = {}
    try:
        options = _read_options(words, prog_name)
        _give_up_after(options.timeout, event)
        event |= _read_event()
        _answer(options, event)
    except SystemExit:
        raise
    except BaseException as error:
        _fail(event, str(error) or type(error).__name__)
    os._exit(0)  # all is flushed, and tearing the interpreter down takes time


def _read_options(words: Sequence[str], prog_name: str) -> Options:
    """Exits after help, an error or a subcommand. argparse is slow to import, so it reads only
    what is not in the form that the settings have."""
    # Imported here, so that a broken installation blocks too.
    from fuseone.client.hook.options import from_words

    if options := from_words(words):
        return options
    from fuseone.client.hook.commands import run_command

    return run_command(words, prog_name)


def _give_up_after(timeout_s: float, event: dict[str, Any]) -> None:
    def give_up(number: int, _frame: object) -> NoReturn:
        late = number == signal.SIGALRM
        _fail(event, f"no answer within {timeout_s:g} s" if late else "the hook was told to stop")

    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, give_up)
    signal.setitimer(signal.ITIMER_REAL, timeout_s)


def _read_event() -> dict[str, Any]:
    try:
        event = json.loads(sys.stdin.buffer.read())
    except ValueError as error:
        raise ValueError(f"standard input is not a JSON event ({error})") from None
    if not isinstance(event, dict):
        raise ValueError("standard input is not a JSON object")
    return event


def _answer(options: Options, event: dict[str, Any]) -> None:
    from fuseone.client.hook import quick

    options.run = options.run or os.environ.get("FUSEONE_RUN")
    options.context = options.context or os.environ.get("FUSEONE_CONTEXT")
    call = os.urandom(12).hex()  # the id of its question, if the event is one
    if quick.releases(options, event, call):
        return
    from fuseone.client.errors import GateUnavailableError
    from fuseone.client.hook.session import Session

    session = Session(options, event, call)
    try:
        output = session.answer()
    except GateUnavailableError as error:
        if not session.goes_on_without_gate():
            raise
        output = {"systemMessage": f"FuseOne is on trial, so the session goes on: {error}"}
    if output:
        print(json.dumps(output), flush=True)


def _fail(event: dict[str, Any], cause: str) -> NoReturn:
    name = event.get("hook_event_name", "PreToolUse")
    what = "did not run this call" if name in _QUESTIONS else "could not record this"
    if str(name).startswith("PostToolUse"):
        what += " call, which has run and must not be repeated"
    os.write(2, f"FuseOne {what}: {cause}\n".encode(errors="replace"))
    os._exit(_NOTICE if name in _GOES_ON_WHEN_BLOCKED else _BLOCK)
