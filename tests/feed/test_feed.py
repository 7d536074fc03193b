"""`GET /v1/feed`."""

import asyncio
import re

import psycopg
import pytest

from fuseone.service.callers import OPERATOR
from fuseone.service.evidence.log import cover_all, record_restore
from fuseone.service.feed import pages
from fuseone.service.process import sharing
from fuseone.store.log.checked_steps import read_if_sound
from fuseone.store.schema import migrate
from fuseone.trail.seal import seal_of
from tests.release.freezing import FIXTURES
from tests.support.driving import Run, ok
from tests.support.embedded import command, embedded
from tests.support.following import by_chain, copy_of, stored_steps

PACK = """
tools: {lookup: {effect: read, stall: false}}
agents: {support: {tools: [lookup]}, payroll: {tools: [lookup]}}
"""


@pytest.fixture
def site(install):
    with embedded(install(PACK)) as site:
        yield site


@pytest.fixture(scope="module")
def busy(install_for_module):
    """Three runs whose steps are spread over several checkpoints."""
    with embedded(install_for_module(PACK)) as site:
        site.bot = site.client("bot", "integrator")
        site.own = site.client("own", "integrator", agents=("support",), own_runs=True)
        runs = [Run.start(site.bot, id="a"), Run.start(site.bot, "payroll", id="b")]
        runs.append(Run.start(site.own, id="c"))
        for _ in range(3):
            for run in runs:
                run.call("lookup")
            site.do(cover_all)
        yield site


def page(http, status=200, **query):
    return ok(http.get("/v1/feed", params=query), status)


def read_all(http, after="", **query):
    steps, more = [], True
    while more:
        found = page(http, after=after, **query)
        assert len(found["steps"]) <= query.get("limit", 1000)
        steps, after, more = steps + found["steps"], found["next"], found["more"]
    return steps, after


@pytest.mark.parametrize("limit", [1, 3, 4, 5, 1000])
def test_every_step_comes_once_and_in_one_order_whatever_the_limit(busy, limit):
    steps, end = read_all(busy.admin, limit=limit)

    assert by_chain(steps) == stored_steps(busy.installation.url)
    assert steps == page(busy.admin)["steps"]
    assert page(busy.admin, after=end) == {"steps": [], "next": end, "more": False}
    assert re.fullmatch(r"[\w-]+", end)


@pytest.mark.parametrize(
    "bounds", [{"MAX_LEAVES": 2}, {"BATCH": 3}, {"BATCH": 2, "FULL_BYTES": 1}], ids=str
)
def test_a_page_that_is_cut_by_a_bound_on_its_work_loses_nothing(busy, monkeypatch, bounds):
    whole = page(busy.admin)["steps"]
    monkeypatch.setattr(busy.service, "feed_reads", sharing.SharedReads())
    for name, value in bounds.items():
        monkeypatch.setattr(pages, name, value)

    assert read_all(busy.admin)[0] == whole
    assert page(busy.admin)["more"] == (bounds != {"BATCH": 3})


def test_a_step_is_as_its_run_shows_it_and_reading_seals_nothing(busy):
    before = stored_steps(busy.installation.url)

    assert by_chain(page(busy.admin)["steps"])["a"] == Run(busy.bot, "a").steps()
    assert stored_steps(busy.installation.url) == before


def test_each_caller_gets_the_chains_that_it_may_see(busy):
    callers = {
        ("$installation", "a", "b", "c"): busy.client("eve", "auditor"),
        ("a", "b", "c"): busy.bot,
        ("b",): busy.client("pat", "admin", agents=("payroll",)),
        ("c",): busy.own,
    }
    callers[()] = busy.client("other", "integrator", agents=("support",), own_runs=True)
    callers["a", "c"] = busy.client("sam", "approver", agents=("support",))
    author = busy.client("ann", "author")
    stored = stored_steps(busy.installation.url)

    for chains, http in callers.items():
        assert by_chain(read_all(http, limit=7)[0]) == {run: stored[run] for run in chains}
    assert page(author, 403)["code"] == "role_required"


@pytest.mark.parametrize(
    "query", [{"after": "7"}, {"after": "1-1-1-\0"}, {"limit": 0}, {"limit": 10_001}, {"wait": -1}]
)
def test_a_mistyped_query_is_refused(busy, query):
    page(busy.admin, 422, **query)


def test_a_commit_that_finishes_late_is_not_passed_over(site):
    late, prompt = Run.start(site.admin, id="late"), Run.start(site.admin, id="prompt")
    _, after = read_all(site.admin)
    late.call("lookup")
    with psycopg.connect(site.installation.url) as slow:
        # Its rows keep their early ids, and show only when this transaction commits.
        for row in site.installation.sql("DELETE FROM unlogged RETURNING *"):
            slow.execute("INSERT INTO unlogged OVERRIDING SYSTEM VALUE VALUES (%s,%s,%s,%s)", row)
        prompt.call("lookup")
        first, after = read_all(site.admin, after)
    second, _ = read_all(site.admin, after)

    assert (first, second) == (prompt.steps()[1:], late.steps()[1:])


