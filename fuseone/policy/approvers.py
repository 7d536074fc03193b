"""`approvers` and `quorum`: who must answer when a rule or a limit asks."""

import re

from fuseone.policy.diagnostics import quoted
from fuseone.policy.nodes import Node

# A group's name is sealed, so it is an identifier. With no `@`, it cannot be a person's address.
GROUP = r"[A-Za-z0-9_/](?:[A-Za-z0-9 _.:/-]{0,126}[A-Za-z0-9_./-])?"
GROUP_IN_WORDS = "letters, digits, spaces and `_.:/-`, up to 128 of them"
MAX_QUORUM = 20

is_group = re.compile(GROUP).fullmatch


def read_group(node: Node) -> str | None:
    name = node.text()
    if name is None or is_group(name):
        return name
    hint = "write a list as [one, another]" if "," in name else f"use {GROUP_IN_WORDS}"
    node.error(f"{quoted(name)} is not the name of a group", hint)
    return None


def check_approvers(node: Node, then: str) -> None:
    """`node` is a rule or a limit. These are errors, since each would leave a call less guarded
    than its author thinks."""
    approvers = node.get("approvers")
    if approvers and not approvers.items():
        approvers.key.error("an empty list names no group", "remove it to let any approver answer")
    for given in filter(None, (approvers, node.get("quorum"))):
        if then != "ask":
            given.key.error(f"nobody is asked where `then` is {then}", "write `then: ask`")
