import pytest

from fuseone.policy.loading import compile_pack
from tests.support.in_memory import Run, a_run, policy_with, problems_of

DAY = 86_400
ONE_AN_ORDER = "limits: {once: {tools: [refund], per: args.order, max: 1, window: 30d}}"
A_DAY = "limits: {daily: {tools: [refund], sum: args.amount, max: 500, window: 24h, then: %s}}"


def another(run, **start):
    return Run(run.world, run.draft.now_ms).started(**start)


def answer(decision):
    return decision.verdict, decision.rule, decision.code


def test_a_limit_counts_each_key_over_all_runs():
    first = a_run(ONE_AN_ORDER).calls("refund", {"order": "A", "amount": 1})
    second = another(first)

    assert answer(second.asks("refund", {"order": "A"})) == ("block", "once", "limit_reached")
    assert second.asks("refund", {"order": "B"}).verdict == "allow"


def test_keys_compare_as_text():
    run = a_run(ONE_AN_ORDER).calls("refund", {"order": 7})

    for same in ("7", 7.0):
        assert another(run).asks("refund", {"order": same}).code == "limit_reached"


def test_a_key_may_have_several_parts():
    limit = "limits: {l: {per: '[context.who, args.order]', max: 1, window: day}}"
    run = a_run(limit, {"context": {"who": "a b"}}).calls("refund", {"order": "c"})

    assert another(run, context={"who": "a"}).asks("refund", {"order": "b c"}).verdict == "allow"
    assert another(run, context={"who": "a b"}).asks("refund", {"order": "c"}).verdict == "block"


@pytest.mark.parametrize("total", ["args.amount", "money(args.amount)"])
def test_a_sum_may_reach_the_max_exactly_and_no_further(total):
    run = a_run(A_DAY.replace("args.amount", total) % "block").calls("refund", {"amount": 499.9})

    refused = run.asks("refund", {"amount": 0.100001})

    assert refused.code == "limit_reached"
    assert "499.90 of 500.00 used in the last 1 d, and this call adds 0.100001" in refused.reason
    assert run.asks("refund", {"amount": "0.10"}).verdict == "allow"


@pytest.mark.parametrize("amount", [-1, "-1", "ten", "", None, True, [1], {"a": 1}, 1e300, "NaN"])
def test_a_sum_that_is_no_amount_is_a_rule_error(amount):
    decision = a_run(A_DAY % "ask").asks("refund", {"amount": amount})

    assert answer(decision) == ("block", "daily", "rule_error")


@pytest.mark.parametrize("arguments", [{}, *({"order": o} for o in (None, "", {}, [], [None]))])
def test_a_missing_key_is_a_rule_error(arguments):
    decision = a_run(ONE_AN_ORDER).asks("refund", arguments)

    assert answer(decision) == ("block", "once", "rule_error")
    assert "cannot count this call" in decision.reason


def test_a_rolling_window_lets_go_of_a_call_when_it_is_that_old():
    run = a_run(A_DAY % "block").calls("refund", {"amount": 500})

    assert run.tick(DAY * 1000 - 1).asks("refund", {"amount": 1}).verdict == "block"
    assert run.tick(1).asks("refund", {"amount": 1}).verdict == "allow"


@pytest.mark.parametrize(("window", "days"), [("day", 1), ("Month", 22)])
def test_a_calendar_window_starts_again_at_midnight_utc(window, days):
    run = a_run(f"limits: {{l: {{max: 1, window: {window}}}}}").calls("email", {"n": 1})
    to_midnight_ms = days * DAY * 1000 - run.draft.now_ms % (DAY * 1000)  # from 9 September

    assert run.tick(to_midnight_ms - 1).asks("email", {"n": 2}).verdict == "block"
    assert run.tick(1).asks("email", {"n": 2}).verdict == "allow"


