import json

import pytest

from tests.support.driving import Run, ok
from tests.support.embedded import command
from tests.support.erasing import erase, finished, input_of, opening, preview


def test_one_item_is_erased_and_the_rest_of_its_run_stays(http):
    run = Run.start(http, input="hello")
    run.call("lookup", result="private")
    ref = run.steps("tool_answered")[0]["data"]["result"]["ref"]

    receipt = ok(erase(http, content=ref))

    assert (receipt["runs"], receipt["refs"], receipt["items"]) == ([], [ref], 1)
    gone = ok(opening(http, ref), 410)
    assert (gone["code"], gone["ground"]) == ("erased", "request")
    assert gone["erased_at"] == run.steps("content_erased")[0]["at"]
    assert input_of(run) == "hello"
    assert run.ask("lookup")["verdict"] == "allow"


def test_an_erased_run_has_no_key_content_or_subject_left(site, http, ann):
    run, other = finished(http, subjects=[ann]), finished(http, subjects=[ann])

    receipt = ok(erase(http, run=run.id))

    assert (receipt["status"], receipt["runs"], receipt["items"]) == ("completed", [run.id], 2)
    assert site.installation.sql(
        "SELECT key, (SELECT count(*) FROM contents WHERE run_id = id),"
        " (SELECT count(*) FROM subjects WHERE run_id = id) FROM runs WHERE id = %s",
        run.id,
    ) == [(None, 0, 0)]
    assert (input_of(run), input_of(other)) == ("erased", "hello")
    assert (run.get()["erased"], run.get()["status"]) == (True, "finished")
    assert run.steps()[-1]["data"] == {"ground": "request", "erasure": int(receipt["id"])}


def test_open_runs_are_cancelled_and_their_approvals_withdrawn(http, ann):
    runs = [Run.start(http, subjects=[ann]) for _ in range(25)]
    approvals = [run.ask("refund", {"n": n})["approval"] for run in runs for n in (1, 2)]

    assert ok(erase(http, subject=ann))["run_count"] == 25

    assert {run.get()["stop"]["code"] for run in runs} == {"erased"}
    assert {ok(http.get(f"/v1/approvals/{id}"))["status"] for id in approvals} == {"withdrawn"}
    assert runs[0].ask("lookup")["verdict"] != "allow"


def test_a_late_result_keeps_its_cost_and_loses_its_content(site, http, ann):
    run = Run.start(http)
    decision = run.ask("send", {"to": "x"})
    ok(erase(http, run=run.id))

    after = run.report(decision, result="private", cost="0.40", subjects=[ann])

    assert (after["spend"]["cost"], after["spend"]["held"]) == ("0.400000", "0.000000")
    assert "result" not in run.steps("tool_answered")[0]["data"]
    assert site.installation.sql("SELECT 1 FROM contents WHERE run_id = %s", run.id) == []
    assert preview(http, subject=ann)["runs"] == []


def test_a_subject_is_found_wherever_and_however_it_was_given(http, ann):
    at_start = Run.start(http, subjects=["somebody else", ann])
    by_message, by_call, by_result, never = (Run.start(http, input="hello") for _ in range(4))
    ok(by_message.post("messages", content="hi", subjects=[ann.upper()]))
    by_call.ask("lookup", subjects=[f" {ann}\n"])
    by_result.call("lookup", subjects=[ann])

    receipt = ok(erase(http, subject=ann.title()))

    assert set(receipt["runs"]) == {at_start.id, by_message.id, by_call.id, by_result.id}
    assert input_of(never) == "hello"


def test_a_preview_changes_nothing_and_counts_what_the_erasure_takes(http, ann):
    run = Run.start(http, input="hello", subjects=[ann])
    run.call("lookup")
    steps = run.steps()

    seen = preview(http, subject=ann)

    line = {"id": run.id, "agent": "support", "status": "running", "why": "tagged", "items": 4}
    assert (seen["runs"], run.steps()) == ([line | {"other_subjects": 0}], steps)
    assert ok(erase(http, subject=ann))["items"] == seen["items"]


def test_erasing_again_gives_a_receipt_and_seals_nothing_more_on_the_run(http):
    run = finished(http)
    ref = f"{run.id}.1.input"

    items = [ok(erase(http, **each))["items"] for each in [{"content": ref}, {"run": run.id}] * 2]

    assert items == [1, 0, 0, 0]
    assert len(run.steps("content_erased")) == 2


