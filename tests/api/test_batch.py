"""A batch gives the steps and the answers that its items would give if each were sent alone."""

import json
import re

import pytest

from fuseone.service.runs import batches
from tests.support.driving import Run, ok
from tests.support.embedded import command, embedded

PACK = """
tools:
  lookup: {effect: read, records: {order: {key: it.id}}}
  fetch: {effect: read, external: true}
  email: {effect: write}
  refund: {effect: write}
  ship: {effect: write, cost: 0.4}
agents:
  plain-a: &plain {tools: ["*"], unattended: write, memory: true}
  plain-b: *plain
  budgeted-a: &budgeted {tools: ["*"], unattended: write, budgets: {day: 1}}
  budgeted-b: *budgeted
  overspent-a: *budgeted
  overspent-b: *budgeted
rules:
  known-orders: {tools: [refund], when: "record('order', args.order) == null", then: block}
limits:
  two-refunds: {tools: [refund], per: context.way, max: 2, window: 1h}
rates:
  models:
    acme/small: {input: 1, output: 1}
"""
TURN = {"provider": "acme", "model": "small"}
NO_EFFECT = {"error": {"no_effect": True}}
# What differs between any two runs: times, keyed digests, and the letter that tells the two apart.
_OWN = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{16,}|\d{13}|-[ab]\b")


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        yield site


def call(id, tool, arguments=None, **more):
    return {"id": id, "tool": tool, "arguments": arguments or {}, **more}


def used(tokens):
    return {"action": "call", "usage": {"input_tokens": tokens}}


def one_by_one(run, batch):
    requests = [(f"turns/{id}/result", each) for id, each in batch.get("turn_results", {}).items()]
    requests += [(f"calls/{id}/result", each) for id, each in batch.get("call_results", {}).items()]
    requests += [("calls", each) for each in batch.get("calls", ())]
    requests += [("turns", batch["turn"])] if "turn" in batch else []
    for tail, body in requests:
        response = run.post(tail, **body)
        answer = response.json()
        if response.is_success:
            yield {"status": 200} | ({} if tail.endswith("result") else {"decision": answer})
        else:
            yield {name: answer[name] for name in ("status", "code", "detail")}


def compare(site, agent, name, *story):
    """Plays it both ways. Gives each answer's code, and how many commits each batch took."""
    alone, together = (
        Run.start(site.admin, f"{agent}-{way}", id=f"{name}-{way}", context={"way": name + way})
        for way in "ab"
    )
    expected = [each for batch in story for each in one_by_one(alone, batch)]
    answers, commits = [], []
    for batch in story:
        before = commits_of(site, together)
        answers += ok(together.post("batch", **batch))["answers"]
        commits.append(commits_of(site, together) - before)

    def shown(run, answers):
        steps = [(step["kind"], step["actor"], step["data"]) for step in run.steps()]
        return json.loads(_OWN.sub("0", json.dumps([*answers, *steps])))

    assert shown(together, answers) == shown(alone, expected)
    return [each.get("decision", each).get("code") for each in answers if len(each) > 1], commits


def commits_of(site, run):
    query = "SELECT count(DISTINCT xmin::text) FROM steps WHERE run_id = %s"
    return site.installation.sql(query, run.id)[0][0]


def test_a_turn_with_its_calls_takes_two_commits(site):
    calls = [call("c1", "lookup"), call("c2", "email"), call("c3", "unknown")]
    results = {"c1": {"result": {"id": 7}}, "c2": {"result": None, "subjects": ["kim"]}}

    codes, commits = compare(
        site,
        "plain",
        "turn",
        {"turn": {"id": "t1", **TURN}},
        {"turn_results": {"t1": used(100)}, "calls": calls},
        {"call_results": results, "turn": {"id": "t2", **TURN}},
    )

    assert codes == ["allowed", "allowed", "allowed", "tool_undeclared", "allowed"]
    assert commits == [1, 1, 1]


