"""What a verification found."""

from dataclasses import dataclass, field
from enum import IntEnum

MOST_FAULTS_KEPT = 100_000


class Check(IntEnum):
    """The numbered checks of docs/auditing/export-format.md."""

    FORM = 1
    SIGNATURE = 2
    TREE = 3
    SINCE = 4
    SEAL = 5
    CHAIN = 6
    HEADS = 7
    COVERAGE = 8
    SCOPE = 9
    CONTENT = 10
    POLICY = 11
    COPIES = 12  # on the database only


class CannotCheckError(Exception):
    """The evidence is neither proved nor disproved. The message says what is lacking."""


@dataclass(frozen=True, slots=True)
class Fault:
    check: Check
    problem: str
    run: str | None = None
    step: int | None = None

    def __str__(self) -> str:
        where = "" if self.run is None else f"run {self.run}, step {self.step}: "
        return f"{where}{self.problem} (check {self.check})"


class BrokenError(Exception):
    """A fault after which nothing more can be checked."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(str(fault))
        self.fault = fault


@dataclass(frozen=True, slots=True)
class Restore:
    """A `database_restored` step: the log went back to `size` leaves."""

    step: int
    seal: str
    at: str
    size: int


@dataclass(slots=True)
class Report:
    """`proved` and `unproved` are sentences for people, and hold only where there is no fault."""

    runs: int = 0
    steps: int = 0
    items: int = 0
    erased_items: int = 0
    checkpoint: str | None = None
    faults: list[Fault] = field(default_factory=list)
    fault_count: int = 0
    restores: list[Restore] = field(default_factory=list)
    proved: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)

    @property
    def intact(self) -> bool:
        return not self.fault_count

    def add(self, fault: Fault | None) -> None:
        if fault is not None:
            self.fault_count += 1
            if len(self.faults) < MOST_FAULTS_KEPT:
                self.faults.append(fault)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
