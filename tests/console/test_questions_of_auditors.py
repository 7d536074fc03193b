"""An auditor's questions have answers, and no action on a subject passes for more than it did."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from fuseone.gate import requests
from fuseone.gate.commands import starting
from fuseone.service.callers import OPERATOR
from fuseone.service.core import world_of
from fuseone.service.erasure.retention import sweep
from tests.support import stories
from tests.support.driving import Run, answer, ok
from tests.support.embedded import embedded
from tests.support.pages import form_of, links, listed_runs, send, words
from tests.support.signing_in import embedded_session

TODAY = datetime.now(UTC).date()


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(stories.PACK + "retention_days: 30\n")) as site:
        site.shop = site.client("shop", "integrator")
        yield site


@pytest.fixture(scope="module")
def ada(site):
    return embedded_session(site, "ada", "admin")


def begun_long_ago(site, id):
    async def start(work):
        work.now_ms -= 10 * 86_400_000
        run = work.create(id)
        starting.start(run, requests.StartRun(agent="support"), await world_of(work, OPERATOR, run))

    site.wait_for(site.service.ledger.change(id, OPERATOR.id, start))
    return Run(site.shop, id)


def test_runs_are_found_by_a_rule_with_its_verdict_and_by_when_that_happened(site, ada):
    old, asked, watched = (
        begun_long_ago(site, "q-old"),
        *(Run.start(site.shop, id=f"q-{n}") for n in "ab"),
    )
    begun_long_ago(site, "q-quiet")
    for run, tool in ((old, "delete_account"), (asked, "send_email")):
        run.call("fetch_page")
        run.ask(tool, {"to": "x@example.com"})
    asked.ask("refund", {"amount": 500})
    watched.call("lookup_order", {"all": True})

    def found(query):
        return sorted(listed_runs(ada.get(f"/runs?prefix=q-&{query}").text))

    assert found("rule=taint") == ["q-a", "q-old"]
    assert found("rule=taint&verdict=block") == ["q-old"]
    assert found("rule=taint&verdict=ask") == found("tool=refund&verdict=block") == ["q-a"]
    assert found("rule=watch-lookups&verdict=ask") == []
    assert found(f"from={TODAY}") == ["q-a", "q-b"]
    assert found(f"happened_from={TODAY}") == ["q-a", "q-b", "q-old"]
    assert found(f"happened_to={TODAY - timedelta(5)}") == ["q-old", "q-quiet"]
    assert found(f"rule=taint&happened_to={TODAY - timedelta(5)}") == []


def test_each_of_runtimes_tiles_counts_the_runs_of_its_list(site, ada):
    (
        begun_long_ago(site, "idle"),
        Run.start(site.shop).ask("lookup_order"),
        stories.waiting(site.shop),
    )
    Run.start(site.shop).ask_turn(), Run.start(site.shop)

    tiles = re.findall(r'<a href="(/runs\?standing=\w+)">(\d+)</a>', ada.get("/runtime").text)

    assert len(tiles) >= 5
    assert [len(listed_runs(ada.get(url).text)) for url, _ in tiles] == [int(n) for _, n in tiles]


def test_a_subjects_runs_are_kept_apart_from_those_whose_id_starts_alike(site, ada):
    Run.start(site.shop, id="ticket-9", subjects=["cust-1"]), Run.start(site.shop, id="cust-17-x")

    about, _, alike = ada.get("/runs?search=cust-1").text.partition('id="alike"')

    assert (listed_runs(about), listed_runs(alike)) == (["ticket-9"], ["cust-17-x"])


def test_a_finished_run_says_that_something_in_it_was_blocked_or_refused(site, ada):
    run, clean = stories.waiting(site.shop), stories.finished(site.shop)
    answer(site.admin, {"approval": f"{run.id}.11"}, "refuse")
    run.ask("refund", {"amount": 500})
    ok(run.post("finish"))

    assert "blocked or refused , at step 12, step 13" in words(ada.get(f"/runs/{run.id}").text)
    assert "2 blocked or refused" in ada.get(f"/runs?search={run.id}").text
    assert "blocked or refused" not in ada.get(f"/runs/{clean.id}").text


def test_the_reasons_of_openings_are_read_together_under_one_step(site, ada):
    run = stories.finished(site.shop)
    for reason in ("Case <7>", "Case 8"):
        ada.post(f"/content/{run.id}.1.input", data={"reason": reason})
    closed = ada.get(f"/audit/openings?run={run.id}")

    opened = send(ada, form_of(closed, "Show the reasons"))

    assert "Case" not in closed.text and "Case &lt;7&gt;" in opened.text and "Case 8" in opened.text
    assert len(run.steps("content_opened")) == 2
    assert "ada Read 2 reasons" in words(ada.get("/audit/chain?kind=list_opened").text)


def test_a_hold_lists_its_runs_and_its_subject_and_a_held_run_says_so(site, ada):
    held, free = Run.start(site.shop, subjects=["lee"]), Run.start(site.shop)
    ada.post("/audit/holds", data={"subject": "lee", "reason": "Dispute 3"})
    page = ada.get("/audit/holds")

    assert f"/runs/{held.id}" in links(page.text) and "Dispute 3" not in page.text
    assert re.search("lee .* Dispute 3", words(send(ada, form_of(page, "Show subjects")).text))
    assert "A legal hold keeps" in ada.get(f"/runs/{held.id}").text
    assert "A legal hold keeps" not in ada.get(f"/runs/{free.id}").text


def test_with_the_clock_moved_on_a_run_says_that_retention_erased_it_unless_it_is_held(site, ada):
    gone, held = (stories.finished(site.shop) for _ in range(2))
    ada.post("/audit/holds", data={"run": held.id, "reason": "Dispute 4"})

    site.do(sweep, datetime.now(UTC) + timedelta(days=31))

    assert "at the end of its retention" in ada.get(f"/runs/{gone.id}").text
    assert "at the end of its retention" in ada.get(f"/content/{gone.id}.1.input").text
    assert "A-17" in ada.post(f"/content/{held.id}.1.input", data={"reason": "Case 9"}).text


def test_a_misspelt_subject_is_warned_of_before_a_hold_an_export_or_an_erasure(site, ada):
    typed = {"subject": "nobdy", "reason": "Ticket 4"}
    preview = send(ada, form_of(ada.get("/audit/erasures"), "Preview"), subject="nobdy")
    forms = [form_of(ada.get("/audit/holds"), "Place hold"), form_of(preview, "Erase for good")]
    forms.append(form_of(ada.get("/audit/exports"), "Export the subject"))
    before = site.service.ledger.installation.seq

    warned = [send(ada, form, **typed) for form in forms]

    assert all(each.status_code == 409 and "spelling" in each.text for each in warned)
    assert site.service.ledger.installation.seq == before
    assert "It covers 0 runs" in send(ada, form_of(warned[0], "Place the hold anyway")).text


def test_runs_ticked_in_a_search_are_exported_and_erased_and_shared_ones_are_marked(site, ada):
    tagged = Run.start(site.shop, input="hi", subjects=["kim@example.com", "sam"])
    ticked, left = (Run.start(site.shop, input="cc kim@example.com") for _ in "ab")
    typed, tick = {"subject": "kim@example.com", "reason": "Ticket 5"}, {f"tick:{ticked.id}": "on"}

    page = send(ada, form_of(ada.get("/audit/exports"), "See and add runs"), **typed)
    page = send(ada, form_of(page, "Search"))
    exported = send(ada, form_of(page, "Export the subject"), **tick).json()
    assert {run["id"] for run in exported["runs"]} == {tagged.id, ticked.id}

    page = send(ada, form_of(ada.get("/audit/erasures"), "Preview"), **typed)
    assert "1 run is also about someone else" in page.text
    page = send(ada, form_of(page, "Search"))
    send(ada, form_of(page, "Erase for good"), reason="Ticket 5", **tick)
    assert [bool(run.steps("content_erased")) for run in (tagged, ticked, left)] == [
        True,
        True,
        False,
    ]