def test_questions_see_the_results_and_the_questions_before_them(site):
    results = {"c1": {"result": {"id": 7}}, "c2": {"result": "sent"}}
    calls = [call("c3", "email"), call("c4", "refund", {"order": 7}), call("c5", "fetch")]

    codes, _ = compare(
        site,
        "plain",
        "seeing",
        {"calls": [call("c1", "lookup"), call("c2", "email")]},
        {"call_results": results, "calls": [*calls, call("c6", "email", {"to": "x"})]},
    )

    assert codes[2:] == ["already_done", "allowed", "allowed", "tainted_write"]


def test_a_limit_counts_each_call_and_what_is_given_back(site):
    refunds = [call(f"r{n}", "refund", {"order": 7, "n": n}) for n in range(5)]

    codes, _ = compare(
        site,
        "plain",
        "limit",
        {"calls": [call("c1", "lookup")]},
        {"call_results": {"c1": {"result": {"id": 7}}}, "calls": refunds[:3]},
        {"call_results": {"r0": NO_EFFECT}, "calls": refunds[3:]},
    )

    assert codes[1:] == ["allowed", "allowed", "limit_reached", "allowed", "limit_reached"]


def test_a_budget_counts_each_hold_and_what_is_given_back_in_one_commit(site):
    ships = [call(f"s{n}", "ship", {"n": n}) for n in range(5)]

    codes, commits = compare(
        site,
        "budgeted",
        "budget",
        {"calls": ships[:3]},
        {"call_results": {"s0": NO_EFFECT}, "calls": ships[3:]},
    )

    assert codes == ["allowed", "allowed", "ceiling_held", "allowed", "ceiling_held"]
    assert commits == [1, 1]


def test_a_result_that_overspends_a_budget_is_recorded_and_stops_the_next_call(site):
    codes, _ = compare(
        site,
        "overspent",
        "overspent",
        {"turn": {"id": "t1", **TURN}},
        {"turn_results": {"t1": used(1_500_000)}, "calls": [call("c1", "lookup")]},
    )

    assert codes == ["allowed", "ceiling_reached"]


def test_an_idempotency_key_releases_one_call_of_a_batch(site):
    calls = [call(f"c{n}", "email", {"n": n}, key="welcome") for n in range(3)]

    codes, _ = compare(
        site,
        "plain",
        "key",
        {"calls": calls[:2]},
        {"call_results": {"c0": {"result": "sent"}}, "calls": calls[2:]},
    )

    assert codes == ["allowed", "outcome_unknown", "already_done"]


def test_a_lookup_finds_the_note_saved_before_it(site):
    save = call("c1", "$fuseone.memory.save", {"text": "Kim prefers email"})
    finds = [call(word, "$fuseone.memory.find", {"query": word}) for word in ("Kim", "email")]

    assert compare(site, "plain", "memory", {"calls": [save, *finds]})[0] == ["allowed"] * 3
    assert site.installation.sql("SELECT count(*) FROM note_copies") == [(4,)]


def test_a_bad_question_loses_no_result_and_stops_no_other_question(site):
    bad = [
        call("c2", "no such name"),
        call("c1", "email"),
        call("c3", "$fuseone.memory.save", {"text": "x" * 20_000}),
        call("c4", "lookup", mood="calm"),
    ]

    codes, _ = compare(
        site,
        "plain",
        "bad",
        {"calls": [call("c1", "lookup")]},
        {"call_results": {"c1": {"result": 1}}, "calls": [*bad, call("c5", "email")], "turn": {}},
    )

    assert codes[1:] == [
        *("invalid_request", "id_reused", "note_too_large", "unknown_field"),
        *("allowed", "invalid_request"),
    ]


def test_a_batch_may_be_sent_again_whole_or_in_part(site):
    first = {"turn_results": {"t1": used(1)}, "calls": [call("c1", "email")]}
    more = {**first, "calls": [call("c1", "email"), call("c2", "lookup")]}

    codes, commits = compare(
        site, "plain", "again", {"turn": {"id": "t1", **TURN}}, first, first, more
    )

    assert (codes, commits) == (["allowed"] * 5, [1, 1, 0, 1])


