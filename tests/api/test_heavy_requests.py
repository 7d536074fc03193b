"""A heavy request is answered by a helper process, and as the worker itself would answer it."""

import gzip
import json
from time import monotonic

import psycopg
import pytest

from fuseone.api import handlers
from fuseone.console import values
from fuseone.policy.model import MEMORY_FIND, MEMORY_SAVE
from fuseone.store.append.ledger import PATIENCE_S
from tests.bench.heavy_callers import PACK, nested_filter, rows
from tests.support.driving import Run, ok
from tests.support.embedded import embedded
from tests.support.signing_in import embedded_session

OWN = """
rules:
  own-contact:
    tools: [store]
    when: has(args.contact) && record('contact', args.contact).email != context.email
    then: block
"""
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(f"{PACK}---{OWN}")) as site:
        yield site


@pytest.fixture
def moved(monkeypatch):
    """The paths of the routes whose requests went to a helper."""
    paths, in_helper = [], handlers.in_helper

    async def spy(service, who, route, *more):
        paths.append(route.path.rpartition("/")[2])
        return await in_helper(service, who, route, *more)

    monkeypatch.setattr(handlers, "in_helper", spy)
    return paths


def upload(**changes):
    return {"owner": "kim", "path": "/srv/uploads/a", "rows": rows(200_000)} | changes


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("upload", upload(), "allowed"),
        ("upload", upload(owner="root"), "rule_matched"),
        ("upload", upload(path="/etc/passwd"), "path_outside"),
        ("upload", upload(rows=[*rows(200_000), {}]), "invalid_arguments"),
        ("post", {"text": "It ships today. " * 4000 + TOKEN}, "rule_matched"),
        ("post", {"text": "It ships today. " * 140_000}, "rule_error"),
        ("render", {"text": "a" * 1000, "old": "a", "new": "b" * 1000}, "rule_matched"),
        ("sift", {"ids": list(range(900)), "seen": [-1] * 900}, "allowed"),
        ("shell", {"command": "cat /srv/a/b | " * 90 + "cat /etc/passwd"}, "command_path"),
        ("search", {"filter": {"and": [{"equals": "a"}] * 2000}}, "allowed"),
        ("store", {"values": [1.0] * 9000}, "allowed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_heavy_arguments_get_their_verdict_off_the_event_loop(site, moved, tool, arguments, code):
    run = Run.start(site.admin, "heavy")

    assert run.ask(tool, arguments)["code"] == code
    assert moved == ["calls"]


def test_ordinary_work_stays_in_the_worker(site, moved):
    run = Run.start(
        site.admin, "recalling", input="Where is order 7? " * 100, context={"email": "x"}
    )
    run.call("contacts", result=rows(5000))
    run.call("upload", upload(rows=rows(5000)), result="A line of a file, and more.\n" * 1500)

    assert run.ask("store", {"contact": 3})["code"] == "rule_matched"
    assert run.ask("shell", {"command": "cat /srv/a | cat"})["code"] != "rule_error"
    assert run.ask("search", nested_filter())["code"] == "invalid_arguments"
    assert moved == []


def test_the_worker_goes_on_from_what_a_helper_sealed_and_counts_its_decisions(site, moved):
    run, before = Run.start(site.admin, "heavy"), site.service.meter.verdicts.get("allow", 0)
    arguments = {"text": "x" * 100_000}

    asked = run.ask("store", arguments, id="a")
    assert run.id not in site.service.ledger.cache
    run.report(asked, result="stored")

    assert site.service.meter.verdicts["allow"] == before + 1
    assert run.ask("store", arguments)["result"] == "stored"
    assert run.post("calls", tool="store", arguments={"y": arguments}, id="a").status_code == 409


def test_large_stored_content_is_read_in_a_helper(site, moved):
    context = {"email": "kim7@example.com", "history": "x" * 500_000}
    start = {"agent": "heavy", "id": "stored", "context": context}
    statuses = [site.admin.post("/v1/runs", json=start).status_code for _ in range(2)]
    run = Run(site.admin, "stored")
    run.call("contacts", result=rows(100_000))
    run.call("post", result="x" * 500_000)
    moved.clear()

    assert statuses == [201, 200]
    assert [run.ask("store", {"contact": n})["verdict"] for n in (7, 8)] == ["allow", "block"]
    assert run.ask("post")["result"] == "x" * 500_000
    opened = site.admin.post("/v1/content/stored.1.context/open", json={"reason": "A check."})
    assert ok(opened)["value"] == context
    assert moved == ["calls", "calls", "calls", "open"]
    assert len(run.steps("content_opened")) == 1


def test_a_start_with_many_notes_finds_the_oldest_in_a_helper(site, moved):
    saving = Run.start(site.admin, "recalling", subjects=["kim"])
    for number in range(50):
        saving.ask(MEMORY_SAVE.name, {"note": f"topic{number}"})

    start = {"agent": "recalling", "subjects": ["kim"], "input": "topic0"}
    found = ok(site.admin.post("/v1/runs", json=start), 201)["memory"]["notes"]

    assert [each["note"] for each in found] == [{"note": "topic0"}]
    assert moved == ["runs"]


@pytest.mark.parametrize("ids", [[{"id": "a"}, {"id": "b"}], [{}, {}]])
def test_a_batch_that_turns_out_heavy_halfway_releases_each_call_once(site, moved, ids):
    run, heavy = Run.start(site.admin, "heavy"), {"ids": [1] * 900, "seen": [0] * 900}
    calls = [{"tool": "upload", "arguments": upload(rows=[])}, {"tool": "sift", "arguments": heavy}]

    answers = ok(run.post("batch", calls=list(map(dict.__or__, calls, ids))))["answers"]

    assert [each["decision"]["verdict"] for each in answers] == ["allow", "allow"]
    assert len(run.steps("gate_decided")) == 2
    assert moved == ["batch"]


def test_a_batch_that_saves_a_note_and_turns_out_heavy_is_not_answered_as_a_retry(site, moved):
    run = Run.start(site.admin, "recalling", subjects=["lee"])
    calls = [
        {"id": "save", "tool": MEMORY_SAVE.name, "arguments": {"note": "likes tea"}},
        {"id": "find", "tool": MEMORY_FIND.name, "arguments": {"query": "tea"}},
        {"id": "sift", "tool": "sift", "arguments": {"ids": [1] * 900, "seen": [0] * 900}},
    ]

    decisions = [each["decision"] for each in ok(run.post("batch", calls=calls))["answers"]]

    assert [(each["verdict"], each.get("replayed")) for each in decisions] == [("allow", None)] * 3
    assert moved == ["batch"]


def test_a_large_body_for_another_route_is_only_read_in_a_helper(site, moved):
    body = json.dumps({"name": "padded", "roles": ["auditor"]}) + " " * 100_000

    assert ok(site.admin.post("/v1/tokens", content=body), 201)["token"]
    assert site.admin.post("/v1/tokens", content=body + "x").json()["code"] == "malformed_json"


@pytest.mark.parametrize("path", ["/v1/runs", "/sign-in"])
def test_a_compressed_body_is_refused_by_name(site, path):
    body, headers = gzip.compress(b'{"agent": "heavy"}'), {"content-encoding": "GZIP"}

    refused = site.admin.post(path, content=body, headers=headers)

    assert (refused.status_code, refused.json()["code"]) == (415, "unsupported_encoding")
    assert "Content-Encoding" in refused.json()["detail"]


def test_a_stranger_cannot_send_the_console_a_large_form(site):
    assert site.admin.post("/sign-in", data={"secret": "x" * 2**21}).status_code == 401
    assert site.admin.post("/sign-in", content="&" * 9000).status_code == 413


def test_many_subjects_are_tagged_and_inherited_in_a_helper(site, moved):
    subjects = [f"person-{number}" for number in range(600)]
    parent = Run.start(site.admin, "heavy", subjects=subjects)
    child = Run.start(site.admin, "heavy", parent=parent.id)

    tagged = site.installation.sql("SELECT count(*) FROM subjects WHERE run_id = %s", child.id)

    assert tagged == [(600,)]
    assert moved == ["runs", "runs"]


def test_many_terms_of_grants_and_parts_of_a_usage_are_read_in_a_helper(site, moved):
    grant = {"tool": "store", "equal": {f"term{number}": number for number in range(30)}}
    run = Run.start(site.admin, "heavy", grants=[grant] * 20)

    view = run.turn(usage={"iterations": [{"input_tokens": 1}] * 400}, usage_format="anthropic")

    assert view["spend"]["cost"] == "0.001200"
    assert moved == ["runs", "result"]


def test_a_locked_run_soon_gives_up_its_place_in_a_helper(site):
    run, arguments = Run.start(site.admin, "heavy"), {"text": "x" * 100_000}
    run.ask("job_status", arguments)  # which starts the helper

    with psycopg.connect(site.installation.url) as session:
        session.execute("SELECT FROM runs WHERE id = %s FOR UPDATE", [run.id])
        began = monotonic()
        refused = run.post("calls", tool="store", arguments=arguments)

    assert monotonic() - began < PATIENCE_S / 2
    assert (refused.status_code, refused.json()["code"]) == (503, "overloaded")
    assert run.ask("store", arguments)["verdict"] == "allow"


def test_the_console_decodes_a_large_value_in_a_helper(site, monkeypatch):
    run = Run.start(site.admin, "heavy", input={"padding": "x" * 100_000, "to": "eve@example.net"})
    monkeypatch.delattr(values, "_members")  # so that this process could not

    page = embedded_session(site, "ann", "auditor").post(
        f"/content/{run.id}.1.input", data={"reason": "A check."}
    )

    assert "eve@example.net" in page.text
