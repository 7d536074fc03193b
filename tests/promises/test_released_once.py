"""A write is released once, and only as a person approved it."""

from uuid import uuid4

import pytest

from fuseone.gate import requests
from fuseone.gate.commands import asking
from fuseone.service.callers import OPERATOR
from fuseone.service.core import world_of
from tests.support.clock import let_time_pass
from tests.support.driving import Run, answer, ok
from tests.support.pages import form_of, send

PACK = """
tools:
  page: {effect: read, external: true, stall: false}
  pay: {effect: write}
  edit: {effect: write, repeat: after_other_write}
  mail: {effect: write}
  save: {effect: write, paths: {path: [/srv/work]}}
  delete: {effect: destructive, paths: {path: [/srv/work]}}
  drop: {effect: destructive}
agents:
  bot: {tools: ['*'], unattended: write, approval_expiry: 1h}
  watched: {tools: ['*'], mode: monitor}
rules:
  busy: {tools: [drop], when: called.pay > 0, then: ask}
"""
NO_EFFECT = {"error": {"no_effect": True}}
DATA = {"path": "data.db"}
SCRATCH, PRODUCTION = {"base": "/srv/work/scratch"}, {"base": "/srv/work/production"}


@pytest.fixture
def run(site):
    return Run.start(site.bot, "bot")


def says(decision):
    return decision["verdict"], decision["code"]


def record(site, run, call, happened):
    return ok(run.through(site.admin).post(f"calls/{call['id']}/outcome", happened=happened))


def approved(site, decision, **fields):
    assert decision["verdict"] == "ask", decision
    return ok(answer(site.admin, decision, **fields))


@pytest.mark.parametrize("late", [{"result": "paid"}, {"error": {"code": "timeout"}}], ids=str)
@pytest.mark.parametrize("where", ["run", "key", "key in other runs", "child asks last"])
def test_a_late_report_counts_though_an_equal_call_came_to_nothing(
    site, run, monkeypatch, where, late
):
    key = {"key": uuid4().hex} if "key" in where else {}
    second = third = run
    if where == "key in other runs":
        second, third = Run.start(site.bot, "bot"), Run.start(site.bot, "bot")
    elif where == "child asks last":
        third = Run.start(site.bot, "bot", parent=run.id)
    first = run.ask("pay", **key)
    let_time_pass(site, monkeypatch, 301)
    record(site, run, first, happened=False)
    again = second.ask("pay", **key)
    run.report(first, **late)
    second.report(again, **NO_EFFECT)

    last = third.ask("pay", **key)

    assert says(last) == ("skip", "already_done" if "result" in late else "outcome_unknown")
    assert last.get("result") == late.get("result")


@pytest.mark.parametrize("tool", ["pay", "edit"])
def test_a_report_of_no_effect_that_is_taken_back_counts_too(run, tool):
    first = run.ask(tool)
    run.report(first, **NO_EFFECT)
    run.report(run.ask(tool), **NO_EFFECT)
    run.report(first, result="paid")

    assert says(run.ask(tool)) == ("skip", "already_done")


def test_a_keyed_call_that_paid_is_not_hidden_by_an_equal_one_that_did_not(run):
    plain, keyed = run.ask("pay"), run.ask("pay", key=uuid4().hex)
    run.report(keyed, result="paid")
    run.report(plain, **NO_EFFECT)

    assert run.ask("pay").get("result") == "paid"


def test_a_key_binds_an_undeclared_tool_in_monitor_mode(site):
    run, key = Run.start(site.bot, "watched"), uuid4().hex
    run.report(run.ask("unheard_of", key=key), result="paid")

    assert says(run.ask("unheard_of", key=key)) == ("skip", "already_done")


@pytest.mark.parametrize("late", [NO_EFFECT, {"error": {"code": "timeout"}}], ids=str)
@pytest.mark.parametrize("keyed", [False, True])
def test_no_late_error_overrules_a_person_who_saw_it_happen(site, run, monkeypatch, keyed, late):
    key = {"key": uuid4().hex} if keyed else {}
    first = run.ask("pay", estimate={"cost": 1}, **key)
    let_time_pass(site, monkeypatch, 301)
    record(site, run, first, happened=True)

    after = run.report(first, **late)

    assert says(run.ask("pay", **key)) == ("skip", "already_done")
    assert (after["spend"]["cost"], after["warnings"]) == ("1.000000", [])


OTHER_TERMS = {
    "folder": ({"local": SCRATCH}, {"local": PRODUCTION}),
    "link": (
        {"local": SCRATCH | {"resolved": {"path": ["/srv/work/scratch/data.db"]}}},
        {"local": SCRATCH | {"resolved": {"path": ["/srv/work/production/data.db"]}}},
    ),
    "definition": (
        {"local": SCRATCH | {"definition": "a"}},
        {"local": SCRATCH | {"definition": "b"}},
    ),
    "estimate": (
        {"local": SCRATCH, "estimate": {"cost": 1}},
        {"local": SCRATCH, "estimate": {"cost": 4}},
    ),
    "key": ({"local": SCRATCH}, {"local": SCRATCH, "key": "another"}),
}


