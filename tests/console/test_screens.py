"""What the screens say. Runs that `told` makes are only read; a test that changes one makes it."""

import csv
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from blake3 import blake3

from fuseone.trail import kinds
from fuseone.trail.parts import KINDS
from tests.support import stories
from tests.support.driving import Run, ok
from tests.support.pages import links, listed_runs, trail, words
from tests.support.servers import eventually
from tests.support.signing_in import stranger

TODAY = datetime.now(UTC).date()


def test_every_kind_of_step_is_put_into_words(told):
    titles = {}
    for line in ok(told.admin.get("/v1/runs", params={"limit": 1000}))["runs"]:
        shown = trail(told.page(f"/runs/{line['id']}"))
        steps = Run(told.admin, line["id"]).steps()[:200]
        assert "verified" in told.read(f"/runs/{line['id']}/seals")
        assert list(shown) == [step["seq"] for step in steps]
        for step in steps:
            title, said = re.search(
                r"<strong>(.*?)</strong>(.*?)</div>", shown[step["seq"]], re.S
            ).groups()
            assert re.fullmatch("[A-Z][A-Za-z ]+", title) and words(said)
            assert "not put into words" not in said
            titles[step["kind"]] = title

    assert set(titles) == {
        name for name, kind in KINDS.items() if kind.__module__.startswith(kinds.__name__)
    }
    assert titles.items() >= {
        ("model_proposed", "The model proposed"),
        ("gate_decided", "The Gate decided"),
        ("budget_reserved", "Budget reserved"),
        ("tool_called", "Tool called"),
        ("tool_answered", "Tool answered"),
        ("run_finished", "Run finished"),
    }


def test_every_link_of_a_run_leads_somewhere(told):
    pages = [told.page(f"/runs/{id}", "admin") for id in ("eventful", "recalls")]
    targets = {link.partition("#")[0] for page in pages for link in links(page)}

    for target in sorted(each for each in targets if not re.search(r"/steps/\d\d", each)):
        if target:
            response = told.people["admin"].get(target, follow_redirects=True)
            assert response.status_code == 200, target


@pytest.mark.parametrize(
    ("run", "sentences"),
    [
        ("order-1042", ["Finished. Nothing is needed from you.", "Cost 0.04 of 5.00 EUR"]),
        ("report-12", ["has no room for 0.015 more: 0.018 spent."]),
        (
            "search-310",
            ["Tool lookup_order Calls 3 Original size 12 bytes Cache hits 2 Result dig"],
        ),
        ("invoice-2291", ["fetch_page 6.0 KiB sent, 20.0 KiB omitted", "fetch_page external Outs"]),
        ("recalls", ["A platform-owned memory lookup. The model did not ask", "Labels payroll"]),
        ("notes", ["The figures include its children", "Children Run Agent"]),
        ("reads", ["Parent notes"]),
        ("eventful", ["Successor eventful-2", "watch-lookups would have answered ask"]),
        ("eventful-2", ["Predecessor eventful", "Mend the cause"]),
        ("triage-5", ["The policy has no rate for this model", "Cost says which rate is missing"]),
        ("courier-77", ["Did this call happen? book_courier, released at step 4, passed its"]),
        ("thrifty-1", ["0.018 EUR spent, 4.982 EUR remaining"]),
        (
            "invoices-q4",
            [
                "\N{MULTIPLICATION SIGN} 10.00 \N{MULTIPLICATION SIGN} 1.25 = 12.50",
                "planner 0.02 EUR writer 0.02 EUR",
                "gather done 1 turn, 0.02 EUR enrich failed empty 0 turns, 0.00 EUR, optional",
                "Attempt 1, with 1 of 1 continuation used",
                "charge differs The runtime charged 0.02 EUR",
            ],
        ),
    ],
)
def test_a_run_explains_itself(told, run, sentences):
    page = told.read(f"/runs/{run}")

    assert [sentence for sentence in sentences if sentence not in page] == []


def test_taint_is_traced_through_memory_and_a_child_to_the_first_read(told):
    assert (
        "Step 6 took outside content from a note in memory. "
        "Step 5 of run notes took outside content from a child. "
        "Step 8 of run reads read outside content through fetch_page."
    ) in told.read("/runs/recalls")


def test_a_correction_shows_beside_what_it_corrects(told):
    steps = trail(told.page("/runs/eventful"))

    assert [seq for seq, step in steps.items() if "Corrected by grace" in words(step)] == [5]


def test_no_screen_shows_content_until_it_is_opened(told):
    paths = ["/runs", "/runs/invoice-2291", "/approvals", "/content/invoice-2291.10.arguments"]
    pages = " ".join(told.page(path) for path in [*paths, "/runs/invoice-2291/steps/10"])

    assert not re.search("kim@example|billing|Details attached", pages)


def test_a_steps_bytes_are_the_sealed_ones(told):
    body = told.people["auditor"].get("/runs/order-1042/steps/3/bytes").content
    page = told.read("/runs/order-1042/steps/3")

    assert body.decode() in page
    assert blake3(b"fuseone.step.v1\n" + body).hexdigest() + " matches the bytes" in page


