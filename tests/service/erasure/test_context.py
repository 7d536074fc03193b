"""A run's context is copied to its children and successors."""

from tests.support.driving import Run, ok
from tests.support.erasing import erase, hold, input_of, opening, release


def family(http):
    parent = Run.start(http, context={"customer": "ann"})
    child = Run.start(http, parent=parent.id, input="hello")
    return parent, child, Run(http, ok(child.post("successor"), 201)["id"])


def readable(*runs):
    return [opening(run.http, f"{run.id}.1.context").status_code == 200 for run in runs]


def test_erasing_one_runs_context_takes_the_whole_familys(http):
    runs, other = family(http), family(http)

    ok(erase(http, content=f"{runs[1].id}.1.context"))

    assert readable(*runs, *other) == [False] * 3 + [True] * 3


def test_erasing_a_run_takes_its_context_from_those_that_came_of_it(http):
    parent, child, successor = family(http)

    ok(erase(http, run=parent.id))

    assert (readable(child, successor), input_of(child)) == ([False, False], "hello")


def test_a_hold_on_a_run_covers_those_copies(http):
    parent, child, _ = family(http)
    placed = hold(http, run=parent.id)

    assert erase(http, run=child.id).status_code == 409
    ok(erase(http, content=f"{child.id}.1.input"))
    release(http, placed)