def test_when_and_agents_narrow_what_is_counted():
    more = "agents: {b: {tools: ['*'], unattended: write}}\n"
    run = a_run(more + "limits: {l: {agents: [a], when: args.n > 5, max: 1, window: day}}")
    run.calls("email", {"n": 1}).calls("email", {"n": 6})

    assert run.asks("email", {"n": 2}).verdict == "allow"
    assert another(run, agent="b").asks("email", {"n": 7}).verdict == "allow"
    assert run.asks("email", {"n": 7}).verdict == "block"


def test_only_a_call_that_had_no_effect_gives_its_share_back():
    run = a_run(ONE_AN_ORDER)
    run.calls("refund", {"order": "A"}, error={"code": "declined", "no_effect": True})
    run.calls("refund", {"order": "B"}, error={"code": "timeout"})

    assert another(run).asks("refund", {"order": "A"}).verdict == "allow"
    assert another(run).asks("refund", {"order": "B"}).verdict == "block"


def test_a_late_result_takes_the_share_again():
    run = a_run(ONE_AN_ORDER)
    call = run.asks("refund", {"order": "A"})
    run.reports(call, error={"code": "declined", "no_effect": True}).reports(call, result="paid")

    assert another(run).asks("refund", {"order": "A"}).verdict == "block"


def test_a_repeat_is_skipped_with_its_result_and_takes_no_share():
    run = a_run(ONE_AN_ORDER).calls("refund", {"order": "A"})

    assert run.asks("refund", {"order": "A"}).code == "already_done"


def test_a_call_that_is_not_released_takes_no_share():
    run = a_run(ONE_AN_ORDER).tainted()

    assert run.asks("refund", {"order": "A"}).verdict == "ask"
    assert another(run).asks("refund", {"order": "A"}).verdict == "allow"


def test_an_approved_excess_runs_and_counts():
    run = a_run(A_DAY % "ask").calls("refund", {"amount": 400})
    run.answers(run.asks("refund", {"amount": 200})).calls("refund", {"amount": 200})

    [count] = run.asks("refund", {"amount": 1}).counts

    assert (count.used, count.max, count.amount) == ("600.000000", "500.000000", "1.000000")


def test_an_approval_for_another_reason_does_not_pass_a_limit_that_has_filled_since():
    run = a_run(A_DAY % "ask").tainted()
    run.answers(run.asks("refund", {"amount": 200}))
    another(run).calls("refund", {"amount": 400})

    again = run.asks("refund", {"amount": 200})

    assert again.verdict == "ask"
    assert run.answers(again).asks("refund", {"amount": 200}).verdict == "allow"


def test_approving_the_whole_tool_never_covers_an_excess():
    run = a_run("limits: {l: {max: 0, window: day, then: ask}}")
    first, waiting = run.asks("email", {"n": 1}), run.asks("email", {"n": 2})
    run.answers(first, scope="tool")

    assert run.asks("email", {"n": 1}).verdict == "allow"
    assert run.asks("email", {"n": 2}).approval == waiting.approval
    assert run.asks("email", {"n": 3}).verdict == "ask"


def test_trust_and_monitor_mode_lift_no_limit():
    trust = "rules: {t: {tools: [email], then: trust}}\nlimits: {l: {max: 1, window: day}}"

    assert a_run(trust).tainted().asks("email").code == "limit_reached"
    assert a_run(trust, mode="monitor").calls("lookup").asks("email").code == "limit_reached"


def test_todays_limits_bind_open_runs_and_keep_their_count_by_name():
    run = a_run()
    run.world.latest = policy_with(ONE_AN_ORDER)
    run.calls("refund", {"order": "A", "n": 1})
    assert run.asks("refund", {"order": "A", "n": 2}).tightened_by == run.world.latest.digest

    run.world.latest = policy_with(ONE_AN_ORDER.replace("max: 1", "max: 2"))
    run.calls("refund", {"order": "A", "n": 2})

    assert run.asks("refund", {"order": "A", "n": 3}).code == "limit_reached"