def test_the_seals_are_verified_under_a_checkpoint(told):
    eventually(lambda: "covers all of them" in told.read("/runs/order-1042/seals"))

    assert re.search(
        r"verified 15 steps intact. Checkpoint \d+", told.read("/runs/order-1042/seals")
    )


def test_altered_and_deleted_steps_are_shown_as_broken(told):
    run = stories.stalled(told.shop)
    rows = told.installation.sql(
        "SELECT * FROM steps WHERE run_id = %s AND seq IN (3, 4, 6)", run.id
    )
    lifted = "SET session_replication_role = replica; "
    mine = f"run_id = '{run.id}' AND seq"
    told.installation.sql(
        f"{lifted} UPDATE steps SET body = 'junk' WHERE {mine} = 3;"
        f"UPDATE steps SET body = overlay(body PLACING 'x' FROM 12) WHERE {mine} = 4;"
        f"DELETE FROM steps WHERE {mine} = 6"
    )
    try:
        steps = trail(told.page(f"/runs/{run.id}"))
        assert [seq for seq, step in steps.items() if "broken" in step] == [3, 4, 6]
        assert "broken" in told.read(f"/runs/{run.id}/seals")
        assert "does not match the bytes" in told.read(f"/runs/{run.id}/steps/4")
    finally:
        told.installation.sql(f"{lifted} DELETE FROM steps WHERE {mine} IN (3, 4)")
        for row in rows:
            told.installation.sql("INSERT INTO steps VALUES (%s, %s, %s, %s)", *row)


def test_a_long_trail_is_paged_and_links_cross_its_pages(told):
    run = Run.start(told.shop)
    run.call("fetch_page")
    for order in range(50):
        run.call("lookup_order", {"order": order}, order)
    blocked = run.ask("delete_account")["step"]

    first, second = (trail(told.page(f"/runs/{run.id}?step={seq}")) for seq in (200, 201))

    assert list(first) + list(second) == list(range(1, blocked + 1))
    assert f"/runs/{run.id}?step=4#step-4" in links(second[blocked])
    assert trail(told.page(f"/runs/{run.id}?step=99999")).keys() == second.keys()


def test_a_live_page_is_sent_again_only_when_its_run_has_moved(told):
    run, auditor = Run.start(told.shop), told.people["auditor"]
    assert auditor.get(f"/runs/{run.id}?seen=1").status_code == 204

    run.ask("lookup_order")

    assert auditor.get(f"/runs/{run.id}?seen=1").status_code == 200


def test_a_rule_of_a_later_policy_links_to_that_policy(told):
    run = Run.start(told.shop)
    old = run.get()["policy"]
    rule = "rules:\n  frozen: {tools: [write_file], then: ask, immediate: true}\n"
    told.installation.write_pack(stories.PACK.replace("rules:\n", rule))
    new = eventually(lambda: (now := ok(told.admin.get("/v1/health"))["policy"]) != old and now)
    run.ask("lookup_order")
    run.ask("write_file", {"path": "/srv/work/a"})

    found = links(told.page(f"/runs/{run.id}"))

    assert f"/policies/{old}#rule-autonomy" in found
    assert found.count(f"/policies/{new}#rule-frozen") == 2  # on its step, and on its approval


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("agent=researcher", ["recalls", "reads", "notes"]),
        ("agent=researcher&status=finished", ["reads"]),
        ("stop=provider_failed", ["order-1045", "order-1044", "order-1043"]),
        ("rule=large-refund", ["eventful"]),
        ("tool=book_courier", ["courier-77"]),
        ("warning=unpriced_model", ["triage-5"]),
        ("search=invoice&tainted=true", ["invoice-2291"]),
        ("search=invoice&tainted=false", ["invoices-q4"]),
        ("search=+Kim@Example.com+", ["eventful-2", "eventful"]),
        (f"agent=thrifty&from={TODAY}&to={TODAY + timedelta(1)}", ["thrifty-1"]),
        (f"to={TODAY - timedelta(1)}", []),
        ("search=%00%27", []),
    ],
)
def test_runs_are_filtered(told, query, expected):
    assert listed_runs(told.page(f"/runs?{query}")) == expected


def test_paging_keeps_the_filter_and_skips_no_run_as_others_start(told):
    ids = [Run.start(told.shop, id=f"paged-{n:02}").id for n in range(52)]
    first = told.page("/runs?search=paged-")
    Run.start(told.shop, id="paged-late")

    second = told.page(next(link for link in links(first) if "before=" in link))

    assert listed_runs(first) + listed_runs(second) == ids[::-1]


def test_the_queue_is_oldest_first(told):
    found = re.findall(r'href="(/approvals/[^?]+)', told.page("/approvals"))

    assert found[:3] == [
        "/approvals/invoice-2291.11",
        "/approvals/recalls.9",
        "/approvals/thrifty-1.8",
    ]


