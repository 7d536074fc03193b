"""CEL's arithmetic for JSON's one kind of number. `expressions` rewrites operators to call it."""

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import product
from math import fmod, isfinite
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from fuseone.policy import expressions
from fuseone.policy.building import concatenate

_T = cel.Type

# Set while a decision of release 1.0.0 is made again. There a quotient was always a double, and
# `%` took integers only.
AS_FIRST_RELEASED: ContextVar[bool] = ContextVar("as_first_released", default=False)


def _finite(compute: Callable[..., Any]) -> Callable[..., Any]:
    """NaN compares as false with everything, which would let a call pass a limit."""

    def checked(*operands: Any) -> Any:
        number = compute(*operands)
        if not isfinite(number):
            raise ValueError("not a finite number")
        return number

    return checked


def _add(first: Any, second: Any) -> Any:
    return concatenate(first, second) if type(first) in (str, list) else first + second


def _divide(dividend: float, divisor: float) -> float:
    """A whole quotient is an int, so that functions such as `substring` take it."""
    quotient = dividend / divisor
    whole = quotient.is_integer() and abs(quotient) < 2**53 and not AS_FIRST_RELEASED.get()
    return int(quotient) if whole else quotient


def _modulo(dividend: float, divisor: float) -> float:
    """As in CEL, and unlike Python, the remainder has the sign of the dividend."""
    if type(dividend) is int and type(divisor) is int:
        return abs(dividend) % abs(divisor) * (-1 if dividend < 0 else 1)
    if AS_FIRST_RELEASED.get():
        raise ValueError("not an integer")
    return fmod(dividend, divisor)


def declarations() -> Iterator[cel.FunctionDecl]:
    numbers = [(_T.DYN, *pair) for pair in product((_T.INT, _T.DOUBLE), repeat=2)]
    times = [(_T.TIMESTAMP, _T.TIMESTAMP, _T.DURATION), (_T.DURATION,) * 3]
    joins = [(_T.STRING,) * 3, (_T.LIST,) * 3, (_T.TIMESTAMP, _T.DURATION, _T.TIMESTAMP)]
    between = (_T.DURATION, _T.TIMESTAMP, _T.TIMESTAMP)
    names = expressions.OPERATORS
    functions: list[tuple[str, Callable[..., Any], list[Any], list[Any]]] = [
        (names["+"], _add, numbers, times + joins),
        (names["-"], operator.sub, numbers, [*times, between]),
        (names["*"], operator.mul, numbers, []),
        (names["/"], _divide, numbers, []),
        (names["%"], _modulo, numbers, [(_T.UINT,) * 3]),
        (expressions.DOUBLE, float, [(_T.DYN, of) for of in (_T.INT, _T.DOUBLE, _T.STRING)], []),
    ]
    for name, compute, numeric, others in functions:
        forms = [(form, _finite(compute)) for form in numeric] + [(f, compute) for f in others]
        overloads = [
            cel.Overload(f"{name}{number}", gives, list(takes), impl=impl)
            for number, ((gives, *takes), impl) in enumerate(forms)
        ]
        yield cel.FunctionDecl(name, overloads)
