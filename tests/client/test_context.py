import pytest

from fuseone.client import FuseOneError

KIM = {"user": "kim", "rights": ["pay"]}


def test_a_run_is_started_with_a_context(gate, site):
    with gate.run("worker", context=KIM) as run:
        [started] = site.data(run.id, "run_started")

    assert site.open(started["context"]) == KIM


def test_joining_never_lends_another_callers_context(gate):
    run = gate.join("worker", "kims-run", context=KIM)

    assert gate.join("worker", "kims-run", context=KIM).id == run.id
    with pytest.raises(FuseOneError, match="another context"):
        gate.join("worker", "kims-run", context={"user": "lee"})