def test_cost_is_summed_and_compared(told):
    page = told.read("/cost?agent=auditing")

    assert "Spent 0.03 EUR" in page
    assert "anthropic/claude-haiku-4-5 0.015 0.02 +0.005" in page
    assert re.search(
        r"outside accounting.* anthropic/claude-sonnet-4-5 \$3.00 / \$15.00 \$0.02", page
    )
    assert "missing" not in page
    assert listed_runs(told.page("/cost"))[:3] == ["eventful", "order-1042", "invoices-q4"]


def test_shared_budgets_show_what_is_left(told):
    spent = re.search(r"Spent ([\d.]+)", told.read("/cost?agent=support"))[1]

    assert f"{spent} 0.00 200.00 {200 - Decimal(spent)}" in told.read("/cost")


def test_the_csv_adds_up_to_the_runs(told):
    response = told.people["auditor"].get("/cost.csv")
    runs = ok(told.admin.get("/v1/runs", params={"limit": 1000}))["runs"]

    rows = list(csv.DictReader(response.text.splitlines()))

    assert (
        sum(Decimal(row["cost"]) for row in rows) == sum(Decimal(run["cost"]) for run in runs) > 0
    )
    assert [row["name"] for row in rows if row["unpriced_turns"] != "0"] == ["openai/gpt-4o"]


def test_runtime_tells_one_runs_failure_from_everybodys(told):
    page = told.read("/runtime")

    assert "anthropic failed 3 times, across 3 runs" in page
    assert "overloaded 2 2 runs, such as order-1043" in page
    assert "rejected_key 1 One run, order-1045" in page
    assert "A provider 3" in page and "Overdue 1" in page
    assert "book_courier call courier-77" in page
    eventually(lambda: re.search(r"Decision latency (≤|over)", told.read("/runtime")))


def test_runtime_shows_why_the_policy_did_not_load(told):
    good = (told.installation.policies / "pack.yaml").read_text()
    told.installation.write_pack(good + "\n<b>wrong</b>: 1\n")
    try:
        eventually(lambda: "did not load" in told.read("/runtime"))
        assert "&lt;b&gt;wrong" in told.page("/runtime")
    finally:
        told.installation.write_pack(good)


def test_a_token_for_one_agent_sees_nothing_of_the_others(told):
    http = told.server.client(told.installation.token("lean", "auditor", agents=("thrifty",)))
    pages = " ".join(http.get(path).text for path in ("/runs", "/approvals", "/cost", "/cost.csv"))
    hidden = ["/runs/eventful", "/runs/eventful?seen=30", "/runs/eventful/steps/1/bytes"]
    hidden += ["/runs/eventful/seals", "/approvals/recalls.9", "/content/recalls.1.input"]

    assert "thrifty-1" in pages and not re.search("support|researcher|gpt-4o|5,000", pages)
    assert not re.search("order-104|courier-77|anthropic", http.get("/runtime").text)
    assert "0.036" not in http.get("/cost?agent=support").text
    assert {http.get(path).status_code for path in hidden} == {404}


def test_the_reference_has_every_route(told):
    document = ok(told.admin.get("/openapi.json"))
    page = told.read("/reference", "author")

    routes = [f"{m.upper()} {path}" for path, methods in document["paths"].items() for m in methods]
    assert [route for route in routes if route not in page] == []


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nowhere", 404),
        ("/runs/nobody", 404),
        ("/runs/$installation", 404),
        ("/runs/a%00b", 404),
        ("/runs/a%00b?seen=1", 404),
        ("/runs/eventful/steps/0", 404),
        ("/runs/eventful/steps/99999999999", 404),
        ("/runs/eventful?step=%C2%B2&seen=-1", 200),
        ("/approvals/eventful.1", 404),
        ("/approvals?after=junk", 404),
        ("/approvals?agent=a%20b", 422),
        ("/content/junk", 404),
        ("/content/eventful.99999999999.input", 404),
        ("/content/eventful.1.nothing", 404),
        ("/runs?status=asleep", 422),
        ("/runs?from=yesterday", 422),
        ("/runs?before=%3Cb%3E", 422),
        ("/cost?from=2026-02-01&to=2026-01-01", 422),
        ("/cost?from=2020-01-01", 422),
        ("/cost?to=0001-01-01", 422),
        ("/cost.csv?to=never", 422),
        ("/cost?by=colour", 200),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_so(told, path, status):
    response = told.people["admin"].get(path)

    assert (response.status_code, response.headers["content-type"][:9]) == (status, "text/html")
    assert "<b>" not in response.text


def test_nothing_but_static_files_is_open(told):
    browser = stranger(told.server)
    program = stranger(told.server)
    program.headers["accept"] = "*/*"

    for path in ("/runs", "/runs/eventful", "/approvals", "/cost.csv", "/runtime", "/reference"):
        assert program.get(path).status_code == 401
        assert browser.get(path).headers["location"].startswith("/sign-in?next=%2F")
    assert program.get("/static/htmx.min.js").status_code == 200


def test_pages_are_never_cached_or_framed_and_run_only_our_scripts(told):
    for path in ("/runs", "/nowhere"):
        headers = told.people["auditor"].get(path).headers
        policy = headers["content-security-policy"]

        assert headers["cache-control"] == "no-store"
        assert "script-src 'self';" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