def while_waiting(site, http, after, action):
    """The answer to a long poll, during which the action is awaited."""
    request = http.build_request("GET", "/v1/feed", params={"after": after, "wait": 60})

    async def both():
        poll = asyncio.create_task(site.answer(request))
        while not site.service.watcher._waiting:
            assert not poll.done()
            await asyncio.sleep(0.01)
        await site.answer(action)
        await cover_all(site.service)
        return await asyncio.wait_for(poll, 20)

    return site.wait_for(both())


def test_a_long_poll_answers_with_the_next_step_or_at_its_time(site):
    now = page(site.admin, after="now", wait=0.05)
    start = site.admin.build_request("POST", "/v1/runs", json={"agent": "support"})

    woken = ok(while_waiting(site, site.admin, now["next"], start))

    assert now["steps"] == []
    assert [step["kind"] for step in woken["steps"]] == ["run_started"]


def test_a_token_that_is_revoked_while_it_waits_gets_nothing(site):
    eve = site.client("eve", "auditor")
    steps, after = read_all(eve)
    revoke = site.admin.build_request("POST", f"/v1/tokens/{steps[-1]['data']['token']}/revoke")

    assert while_waiting(site, eve, after, revoke).status_code == 401


def test_a_damaged_step_is_marked_in_its_place(site, monkeypatch):
    monkeypatch.setattr(sharing, "MOST_KEPT", 0)
    Run.start(site.admin, id="r").call("lookup")
    sql = site.installation.sql
    sql("ALTER TABLE steps DISABLE TRIGGER append_only")
    rows = sql("SELECT seq, body, seal FROM steps WHERE run_id = 'r' ORDER BY seq")
    put = "INSERT INTO steps VALUES ('r', %s, %s, %s) ON CONFLICT (run_id, seq) DO UPDATE"
    put += " SET body = excluded.body, seal = excluded.seal"

    def marked(limit):
        steps = by_chain(read_all(site.admin, limit=limit)[0])["r"]
        assert [step["seq"] for step in steps] == [seq for seq, *_ in rows]
        return {s["seq"]: s["data"]["damage"] for s in steps if s["kind"] == "step_damaged"}

    for seq, body, seal in rows:
        forged = body.replace(b'"actor":"', b'"actor":"x')
        for altered in [(b"not\njson", seal), (forged, seal), (forged, seal_of(forged))]:
            sql(put, seq, *altered)
            assert marked(1000) == marked(2) == {seq: "altered"}
        sql("DELETE FROM steps WHERE run_id = 'r' AND seq = %s", seq)
        assert marked(1000) == {seq: "deleted"}
        sql(put, seq, body, seal)
    assert sql("SELECT run_id FROM broken_runs") == [("r",)]


def test_sound_steps_are_read_the_quick_way(busy):
    spans = [("b", 3, 10), ("$installation", 1, 2), ("a", 1, 1), ("a", 2, 9)]

    quick = busy.wait_for(read_if_sound(busy.service.reports, spans))

    stored = stored_steps(busy.installation.url)
    assert [seal.hex() for _, seal in quick] == [
        step["seal"] for run, first, last in spans for step in stored[run][first - 1 : last]
    ]


def test_a_cursor_knows_a_database_that_has_lost_what_it_read(site, install):
    Run.start(site.admin, id="kept")
    _, before = read_all(site.admin)
    backup = copy_of(site.installation, install)
    Run.start(site.admin, id="lost")
    _, after = read_all(site.admin, before)

    with embedded(backup) as restored:
        Run.start(restored.admin, id="new")
        restored.do(cover_all)
        assert page(restored.admin, 409, after=after)["code"] == "cursor_unknown"
        assert "new" in by_chain(read_all(restored.admin, before)[0])


def test_after_a_restore_on_record_it_says_where_to_go_on(site, install):
    _, before = read_all(site.admin)
    backup = copy_of(site.installation, install)
    Run.start(site.admin, id="lost")
    _, after = read_all(site.admin, before)

    with embedded(backup) as restored:
        restored.do(record_restore, OPERATOR, "The disk failed.")
        problem = page(restored.admin, 409, after=after)

    assert (problem["code"], problem["next"]) == ("database_restored", before)


@pytest.mark.parametrize("release", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_steps_that_an_earlier_release_sealed_are_in_it(release, install):
    installation = install((release / "pack.yaml").read_text(), empty=True)
    keys = installation.settings.keys
    keys.mkdir(parents=True)
    (keys / "keys.json").write_text((release / "keys.json").read_text())
    assert command(installation, "db", "load", release / "database.dump").exit_code == 0
    migrate(installation.url)

    with embedded(installation) as site:
        chains = by_chain(read_all(site.admin, limit=50)[0])

    assert "order-1042" in chains
    assert chains == stored_steps(installation.url)
