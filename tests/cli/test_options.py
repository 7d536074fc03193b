"""Options that several commands share."""

import socket

import click
import pytest

from fuseone.cli.options import bind


def test_a_port_that_is_taken_is_named_with_the_cause():
    with bind("127.0.0.1", 0) as first, pytest.raises(click.ClickException) as refusal:
        bind("127.0.0.1", port := first.getsockname()[1])

    assert refusal.value.message == f"Cannot listen on 127.0.0.1:{port}: Address already in use."


def test_a_host_that_does_not_resolve_is_explained_in_words(monkeypatch):
    def unresolved(self, address):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket.socket, "bind", unresolved)

    with pytest.raises(click.ClickException) as refusal:
        bind("misspelt", 8400)

    assert refusal.value.message == "Cannot listen on misspelt:8400: Name or service not known."
