"""What people type: `hook install`, `hook status`, `hook uninstall`, and the help."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from fuseone.client.connection import Connection
from fuseone.client.errors import FuseOneError
from fuseone.client.hook import settings, status
from fuseone.client.hook.credentials import find_gate, store_token, tokens_file
from fuseone.client.hook.options import MAX_TIMEOUT_S, SCOPES, Options, seconds
from fuseone.client.joining import describe_agent, read_context
from fuseone.client.local import gate_url


def run_command(words: Sequence[str], prog_name: str) -> Options:
    """Returns only if the words ask for an event to be answered."""
    if words and words[0] in _SUBCOMMANDS:
        act, takes_options = _SUBCOMMANDS[words[0]]
        parser = argparse.ArgumentParser(f"{prog_name} {words[0]}", description=act.__doc__)
        if takes_options:
            _add_options(parser, agent="claude-code")
        _add_places(parser)
        try:
            sys.exit(act(parser.parse_args(words[1:])))
        except (FuseOneError, OSError) as error:
            sys.exit(f"Error: {error}")
    given = event_parser(prog_name).parse_args(words)
    if given.print_settings:
        print(json.dumps(settings.settings(Options(vars(given))), indent=2))
        sys.exit(0)
    return Options(vars(given))


def event_parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        name,
        description="Answer one Claude Code hook event from standard input.",
        epilog=f"To set it up, see `{name} install --help`; then `status` and `uninstall`.",
        allow_abbrev=False,
    )
    _add_options(parser, agent=None)
    parser.add_argument("--print-settings", action="store_true", help="print settings, and stop")
    return parser


def _add_options(parser: argparse.ArgumentParser, agent: str | None) -> None:
    add = parser.add_argument
    add("--agent", required=not agent, default=agent, help="the agent that sessions are")
    add("--url", help="where the Gate is (default: FUSEONE_URL)")
    add("--run", metavar="ID", help="the run to use (default: FUSEONE_RUN, or the session's id)")
    add(
        "--context",
        type=_context,
        metavar="JSON",
        help="an object that conditions see as `context` (default: FUSEONE_CONTEXT)",
    )
    add(
        "--scope",
        choices=SCOPES,
        default="tool",
        help="what a yes at the prompt approves, where the Gate offers both (default: tool)",
    )
    add(
        "--timeout",
        type=seconds,
        default=10,
        metavar="SECONDS",
        help=f"block the call after this long, at most {MAX_TIMEOUT_S} (default: 10)",
    )
    add(
        "--trial",
        action="store_true",
        help="go on if the Gate is down, for an agent in monitor mode",
    )
    add("--no-usage", action="store_true", help="do not record token usage from transcripts")


def _context(text: str) -> str:
    try:
        read_context(text)
    except FuseOneError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _add_places(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--managed", action="store_true", help="the settings that bind every user of this machine")
    add(
        "--settings",
        type=Path,
        metavar="FILE",
        help="this settings file, in place of the usual one",
    )


def _file(given: argparse.Namespace) -> Path:
    usual = settings.managed_file() if given.managed else settings.user_file()
    return Path(given.settings or usual)


def _install(given: argparse.Namespace) -> int:
    """Add the hook to Claude Code's settings, and store the token from FUSEONE_TOKEN."""
    path, options = _file(given), Options(vars(given))
    url = options.url = gate_url(options.url)
    document = settings.read_settings(path)
    if given.managed:
        settings.write_settings(path, settings.with_hook(document, options))
        print(
            f"Wrote {path}. Each user now stores a token with `fuseone hook install --url {url}`."
        )
        return 0
    # Nothing is written unless it would work, because a hook that fails blocks every call.
    agent = describe_agent(Connection(*find_gate(url), options.timeout), options.agent, None)
    if token := os.environ.get("FUSEONE_TOKEN"):
        store_token(url, token.strip())
        print(f"Stored the token in {tokens_file()}. Claude Code does not need FUSEONE_TOKEN.")
    managed = settings.managed_file()
    if not given.settings and any(settings.own_entries(settings.read_settings(managed))):
        print(f"The hook is already in {managed}.")
    else:
        options.trial |= agent.monitor
        settings.write_settings(path, settings.with_hook(document, options))
        print(f"Wrote {path}. It applies from Claude Code's next start.")
    return _status(given)


def _uninstall(given: argparse.Namespace) -> int:
    """Take the hook out of Claude Code's settings. Other hooks and settings stay."""
    path = _file(given)
    document = settings.read_settings(path)
    if any(settings.own_entries(document)):
        settings.write_settings(path, settings.without_hook(document))
        print(f"Took the hook out of {path}.")
    else:
        print(f"The hook is not in {path}.")
    return 0


def _status(given: argparse.Namespace) -> int:
    """Say whether the hook is working for sessions in this folder. Exits with 1 if it is not."""
    managed = _file(given) if given.managed else settings.managed_file()
    project = [
        Path(".claude", name).absolute() for name in ("settings.json", "settings.local.json")
    ]
    files = dict.fromkeys([managed, _file(given), settings.user_file(), *project])
    findings = list(status.examine(list(files), managed))
    for finding in findings:
        print(f"{'ok     ' if finding.ok else 'PROBLEM'} {finding.text}")
    working = all(finding.ok for finding in findings)
    print("The hook is working." if working else "The hook is not working.")
    return int(not working)


_SUBCOMMANDS = {
    "install": (_install, True),
    "uninstall": (_uninstall, False),
    "status": (_status, False),
}