def test_the_reason_is_kept_and_can_be_erased_in_its_turn(http, ann):
    receipt = ok(erase(http, subject=ann, reason=f"Asked by {ann}."))

    assert ok(opening(http, receipt["reason"]))["value"] == f"Asked by {ann}."
    ok(erase(http, content=receipt["reason"]))
    assert opening(http, receipt["reason"]).status_code == 410


def test_a_receipt_verifies_offline_and_a_changed_one_does_not(site, http, tmp_path):
    run = finished(http, id="receipted")
    receipt = ok(erase(http, run=run.id))
    fetched = http.get(f"/v1/erasures/{receipt['id']}/receipt").text
    key = command(site.installation, "key", "public").stdout.strip()

    def verify(text):
        (tmp_path / "receipt").write_text(text)
        return command(site.installation, "verify", tmp_path / "receipt", "--key", key).exit_code

    assert verify(receipt["bundle"]) == verify(fetched) == 0
    assert verify(fetched.replace("receipted", "some-other")) == 1
    steps = [line["body"] for line in map(json.loads, fetched.splitlines()) if "body" in line]
    assert steps[-1]["data"]["runs"] == [{"run": run.id, "step": run.steps()[-1]["seq"]}]


def test_erasures_are_listed_newest_first_in_pages(http, ann):
    ids = [ok(erase(http, subject=ann))["id"] for _ in range(3)]

    first = ok(http.get("/v1/erasures", params={"limit": 2}))
    second = ok(http.get("/v1/erasures", params={"limit": 1, "before": first["next"]}))

    assert [each["id"] for each in first["erasures"] + second["erasures"]] == ids[::-1]


@pytest.mark.parametrize(
    ("target", "status", "code"),
    [
        ({}, 422, "invalid_erasure"),
        ({"subject": "a", "run": "b"}, 422, "invalid_erasure"),
        ({"run": "b", "also_runs": ["c"]}, 422, "invalid_erasure"),
        ({"subject": " "}, 422, "invalid_request"),
        ({"subject": "a", "reason": ""}, 422, "invalid_request"),
        ({"run": "$installation"}, 422, "invalid_request"),
        ({"content": "a\0.1.input"}, 422, "invalid_request"),
        ({"run": "absent"}, 404, "run_not_found"),
        ({"subject": "a", "also_runs": ["absent"]}, 404, "run_not_found"),
        ({"content": "absent.1.input"}, 404, "content_not_found"),
        ({"content": "$installation.1.reason"}, 404, "content_not_found"),
    ],
)
def test_a_bad_order_is_refused_and_leaves_no_record(http, target, status, code):
    before = ok(http.get("/v1/erasures"))

    assert ok(erase(http, **target), status)["code"] == code
    assert ok(http.get("/v1/erasures")) == before


@pytest.mark.parametrize("id", ["1", "0", "x", "99999999999999999999"])
def test_an_unknown_erasure_or_hold_is_not_found(http, id):
    assert ok(http.get(f"/v1/erasures/{id}"), 404)["code"] == "erasure_not_found"
    assert ok(http.post(f"/v1/legal-holds/{id}/release"), 404)["code"] == "hold_not_found"


FOR_ADMINS = {
    "/v1/erasures": {"run": "absent", "reason": "r"},
    "/v1/erasures/preview": {"run": "absent"},
    "/v1/content/search": {"value": "absent"},
    "/v1/legal-holds": {"run": "absent", "reason": "r"},
    "/v1/legal-holds/1/release": {},
}
FOR_AUDITORS = {
    "/v1/erasures?limit=1": None,
    "/v1/erasures/1": None,
    "/v1/erasures/1/receipt": None,
    "/v1/legal-holds?released=true": None,
    "/v1/subjects/export": {"subject": "absent", "reason": "r"},
}


@pytest.mark.parametrize(
    ("role", "agents", "allowed"),
    [
        ("admin", (), FOR_ADMINS | FOR_AUDITORS),
        ("auditor", (), FOR_AUDITORS),
        ("admin", ("support",), {}),
        ("integrator", (), {}),
        ("approver", (), {}),
        ("author", (), {}),
    ],
)
def test_each_role_reaches_only_its_own_routes(site, role, agents, allowed):
    http = site.client(role, role, agents=agents)

    reached = {
        path
        for path, body in (FOR_ADMINS | FOR_AUDITORS).items()
        if http.request("GET" if body is None else "POST", path, json=body).status_code != 403
    }

    assert reached == set(allowed)
