"""Time that passes at once, for an embedded service."""

from fuseone.service.jobs import deadlines
from fuseone.store.append import unit_of_work


def let_time_pass(site, monkeypatch, seconds):
    """Moves the service's clock on until the test ends, and acts on all that has come due."""
    before = unit_of_work.time_ns
    monkeypatch.setattr(unit_of_work, "time_ns", lambda: before() + seconds * 10**9)
    monkeypatch.setattr(deadlines, "time", lambda: unit_of_work.time_ns() / 10**9)
    site.do(deadlines.expire_due, {})
