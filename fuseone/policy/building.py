"""CEL's functions whose result may be far larger than their arguments. Each measures it first."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from fuseone.policy.functions import will_build

CHUNK_ITEMS = 250

_T = cel.Type
_ITEM_CHARACTERS = 128  # what an item of a list counts as


def concatenate(first: Any, second: Any) -> Any:
    will_build((len(first) + len(second)) * (1 if type(first) is str else _ITEM_CHARACTERS))
    return first + second


def _replace(text: str, old: str, new: str, most: int = -1) -> str:
    times = text.count(old) if most < 0 else min(text.count(old), most)
    will_build(len(text) + times * (len(new) - len(old)))
    return text.replace(old, new, most)


def _join(texts: list[str], separator: str = "") -> str:
    will_build(sum(map(len, texts)) + len(texts) * len(separator))
    return separator.join(texts)


def _chunks(items: Any) -> list[list[Any]]:
    listed = list(items)
    return [listed[at : at + CHUNK_ITEMS] for at in range(0, len(listed), CHUNK_ITEMS)]


def _flatten(chunks: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(chunks))


def declarations() -> Iterator[cel.FunctionDecl]:
    """The methods that `Costs.bounded` rewrites an expression to call."""
    texts = [_T.STRING] * 3
    methods: list[tuple[str, Callable[..., Any], Any, list[list[Any]]]] = [
        ("__replace", _replace, _T.STRING, [texts, [*texts, _T.INT]]),
        ("__join", _join, _T.STRING, [[_T.LIST], [_T.LIST, _T.STRING]]),
        ("__chunks", _chunks, _T.DYN, [[_T.LIST], [_T.MAP]]),
        ("__flatten", _flatten, _T.DYN, [[_T.LIST]]),
    ]
    for name, compute, gives, forms in methods:
        overloads = [
            cel.Overload(f"{name}{number}", gives, takes, is_member=True, impl=compute)
            for number, takes in enumerate(forms)
        ]
        yield cel.FunctionDecl(name, overloads)
