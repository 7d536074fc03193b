"""The lines of a bundle, and check 1: that they are well formed and in order."""

from collections.abc import Callable, Iterator
from typing import Annotated, BinaryIO, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from fuseone.verifier.entries import RUN_ID, TIME
from fuseone.verifier.report import BrokenError, CannotCheckError, Check, Fault

FORMAT = 1
FORMAT_WITH_AGENTS = 2  # a verifier that knows only format 1 then says to upgrade
LONGEST_LINE = 128 * 2**20
MOST_ENTRIES_A_LINE = 4096

Scope = Literal["everything", "period", "run", "receipt"]
Number = Annotated[int, Meta(ge=0, lt=2**53)]
Time = Annotated[str, Meta(pattern=rf"^{TIME}\Z")]
RunId = Annotated[str, Meta(pattern=rf"^{RUN_ID}\Z")]
Hashes = Annotated[list[str], Meta(max_length=64)]  # each in base64


class Line(Struct, tag_field="type", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """One line of JSON."""


class Header(Line, tag="bundle"):
    format: int
    scope: Scope
    checkpoint: str
    export: Number | None = None  # the step of the installation's chain that records this export
    run: RunId | None = None
    start: Time | None = None
    end: Time | None = None
    content: bool = False
    agents: tuple[str, ...] = ()  # it holds only their runs, and no policy


class Range(Line, tag="range"):
    """The leaves that follow begin at `first`. `before` is the frontier of the log up to there."""

    first: Number
    before: Hashes


class Leaves(Line, tag="leaves"):
    entries: Annotated[list[str], Meta(max_length=MOST_ENTRIES_A_LINE)]


class Consistency(Line, tag="consistency"):
    size: Number
    proof: Hashes


class Inclusion(Line, tag="inclusion"):
    position: Number
    entry: str
    proof: Hashes


class Run(Line, tag="run"):
    id: RunId
    first: Annotated[int, Meta(ge=1, lt=2**53)] = 1
    content_key: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")] | None = None


class Step(Line, tag="step"):
    seal: str
    body: msgspec.Raw


class Item(Line, tag="content"):
    ref: str
    text: str


class Policy(Line, tag="policy"):
    digest: str
    files: dict[str, str]


class End(Line, tag="end"):
    steps: Number


AnyLine = Header | Range | Leaves | Consistency | Inclusion | Run | Step | Item | Policy | End
L = TypeVar("L", bound=Line)

UNREADABLE = (ValueError, RecursionError)  # what decoding hostile JSON can raise
_decode = msgspec.json.Decoder(AnyLine).decode
_LINES_A_REPORT = 4096


class _Format(Struct):
    type: Literal["bundle"]
    format: int
    agents: object = None


class Lines:
    """Reads a bundle one line ahead. `progress` is told how many bytes have been read."""

    def __init__(self, file: BinaryIO, progress: Callable[[int], None]) -> None:
        self._read = file.readline
        self._progress = progress
        self._bytes = 0
        self._number = 0
        self._problem = ""
        self._ahead: Line | None = None

    def begin(self) -> Header:
        raw = self._read(LONGEST_LINE).removeprefix("\ufeff".encode())
        try:
            found = msgspec.json.decode(raw, type=_Format)
        except UNREADABLE:
            raise CannotCheckError(
                'this is not a bundle: one is UTF-8 text that begins {"type":"bundle"'
            ) from None
        if found.format != (FORMAT_WITH_AGENTS if found.agents else FORMAT):
            raise CannotCheckError(
                f"this bundle is in format {found.format}: upgrade fuseone to check it"
            )
        self._look_at(raw)
        return self.need(Header)

    def take(self, kind: type[L]) -> L | None:
        """The next line, if it is of this kind."""
        line = self._ahead
        if type(line) is not kind:
            return None
        self._look_at(self._read(LONGEST_LINE))
        return line

    def each(self, kind: type[L]) -> Iterator[L]:
        """As `take` until it gives None. The line after each is read before it is handed over."""
        read, look_at = self._read, self._look_at
        while type(line := self._ahead) is kind:
            look_at(read(LONGEST_LINE))
            yield line

    def need(self, kind: type[L]) -> L:
        line = self.take(kind)
        if line is None:
            raise BrokenError(self.malformed())
        return line

    def finish(self) -> None:
        if self._ahead is not None or self._problem != _ENDED:
            raise BrokenError(Fault(Check.FORM, f"line {self._number} comes after the end"))
        self._progress(self._bytes)

    @property
    def stuck(self) -> bool:
        """The next line is missing or cannot be read."""
        return self._ahead is None

    def malformed(self, run: str | None = None, step: int | None = None) -> Fault:
        problem = self._problem if self.stuck else "is out of place"
        return Fault(Check.FORM, f"line {self._number} {problem}", run, step)

    def _look_at(self, raw: bytes) -> None:
        self._number += 1
        self._bytes += len(raw)
        if not self._number % _LINES_A_REPORT:
            self._progress(self._bytes)
        try:
            self._ahead = _decode(raw)
        except UNREADABLE as error:
            self._ahead = None
            self._problem = _why(raw, error)
            if raw.isspace():
                self._skip_blank_lines()

    def _skip_blank_lines(self) -> None:
        while (raw := self._read(LONGEST_LINE)).isspace():
            self._number += 1
            self._bytes += len(raw)
        self._look_at(raw)


_ENDED = "is missing: the file is cut short"


def _why(raw: bytes, error: Exception) -> str:
    if len(raw) >= LONGEST_LINE:
        return f"is longer than {LONGEST_LINE} bytes"
    return f"cannot be read: {str(error)[:200]}" if raw else _ENDED
