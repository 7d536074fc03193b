"""For commands that make sense only on an installation that is already there."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import click
import msgspec

from fuseone.cli.local import explained, operate
from fuseone.gate.patterns import in_words
from fuseone.service.core import Service
from fuseone.service.settings import Settings
from fuseone.store.keys import Keys

T = TypeVar("T")


def operate_existing(operation: Callable[[Service], Awaitable[T]]) -> T:
    """A mistyped folder must not become a new installation, in which there is nothing to find."""
    with explained():
        Keys(Settings.from_environment().keys)
    return operate(operation)


def request_from(kind: type[T], **fields: object) -> T:
    """Validates a command's options as the API validates the same request."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise click.UsageError(in_words(error).replace("at `$.", "for `")) from None
    except UnicodeEncodeError:
        raise click.UsageError("An option's value is not UTF-8.") from None
