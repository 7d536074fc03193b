"""Passing on what a person wrote for the model when they answered an approval or resumed a run."""

from fuseone.gate.views import DecisionView
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content
from fuseone.trail.values import Json


async def add_tells(work: UnitOfWork, view: DecisionView, refs: tuple[str, ...]) -> None:
    """The words are read each time and never copied, so erased ones are simply left out."""
    kept = [await read_content(work, ref) for ref in refs]
    if words := [str(Json(raw).value) for raw in kept if raw is not None]:
        view.tell = " ".join(f'A person who oversees this run says: "{each}"' for each in words)
        view.reason = f"{view.reason} {view.tell}"
