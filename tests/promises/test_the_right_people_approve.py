"""Groups and quorums: nobody gets round them, and the approver sees every reason."""

import pytest

from fuseone.service.policies.publishing import publish_folder
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command, embedded

PACK = """
tools:
  page: {effect: read, external: true}
  mail: {effect: write}
  refund: {effect: financial, when_tainted: ask}
  credit: {effect: write}
agents:
  support: {tools: ['*']}
  own: {tools: ['*'], self_approval: true}
rules:
  large:
    tools: [refund, mail]
    when: args.?amount.orValue(0) > 5000
    then: ask
    approvers: [finance]
    quorum: 2
    reason: It is large.
  abroad: {tools: [refund], when: has(args.abroad), then: ask, approvers: [legal, Risk EU]}
  four-eyes: {tools: [refund], when: has(args.odd), then: ask, quorum: 2}
limits:
  credits: {tools: [credit], sum: args.amount, max: 10, window: day, then: ask, approvers: finance}
"""
LARGE = {"amount": 9000}


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        site.bot = site.client("bot", "integrator")
        people = {"ann": (), "fay": ("finance",), "fred": ("finance", "golf"), "lee": ("legal",)}
        for name, groups in (people | {"both": ("finance", "legal")}).items():
            setattr(site, name, site.client(name, "approver", groups=groups))
        yield site
        assert command(site.installation, "verify").exit_code == 0
        assert command(site.installation, "policy", "audit").exit_code == 0


def status(response):
    return response.json()["status" if response.is_success else "code"]


def test_a_quorum_takes_different_principals_of_the_group(site):
    run = Run.start(site.bot)
    asked = run.ask("refund", LARGE)
    assert asked["reason"] == "It is large. It needs 2 approvals from finance."

    assert status(answer(site.fay, asked)) == "pending"
    again = site.client("fay", "admin", groups=("finance",))
    assert status(answer(again, asked)) == "already_answered"
    waiting = run.ask("refund", LARGE)
    assert (waiting["approval"], waiting["needs"][0]["missing"]) == (asked["approval"], 1)
    approved = ok(answer(site.fred, asked))

    assert run.ask("refund", LARGE)["code"] == "approved"
    sealed = run.steps("approval_answered") + run.steps("approval_decided")
    assert [step["data"]["groups"] for step in sealed] == [["finance"], ["finance"]]
    assert [step["actor"] for step in sealed] == [each["by"] for each in approved["answers"]]


@pytest.mark.parametrize("decision", ["approve", "refuse"])
def test_nobody_outside_the_groups_answers_not_even_an_admin(site, decision):
    asked = Run.start(site.bot).ask("refund", LARGE)

    for http in (site.ann, site.lee, site.admin, site.client("x", "approver", groups=("Finance",))):
        refused = answer(http, asked, decision)
        assert (refused.status_code, status(refused)) == (403, "not_an_approver")
    no_role = site.client("clerk", "auditor", groups=("finance",))
    assert status(answer(no_role, asked, decision)) == "role_required"


def test_one_refusal_refuses_and_everyones_words_reach_the_model(site):
    run = Run.start(site.bot)
    asked = run.ask("refund", LARGE)
    ok(answer(site.fay, asked, tell="Fine by me."))
    assert "Fine" not in run.ask("refund", LARGE)["reason"]

    assert status(answer(site.fred, asked, "refuse", tell="Offer a voucher.")) == "refused"

    refused = run.ask("refund", LARGE)
    assert refused["code"] == "approval_refused"
    assert "Fine by me." in refused["reason"] and "Offer a voucher." in refused["reason"]


@pytest.mark.parametrize(
    ("arguments", "people"),
    [
        (LARGE | {"abroad": 1}, ["fay", "fred", "lee"]),
        (LARGE | {"abroad": 1}, ["both", "fay", "fred"]),
        (LARGE | {"abroad": 1}, ["both", "lee", "fay"]),
        ({"odd": 1}, ["ann", "lee"]),
        ({"odd": 1, "abroad": 1}, ["ann", "fay", "lee"]),
        ({"odd": 1, "abroad": 1}, ["lee", "ann"]),
        ({"abroad": 1}, ["lee"]),
    ],
)
def test_every_rule_is_satisfied_and_nobody_stands_for_two_groups(site, arguments, people):
    run = Run.start(site.bot)
    asked = run.ask("refund", arguments)

    outcomes = [status(answer(getattr(site, name), asked)) for name in people]

    assert outcomes == ["pending"] * (len(people) - 1) + ["approved"]
    assert run.ask("refund", arguments)["verdict"] == "allow"


def test_the_starter_counts_only_under_self_approval_and_then_as_one_of_the_group(site):
    member = site.client("sam", "integrator", "approver", groups=("finance",))
    assert status(answer(member, Run.start(member).ask("refund", LARGE))) == "self_approval"
    outsiders = Run.start(site.bot, "own").ask("refund", LARGE)
    assert status(answer(site.bot, outsiders)) == "not_an_approver"

    assert status(answer(member, Run.start(member, "own").ask("refund", LARGE))) == "pending"


def test_a_developers_own_prompt_is_not_offered_for_a_groups_request(site):
    run = Run.start(site.bot, "own")

    assert run.ask("mail", prompts=True)["prompted"]
    assert "prompted" not in run.ask("mail", LARGE, prompts=True)


