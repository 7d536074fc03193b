"""The developer's token: from the environment, or from the file that `hook install` wrote.

In the file it stays out of the environment that Claude Code's shell inherits.
"""

import json
import os

from fuseone.client.hook.journal import read_json
from fuseone.client.local import gate_url


def tokens_file() -> str:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return f"{folder}/fuseone/tokens.json"


def find_gate(url: str | None) -> tuple[str, str]:
    """Its URL and the token for it. A stored token goes only to the Gate that it was stored for."""
    url = gate_url(url)
    token = os.environ.get("FUSEONE_TOKEN") or (read_json(tokens_file()) or {}).get(url, "")
    return url, token.strip()


def store_token(url: str, token: str) -> None:
    path = tokens_file()
    tokens = {**(read_json(path) or {}), url: token}
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(tokens, file)
