import pytest

from fuseone.policy.loading import check_pack, compile_pack

TOOLS = """\
tools:
  look_up: {effect: read, labels: [pii]}
  mail: {effect: write, schema: {properties: {to: {}}}}
  refund: {effect: financial, schema: {properties: {amount: {type: number}, why: {type: string}}}}
agents:
  all: {tools: ['*']}
"""


def warnings(text):
    sources = {"p.yaml": text, "tools.yaml": TOOLS}
    compile_pack(sources)  # a warning never stops a pack from loading
    return [f"{each.message}; {each.hint}" for each in check_pack(sources)]


def agent(keys):
    return f"agents: {{a: {{{keys}}}}}\n"


def rule(keys):
    return f"rules: {{r: {{{keys}}}}}\n"


def when(condition):
    return rule(f'then: ask, tools: refund, when: "{condition}"')


def told(instruction, stops_when):
    return stages(f"{{name: s, instruction: '{instruction}', stops_when: {stops_when}}}")


def stages(listed):
    return agent(f"tools: [look_up, mail], stages: [{listed}]")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (agent(""), "reaches no tool"),
        (agent("tools: ['x*']"), "'x*' matches no tool"),
        (agent("tools: [$fuseone.memory.find]"), "while memory is off"),
        (agent("tools: [], ask_at: 6"), "parks at its cost ceiling before"),
        (agent("tools: [], ceilings: {cost: 2}, max_ceilings: {cost: 1}"), "above its maximum"),
        ("tools: {x: {effect: read, when_tainted: block}}", "add `egress: true`"),
        ("tools: {x: {effect: read, repeat: never}}", "a read may always be repeated"),
        ("tools: {x: {effect: read, if_vouched: {targets: {u: url}}}}", "add `egress: true`"),
        ("tools: {x: {effect: write, if_vouched: {targets: {to: emial}}}}", "kind is 'email'"),
        ("tools: {x: {effect: write, if_vouched: {title: t}, labels: Secret}}", "is 'secrets'"),
        (
            "tools: {x: {effect: write, if_vouched: {targets: {id: ticket}},"
            " vouches_for: [{kind: ticket, field: id}]}}",
            "nothing can vouch for 'id'; make its `from` agree",
        ),
        (rule("then: block, tools: []"), "can never apply: it covers nothing"),
        (rule("then: block, when: 1 > 2"), "its condition is always false"),
        (agent("tools: [mail]") + rule("then: ask, agents: a, tools: refund"), "can never apply"),
        ("rules: {r: {then: ask, tools: mail}, s: {then: block, tools: mail}}", "by rule 's'"),
        (rule("then: allow, tools: look_up"), "allows nothing"),
        (rule("then: allow, immediate: true"), "cannot be immediate"),
        (rule("then: ask, tools: refund, when: args.amont > 1"), "closest argument is 'amount'"),
        (rule("then: ask, when: args.amount > 1"), "schema of 'mail' has no argument 'amount'"),
        (rule("then: ask, when: tool == 'refnud'"), "closest tool is 'refund'"),
        (rule("then: ask, when: \"effect in ['read', 'rite']\""), "closest effect is 'write'"),
        (rule("then: ask, when: \"'pi' in labels\""), "closest label is 'pii'"),
        (rule("then: ask, when: \"tool.matches('(?!x)')\""), "not a valid regular expression"),
        (agent("tools: [mail], instruction: Call look_up."), "outside the reach of agent 'a'"),
        (agent("tools: [mail], instruction: Use the refund tool"), "names 'refund'"),
        (agent("tools: ['*'], max_effect: write, instruction: Call refund"), "above max_effect"),
        (agent("tools: [mail], instruction: Use mail") + rule("then: block"), "always blocked by"),
        (stages("{name: s, tools: mail, instruction: Use `look_up`}"), "reach of stage 's'"),
        (stages("{name: s, tools: [mail, refund]}"), "a stage cannot widen"),
        (stages("{name: s, tools: mail, stops_when: called.look_up > 0}"), "stage cannot call"),
        (stages("{name: s, skip_when: answered.mail > 0}"), "no earlier stage can call"),
        (when("caller == 'bot'"), "use `caller_name`"),
        (when("!(caller in ['bot'])"), "never 'bot'"),
        (when("caller.startsWith('svc-')"), "never 'svc-'"),
        (when("string(args).matches('x')"), "always fails: 'string' does not apply to (map"),
        (when("args.contains('x')"), "always fails: 'contains' does not apply"),
        (when("args > 5"), "always fails"),
        (when("args.amount.startsWith('1')"), "always fails"),
        (when("args.why > 5"), "always fails: '>' does not apply to (string, int)"),
        (when("args.why * 2 > 5"), "always fails: '*'"),
        (when("now > timestamp('2030-01-07')"), "timestamp cannot read"),
        (when("now - duration('1d') > now"), "a day is '24h'"),
        (when("now.getHours('Berlin') > 17"), "no time zone 'Berlin'"),
        (when("args.amount % 0 == 1"), "divides by zero"),
        (when("[1][2] == 1"), "always fails"),
        (told("Call look_up, then mail.", "called.look_up > 0"), "after 'look_up', before"),
        (told("Call look_up. After that, use mail.", "answered.look_up > 0"), "gets to 'mail'"),
        (told("Call mail after look_up.", "called.look_up > 0"), "gets to 'mail'"),
        (told("Before you call mail, call look_up.", "called.look_up > 0"), "gets to 'mail'"),
        (told("Call mail.", "called.mail == 0"), "as soon as it starts"),
    ],
)
def test_a_likely_slip_gets_one_warning(text, warning):
    (found,) = warnings(text)
    assert warning in found


