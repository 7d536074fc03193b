"""The functions that FuseOne adds to CEL: `record`, `money`, `host` and `detects`."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from decimal import ROUND_UP, Decimal
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

from cel_expr_python import cel  # type: ignore[import-untyped]

from fuseone.policy.hosts import host_of
from fuseone.policy.projection import Projection, weight
from fuseone.trail.effort import TooHeavyError, spend
from fuseone.trail.parts import Unreadable

NAMES = ("record", "money", "host", "detects")

MAX_WEIGHT = 100_000  # of all that one evaluation takes from `record`, as `weight` counts it
MAX_BUILT = 64 * 2**20  # characters that `+`, `replace` and `join` give in one evaluation
MAX_MONEY = 9 * 10**12  # its millionths fit CEL's int

_T = cel.Type
_AMOUNT = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})")


class UnreadableError(Exception):
    """The context or a record cannot be given to a condition, which therefore has no answer."""

    def __init__(self, cause: Unreadable) -> None:
        self.cause = cause


class RunContent(Protocol):
    """The content of a run that conditions can read. Both methods may raise UnreadableError."""

    cause: Unreadable | None  # why the last evaluation failed, where it was for unreadable content

    def context(self) -> Any: ...

    def record(self, kind: str, key: str) -> Any: ...


class Evaluation:
    """What the functions share while one condition is evaluated.

    CEL turns a function's exception into an error value, which `||` and `&&` can absorb. So the
    exception is kept here, and raised again once CEL has returned.
    """

    __slots__ = ("built", "content", "on_record", "projections", "raised", "scanned", "weight")

    def __init__(self, content: RunContent | None, projections: Mapping[str, Projection]) -> None:
        self.content = content
        self.projections = projections  # by kind of record
        self.raised: Exception | None = None
        self.weight = 0
        self.scanned = 0  # bytes given to `detects`
        self.built = 0
        self.on_record: Callable[[Any], None] | None = None

    def run(self, evaluate: Callable[[], Any]) -> Any:
        token = _current.set(self)
        try:
            return evaluate()
        finally:
            _current.reset(token)
            if self.raised:
                raise self._take_raised()

    def _take_raised(self) -> Exception:
        """Its traceback leads back here, and that cycle would keep the arguments in memory."""
        raised, self.raised = self.raised, None
        assert raised
        return raised

    def record(self, kind: str, key: object) -> Any:
        found = self.content.record(kind, key_text(key)) if self.content else None
        if found is None:
            return None
        part = self.projections[kind](found)
        size = weight(part)
        if size is None:
            raise UnreadableError("record_unreadable")
        self.weight += size
        if self.weight > MAX_WEIGHT:
            raise UnreadableError("record_oversized")
        if self.on_record:
            self.on_record(part)
        return part

    def build(self, characters: int) -> None:
        self.built += characters
        if self.built > MAX_BUILT:
            raise UnreadableError("too_costly")
        spend(characters / 50)

    def detects(self, value: Any, what: str) -> bool:
        detectors = load_detectors()
        text = detectors.text_within(value)
        self.scanned += len(text.encode()) * (detectors.LINK_WEIGHT if what == "link" else 1)
        if self.scanned > detectors.MAX_BYTES:
            raise UnreadableError("text_oversized")
        return bool(detectors.DETECTORS[what](text))


_current: ContextVar[Evaluation] = ContextVar("evaluation")


def _in_evaluation(method: Callable[..., Any]) -> Callable[..., Any]:
    def called(*arguments: Any) -> Any:
        evaluation = _current.get()
        if evaluation.raised and isinstance(evaluation.raised, UnreadableError | TooHeavyError):
            raise evaluation.raised
        try:
            return method(evaluation, *arguments)
        except Exception as error:
            evaluation.raised = evaluation.raised or error
            raise

    return called


def will_build(characters: int) -> None:
    """An expression that is run with no `Evaluation` has no way to build much."""
    if _current.get(None):
        _in_evaluation(Evaluation.build)(characters)


@cache
def load_detectors() -> ModuleType:
    """Called when a pack that uses them loads, since their libraries take half a second."""
    detectors = import_module("fuseone.policy.detectors")
    for detector in detectors.DETECTORS.values():
        detector("DE89370400440532013000")  # loads its tables and patterns
    return detectors


def key_text(key: object) -> str:
    """Keys compare as text, since one tool's 7 is another's "7"."""
    if type(key) is float and key.is_integer():
        key = int(key)
    return str(key).lower() if type(key) is bool else str(key)


def money(amount: float | str) -> int:
    """Millionths. What is finer than that is rounded away from zero."""
    if isinstance(amount, str) and not _AMOUNT.fullmatch(amount):
        raise ValueError("not a decimal amount")
    # Fifteen digits are what a double holds exactly, so 0.1 + 0.2 is 0.3 here.
    exact = Decimal(f"{amount:.15g}" if isinstance(amount, float) else amount)
    if not exact.is_finite() or abs(exact) > MAX_MONEY:
        raise ValueError("not an amount of money")
    return int(exact.quantize(Decimal("0.000001"), ROUND_UP).scaleb(6))


def host(url: str) -> str:
    found = host_of(url)
    if found is None:
        raise ValueError("not a URL that every parser reads alike")
    return found.name


def declarations() -> Iterator[cel.FunctionDecl]:
    """CEL never matches a parameter declared as `dyn`, so each type has an overload."""
    numbers = (_T.INT, _T.DOUBLE)
    keys = (_T.STRING, _T.BOOL, *numbers)
    values = (*keys, _T.NULL, _T.LIST, _T.MAP)
    functions: list[tuple[str, Callable[..., Any], Any, list[list[Any]]]] = [
        ("record", _in_evaluation(Evaluation.record), _T.DYN, [[_T.STRING, of] for of in keys]),
        ("money", money, _T.INT, [[of] for of in (_T.STRING, *numbers)]),
        ("host", host, _T.STRING, [[_T.STRING]]),
        ("detects", _in_evaluation(Evaluation.detects), _T.BOOL, [[v, _T.STRING] for v in values]),
    ]
    for name, compute, gives, forms in functions:
        overloads = [
            cel.Overload(f"{name}{number}", gives, takes, impl=compute)
            for number, takes in enumerate(forms)
        ]
        yield cel.FunctionDecl(name, overloads)