def test_a_limit_that_is_removed_stops_binding_and_the_audit_agrees():
    run = a_run(ONE_AN_ORDER).calls("refund", {"order": "A", "n": 1})
    run.asks("refund", {"order": "A", "n": 2})
    run.world.latest = policy_with()
    run.calls("refund", {"order": "A", "n": 2})

    assert run.replayed().changes == []


def refunds(more, *amounts):
    run = a_run(more)
    for amount in amounts:
        each = another(run.tick(1000))
        if (decision := each.asks("refund", {"amount": amount})).verdict == "allow":
            each.reports(decision)
    return run


def moves(report):
    return [(each.run, each.recorded.verdict, each.replayed.verdict) for each in report.changes]


def test_replay_under_the_same_limits_changes_nothing():
    run = refunds(A_DAY % "block", 300, 400, 200, 1)

    assert moves(run.replayed()) == moves(run.replayed(run.world.latest)) == []


def test_replay_counts_a_new_limit_over_the_runs_and_leaves_out_what_it_blocks():
    report = refunds("", 300, 400, 200, 1).replayed(policy_with(A_DAY % "block"))

    assert moves(report) == [("r2", "allow", "block"), ("r4", "allow", "block")]


def test_replay_tries_a_new_max_on_the_sealed_counts():
    run = refunds(A_DAY % "block", 300, 400)

    report = run.replayed(policy_with(A_DAY.replace("500", "700") % "block"))

    assert moves(report) == [("r2", "block", "allow")]


@pytest.mark.parametrize(
    ("limit", "problem"),
    [
        ("{max: 1}", "'window' is missing"),
        ("{window: day}", "'max' is missing"),
        ("{max: 1, window: week}", "a window is a duration"),
        ("{max: 1.5, window: day}", "a whole number of calls"),
        ("{max: 1, window: day, tools: [mial]}", "tool 'mial' is not declared"),
        ("{max: 1, window: day, per: argz.to}", "has no 'argz'"),
        ("{max: 1, window: day, then: allow}", "one of block, ask"),
        ("{max: 1, window: day, per: args.too}", "'too'"),
        ("{max: 9, window: day, sum: args.to + 1}", "this always fails"),
    ],
)
def test_check_names_what_is_wrong_with_a_limit(limit, problem):
    schema = "{type: object, properties: {to: {type: string}}, additionalProperties: false}"
    pack = f"tools:\n  mail: {{effect: write, schema: {schema}}}\nlimits:\n  l: {limit}"

    [found] = problems_of(pack)

    assert found.startswith("tools.yaml:4:")
    assert problem in found


@pytest.mark.parametrize("scope", ["", "tools: ['ref*'], agents: ['*'],"])
def test_a_limit_binds_an_open_run_whose_agent_and_tool_todays_pack_has_renamed(scope):
    limit = f"limits: {{once: {{{scope} max: 1, window: day}}}}"
    run = a_run(limit).calls("refund", {"order": "A"})
    renamed = "tools: {refund2: {effect: financial}}\nagents: {b: {tools: [refund2]}}\n"
    run.world.latest = compile_pack({"p.yaml": renamed + limit})

    assert answer(run.asks("refund", {"order": "B"})) == ("block", "once", "limit_reached")
    assert run.replayed().unchanged == 2


def test_a_limit_on_every_tool_counts_the_undeclared_ones_of_monitor_mode():
    run = a_run("limits: {once: {max: 1, window: day}}", mode="monitor").calls("unheard_of")

    assert run.asks("another").code == "limit_reached"


def test_a_draft_that_limits_another_part_of_a_glob_is_counted_afresh():
    pack = "tools: {'x_*': {effect: write}}\nlimits: {l: {tools: [%s], max: 2, window: day}}"
    run = a_run(pack % "'x_a*', x_c").calls("x_a1").calls("x_c")

    assert not run.replayed(policy_with(pack.replace("2", "1") % "'x_b*', x_c")).changes