@pytest.mark.parametrize(
    "text",
    [
        agent("tools: [mail], instruction: Never call refund. Do not use look_up."),
        agent("tools: [mail], instruction: Explain the refund policy and past refunds"),
        rule("then: ask, when: tool == 'refund' && args.amount > 1"),
        rule("then: ask, when: has(args.amount) && args.amount > 1"),
        rule("then: ask, when: args.to.matches('^a') && args.to == 'refnud', tools: mail"),
        rule("then: allow, tools: refund, when: args.amount < 5"),
        stages("{name: s, tools: mail}, {name: t, skip_when: called.mail > 0}"),
        when("caller == 'p3fa85f6417b2' || caller_name == 'bot'"),
        when("args.amount > 1 && args.amount < 2.5 && args.amount / 2 % 2 == 0"),
        when("args.why == null || args.?amount.orValue(0) > 1 || size(args) > 2 || 'why' in args"),
        when("args.exists(k, string(args[k]).matches('x')) || string(args.amount) == '1'"),
        when("type(args) == string && args.matches('x')"),
        when("now.getHours('Europe/Berlin') > 17 && now - duration('24h') < now"),
        told("Call look_up, then mail.", "called.mail > 0"),
        told("Call look_up or mail.", "called.look_up + called.mail > 0"),
        told("Call mail after look_up.", "called.mail > 0"),
        told("Before you call mail, call look_up.", "called.mail > 0"),
        told("Call look_up three times, then mail.", "called.look_up > 3"),
    ],
)
def test_a_sound_pack_gets_none(text):
    assert warnings(text) == []


def test_a_tool_that_no_agent_reaches_is_pointed_at():
    (found,) = check_pack({"p.yaml": "agents: {a: {tools: []}}\ntools:\n  x: {effect: read}"})
    assert str(found).startswith("p.yaml:3:3: warning: no agent reaches tool 'x'")


def test_an_instruction_warning_points_at_the_word():
    text = (
        "agents:\n  a:\n    tools: []\n    instruction: |\n      Be brief.\n      Then use mail.\n"
    )
    (found,) = check_pack({"p.yaml": text, "tools.yaml": TOOLS})
    assert (found.line, found.column) == (6, 16)