def test_approving_a_whole_tool_gets_round_no_group(site):
    run = Run.start(site.bot)
    large = run.ask("mail", LARGE)
    assert status(answer(site.fay, large, scope="tool")) == "invalid_scope"

    ok(answer(site.fay, run.ask("mail"), scope="tool"))

    assert run.ask("mail", {"amount": 1})["verdict"] == "allow"
    assert run.ask("mail", LARGE)["approval"] == large["approval"]
    assert run.ask("mail", {"amount": 9001})["verdict"] == "ask"


def test_a_limit_names_its_approvers(site):
    run = Run.start(site.bot)
    asked = run.ask("credit", {"amount": 50})

    assert [status(answer(each, asked)) for each in (site.ann, site.fay)] == [
        "not_an_approver",
        "approved",
    ]
    assert run.ask("credit", {"amount": 50})["verdict"] == "allow"


def test_the_approver_sees_every_reason(site):
    run = Run.start(site.bot)
    run.call("page")
    asked = run.ask("refund", LARGE | {"abroad": 1})

    reasons = ok(site.fay.get(f"/v1/approvals/{asked['approval']}"))["reasons"]

    assert [each["rule"] for each in reasons] == ["taint", "abroad", "large", "autonomy"]
    assert "through page" in reasons[0]["reason"] and reasons[2]["reason"] == "It is large."


def test_decided_approvals_are_listed_newest_first_and_by_outcome(site):
    run = Run.start(site.bot)
    asked = [run.ask("mail", {"n": n}) for n in range(4)]
    for each, decision in zip(asked, ("refuse", "approve", "approve"), strict=False):
        ok(answer(site.ann, each, decision))
    ids = [each["approval"] for each in asked]

    def listed(http=site.ann, **query):
        page = ok(http.get("/v1/approvals", params={"run": run.id, **query}))
        assert all(("decided_at" in each) == ("status" in query) for each in page["approvals"])
        return [each["id"] for each in page["approvals"]], page["next"]

    assert listed() == ([ids[3]], None)
    assert listed(status="decided", limit=2) == ([ids[2], ids[1]], ids[1])
    assert listed(status="decided", after=ids[1]) == ([ids[0]], None)
    assert listed(status="refused", limit=1) == ([ids[0]], None)
    assert listed(site.client("eve", "approver", agents=("own",)), status="decided") == ([], None)


def test_a_stricter_immediate_rule_asks_again_and_a_replay_shows_it(install):
    plain = "tools: {pay: {effect: write}}\nagents: {support: {tools: [pay], unattended: write}}\n"
    installation = install(plain + "rules: {r: {then: ask}}")
    with embedded(installation) as site:
        run = Run.start(site.client("bot", "integrator"))
        for n in range(2):
            ok(answer(site.admin, run.ask("pay", {"n": n})))
        assert run.ask("pay", {"n": 0})["verdict"] == "allow"
        installation.write_pack(plain + "rules: {r: {then: ask, quorum: 2, immediate: true}}")
        replayed = command(installation, "policy", "replay", installation.policies).output
        site.do(publish_folder)

        assert "r: 1 allow -> ask" in replayed
        assert run.ask("pay", {"n": 1})["needs"][0]["missing"] == 2


def test_verify_catches_a_group_that_was_added_in_the_database(install):
    installation = install(PACK)
    command(installation, "token", "create", "fay", "--role", "approver", "--group", "a", "b")
    assert "a, b" in command(installation, "token", "list").output

    installation.sql("UPDATE tokens SET groups = '{finance}'")

    assert "`tokens` disagrees" in command(installation, "verify").output


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("then: block, approvers: [finance]", "nobody is asked where `then` is block"),
        ("then: allow, quorum: 2", "nobody is asked"),
        ("then: ask, approvers: []", "names no group"),
        ("then: ask, approvers: 'finance, legal'", "write a list as [one, another]"),
        ("then: ask, approvers: [kim@example.com]", "is not the name of a group"),
        ("then: ask, quorum: 0", "1 error"),
    ],
)
def test_check_refuses_approvers_that_would_guard_nothing(install, keys, problem):
    installation = install(PACK.replace("rules:\n", f"rules:\n  r: {{{keys}}}\n"))

    checked = command(installation, "policy", "check", installation.policies)

    assert checked.exit_code == 1 and problem in checked.output


def test_a_policy_test_plays_a_quorum(install):
    installation = install(PACK)
    test = """
    agent: support
    tests:
      two from finance:
        steps:
          - call: refund
            arguments: &large {amount: 9000}
            expect: {verdict: ask, approvers: finance, quorum: 2}
          - {approve: call, expect: not_an_approver}
          - {approve: call, by: fay, groups: finance, expect: pending}
          - {approve: call, by: fay, groups: finance, expect: already_answered}
          - {call: refund, arguments: *large, expect: ask}
          - {approve: call, by: fred, groups: [finance], expect: approved}
          - {call: refund, arguments: *large}
    """

    def played(text):
        (installation.policies / "pack_test.yaml").write_text(text)
        return command(installation, "policy", "test", installation.policies).output

    assert "1 passed, 0 failed" in played(test)
    assert "0 passed, 1 failed" in played(test.replace("by: fred", "by: fay"))
