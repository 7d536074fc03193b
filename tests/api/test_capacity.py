"""Past its bounds a worker refuses at once, seals nothing of what it refused, and recovers."""

import asyncio
import json

import psycopg
import pytest

from fuseone.api import handlers, intake
from tests.support.driving import Run
from tests.support.embedded import embedded


@pytest.fixture
def site(install):
    with embedded(install()) as site:
        yield site


def asking(site, http, run, padding=0):
    body = json.dumps({"tool": "job_status", "arguments": {"text": "x" * padding}})
    request = http.build_request("POST", f"/v1/runs/{run.id}/calls", content=body)
    return asyncio.ensure_future(site.answer(request))


def test_requests_past_those_in_flight_are_refused_while_the_others_still_wait(site, monkeypatch):
    monkeypatch.setattr(handlers, "MAX_IN_FLIGHT", 5)
    run = Run.start(site.admin)

    async def crowd():
        with psycopg.connect(site.installation.url) as blocker:
            blocker.execute("SELECT FROM runs WHERE id = %s FOR UPDATE", [run.id])
            sent = [asking(site, site.admin, run) for _ in range(8)]
            refused = await asyncio.gather(*sent[5:])
            assert not any(each.done() for each in sent[:5])
        return await asyncio.gather(*sent[:5]), refused

    answered, refused = site.wait_for(crowd())

    assert [each.json()["verdict"] for each in answered] == ["allow"] * 5
    assert {(each.status_code, each.headers["retry-after"]) for each in refused} == {(503, "1")}
    assert len(run.steps("gate_decided")) == 5
    assert run.ask("job_status")["verdict"] == "allow"


def test_one_principal_cannot_take_all_the_room_for_large_bodies(site, monkeypatch):
    monkeypatch.setattr(intake, "MAX_LARGE_BYTES", 500_000)
    other, run = site.client("other", "integrator"), Run.start(site.admin)

    async def crowd():
        senders = [site.admin] * 3 + [other]
        sent = [asking(site, http, run, padding=100_000) for http in senders]
        return [each.status_code for each in await asyncio.gather(*sent)]

    assert site.wait_for(crowd()) == site.wait_for(crowd()) == [200, 200, 503, 200]