@pytest.mark.parametrize("tool", ["delete", "drop"])
@pytest.mark.parametrize("what", OTHER_TERMS)
def test_an_approval_is_not_spent_on_other_terms(site, run, tool, what):
    shown, other = OTHER_TERMS[what]
    first = run.ask(tool, DATA, **shown)
    approved(site, first)

    second = run.ask(tool, DATA, **other)

    assert second["verdict"] == "ask"
    assert second["approval"] != first["approval"]
    assert says(run.ask(tool, DATA, **shown, participant="another-worker")) == ("allow", "approved")


@pytest.mark.parametrize("tool", ["delete", "drop"])
def test_each_folders_file_is_deleted_once_with_its_own_approval(site, run, tool):
    for local in (SCRATCH, PRODUCTION):
        approved(site, run.ask(tool, DATA, local=local))
        run.report(run.ask(tool, DATA, local=local), result=local["base"])

    for local in (SCRATCH, PRODUCTION):
        assert run.ask(tool, DATA, local=local)["result"] == local["base"]


def test_the_approver_is_shown_the_terms(site, run):
    ann = site.client("ann", "approver")
    asked = run.ask("delete", DATA, local=SCRATCH, estimate={"cost": 1})

    shown = ok(ann.get(f"/v1/approvals/{asked['approval']}"))

    opened = ann.post(f"/v1/content/{shown['local']['ref']}/open", json={"reason": "Review"})
    assert (shown["estimate"], ok(opened)["value"]) == ("1.000000", SCRATCH)
    ann.post("/sign-in", data={"secret": ann.headers.pop("authorization").split()[1]})
    form = form_of(ann.get(f"/approvals/{asked['approval']}"), "Show the exact arguments")
    assert SCRATCH["base"] in send(ann, form).text


def test_a_write_to_another_file_is_not_passed_off_as_done(site, run):
    absolute, child = {"path": "/srv/work/a"}, Run.start(site.bot, "bot", parent=run.id)
    for tool, arguments in (("save", DATA), ("save", absolute), ("mail", {})):
        run.report(run.ask(tool, arguments, local=SCRATCH), result="done")

    for asker in (run, child):
        elsewhere = asker.ask("save", DATA, local=PRODUCTION)
        assert (says(elsewhere), elsewhere.get("result")) == (("ask", "released_elsewhere"), None)
        assert says(asker.ask("save", absolute, local=PRODUCTION)) == ("skip", "already_done")
        assert says(asker.ask("mail", local=PRODUCTION)) == ("skip", "already_done")


def test_a_refusal_holds_on_any_terms_that_were_not_approved(site, run):
    scratch, production = (run.ask("delete", DATA, local=each) for each in (SCRATCH, PRODUCTION))
    approved(site, scratch)
    ok(answer(site.admin, production, "refuse"))

    assert run.ask("delete", DATA, local=PRODUCTION, estimate={"cost": 1})["verdict"] == "block"
    assert run.ask("delete", DATA, local=SCRATCH)["verdict"] == "allow"


def test_an_approval_does_not_answer_a_rule_that_nobody_was_shown(site, run):
    approved(site, run.ask("drop"))
    run.call("pay")

    again = run.ask("drop")

    assert (again["verdict"], again["rule"]) == ("ask", "busy")
    approved(site, again)
    assert run.ask("drop")["verdict"] == "allow"


def test_calls_that_nobody_saw_are_approved_only_as_long_as_their_tool_is(site, run):
    run.call("page")
    mails = [run.ask("mail", {"to": to}) for to in range(3)]
    approved(site, mails[0], scope="tool")

    assert says(run.ask("mail", {"to": 1})) == ("allow", "tool_approved")
    covered = ok(site.admin.get(f"/v1/approvals/{mails[1]['approval']}"))
    assert (covered["scope"], covered["used"]) == ("tool", True)
    run.call("page")
    assert run.ask("mail", {"to": 2})["verdict"] == "ask"
    assert says(run.ask("mail", {"to": 0})) == ("allow", "approved")


@pytest.mark.parametrize("then", ["a message", "the agent is told"])
def test_an_expired_approval_can_be_asked_for_again(site, run, monkeypatch, then):
    first = run.ask("drop")
    let_time_pass(site, monkeypatch, 3601)
    if then == "a message":
        ok(run.post("messages", content="I am back. Please drop it."))
    else:
        assert says(run.ask("drop")) == ("block", "approval_expired")

    again = run.ask("drop")

    assert again.get("approval") not in (None, first["approval"])
    approved(site, again)
    assert run.ask("drop")["verdict"] == "allow"


@pytest.mark.parametrize("how", ["cancel", "fail", "successor"])
def test_a_family_with_a_thousand_pending_approvals_can_be_ended(site, run, how):
    children = [Run.start(site.bot, "bot", parent=run.id) for _ in range(10)]

    async def ask_for_each(work):
        for child in children:
            draft = await work.run(child.id)
            world = await world_of(work, OPERATOR, draft)
            for number in range(100):
                call = requests.AskCall(tool="drop", arguments=requests.Json.of(number))
                asking.ask_call(draft, call, world)

    site.wait_for(site.service.ledger.change(run.id, OPERATOR.id, ask_for_each))
    assert len(children[-1].get()["approvals"]) == 100

    assert run.post(how).is_success

    ended = [child.get() for child in children]
    assert [(each["status"], each["approvals"]) for each in ended] == [("cancelled", [])] * 10