@pytest.mark.parametrize(
    ("id", "result", "code"),
    [
        ("c1", {"result": "a stranger's", "external": True, "cost": -1}, "invalid_request"),
        ("c1", {"external": True}, "invalid_result"),
        ("c9", {"result": 1}, "call_not_found"),
    ],
)
def test_nothing_is_asked_after_a_refused_result_and_the_others_are_recorded(
    site, id, result, code
):
    run = Run.start(site.admin, "plain-a")
    ok(run.post("batch", calls=[call("c1", "lookup"), call("c2", "lookup")]))

    results = {id: result, "c2": {"result": 2}}
    answers = ok(run.post("batch", call_results=results, calls=[call("c3", "email")]))["answers"]

    assert [each.get("code") for each in answers] == [code, None, "not_asked"]
    assert [each["kind"] for each in run.steps()[-2:]] == ["tool_called", "tool_answered"]


def test_each_item_is_read_as_its_own_route_reads_it(site):
    run = Run.start(site.admin, "plain-a")
    run.ask("lookup", id="c1")
    result = b'{ "a":1.50, "a":"\\ud800" }'
    arguments = [b'{"a":1,"a":2}', b'{"a":NaN}', b"[" * 200 + b"]" * 200, b'{"a":"\\ud800"}']
    calls = b" ,\r\n".join(b'{"tool":"lookup","arguments":%b}' % each for each in arguments)
    body = b'\xef\xbb\xbf { "calls" : [ %b ], "turn":null, "call_results":{"c1":{"result":%b}}}\n'

    sent = site.admin.post(f"/v1/runs/{run.id}/batch", content=body % (calls, result))

    codes = [each.get("code") for each in ok(sent)["answers"]]
    assert codes == [None, "malformed_json", "malformed_json", "too_deep", None]
    ref = run.steps("tool_answered")[0]["data"]["result"]["ref"]
    assert result in site.admin.post(f"/v1/content/{ref}/open", json={"reason": "x"}).content


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b'{"calls":[{}],}', "malformed_json"),
        (b'{"calls":[{} {}]}', "malformed_json"),
        (b'{"calls":[]} 1', "malformed_json"),
        (b'{"calls":[]', "malformed_json"),
        (b"{1:2}", "malformed_json"),
        (b'{"call_results":{"c1":{},"c1":{}}}', "malformed_json"),
        (b'{"call_results":{"c\\u0000":{}}}', "invalid_request"),
        (b'{"calls":{}}', "invalid_request"),
        (b"[]", "invalid_request"),
        (b'{"results":[]}', "unknown_field"),
        pytest.param(b'{"calls":%b}' % (b"[" * 500_000), "too_deep", id="deep"),
        (json.dumps({"calls": [{"tool": "lookup"}] * 129}).encode(), "too_many_items"),
        (b'{"calls":[{}]}', "run_not_found"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_batch_that_is_at_fault_as_a_whole_is_refused(site, body, code):
    assert site.admin.post("/v1/runs/none/batch", content=body).json()["code"] == code


def test_the_largest_batch_is_taken_by_a_worker_that_has_not_seen_the_run(site):
    run = Run.start(site.admin, "plain-a", ceilings={"calls": 200})
    ok(run.post("batch", calls=[call(f"c{n}", "email", {"n": n}) for n in range(128)]))
    site.service.ledger.cache.clear()
    before = commits_of(site, run)

    results = {f"c{n}": {"result": "x" * 600} for n in range(128)}
    answers = ok(run.post("batch", call_results=results, calls=[{}]))["answers"]

    assert [each["status"] for each in answers] == [200] * 128 + [422]
    assert commits_of(site, run) == before + 1


def test_an_answer_hands_back_only_so_much(site, monkeypatch):
    monkeypatch.setattr(batches, "MAX_HANDED_BACK_BYTES", 10)
    run = Run.start(site.admin, "plain-a")
    run.call("email", result="x" * 8)

    answers = ok(run.post("batch", calls=[{"tool": "email"}] * 3))["answers"]

    assert [each["status"] for each in answers] == [200, 200, 424]


def test_what_batches_sealed_verifies_and_follows_the_policy(site):
    ran = [command(site.installation, *check) for check in (["verify"], ["policy", "audit"])]

    assert [each.output for each in ran if each.exit_code] == []
