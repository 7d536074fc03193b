"""How a state and its steps are mirrored in the tables. `verify` recomputes the same rows."""

from functools import lru_cache

import msgspec

from fuseone.gate.state import AnyFact, RunState
from fuseone.trail import kinds
from fuseone.trail.acts import INSTALLATION, ReasonKept
from fuseone.trail.seal import Step, to_time

encode = msgspec.msgpack.Encoder().encode
decode_state = msgspec.msgpack.Decoder(RunState).decode
decode_fact = msgspec.msgpack.Decoder(AnyFact).decode

NOTABLE = frozenset(
    {
        kinds.ApprovalRequested,
        kinds.ContentErased,
        kinds.ContentOpened,
        kinds.Correction,
        kinds.OutcomeUnknown,
        kinds.ProviderFailed,
        kinds.RunParked,
    }
)


def standing(state: RunState) -> tuple[str, str | None, str | None, bool, int, int, str]:
    """The columns of `runs` that screens filter and sort by, from `status` to `tags`."""
    return (
        "installation" if state.id == INSTALLATION else state.status,
        state.stop.code if state.stop else None,
        state.waits_for,
        state.tainted_by is not None,
        state.cost_micros,
        state.active_ms,
        _tags(state.tools, state.rules, state.all_warnings),
    )


@lru_cache(maxsize=1024)
def _tags(tools: tuple[str, ...], rules: tuple[str, ...], warnings: tuple[str, ...]) -> str:
    named = {"tool": tools, "rule": rules, "warning": warnings}
    return " ".join(f"{kind}:{name}" for kind, names in named.items() for name in names)


class Notable(msgspec.Struct, frozen=True):
    run_id: str
    seq: int
    kind: str
    at: str
    name: str | None
    code: str | None


def notable(step: Step) -> Notable | None:
    """Every step of the installation's chain is notable, and those of the rarer kinds in runs."""
    data = step.data
    if type(data) not in NOTABLE and step.run != INSTALLATION:
        return None
    if isinstance(data, kinds.ProviderFailed) and data.cancelled:  # it says nothing of an outage
        return None
    name = data.ref if isinstance(data, ReasonKept) else getattr(data, "provider", None)
    return Notable(
        step.run, step.seq, data.kind, to_time(step.at_ms), name, getattr(data, "code", None)
    )
