"""Passing on what a person wrote for the model when they answered an approval or resumed a run."""

from fuseone.gate.views import DecisionView
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content
from fuseone.trail.values import Json


async def add_tells(work: UnitOfWork, view: DecisionView, refs: tuple[str, ...]) -> None:
    if words := await read_tells(work, refs):
        view.tell, view.reason = words, f"{view.reason} {words}"


async def read_tells(work: UnitOfWork, refs: tuple[str, ...]) -> str:
    """The words are read each time and never copied, so erased ones are simply left out."""
    kept = [await read_content(work, ref) for ref in refs]
    words = [str(Json(raw).value) for raw in kept if raw is not None]
    return " ".join(f'A person who oversees this run says: "{each}"' for each in words)
