from decimal import Decimal
from textwrap import dedent

import msgspec
import pytest
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

from fuseone.gate.policy_tests.running import check_with_tests
from fuseone.gate.requests import Name
from fuseone.policy.loading import (
    PackError,
    check_pack,
    compile_pack,
    load_pack,
    pack_digest,
    read_pack,
)
from fuseone.policy.model import DEFAULT_CEILINGS, MEMORY_FIND, MEMORY_SAVE, Continuations, Rate
from tests.support.servers import TEST_PACK

TOOLS = "tools: {look: {effect: read}, mail: {effect: write}, mail_all: {effect: write}}\n"
SUPPORT = (TEST_PACK / "support.yaml").read_text()


def compiled(text):
    return compile_pack({"tools.yaml": TOOLS, "p.yaml": dedent(text)})


def agent(keys):
    return compiled(f"agents: {{a: {{{keys}}}}}").agents["a"]


def errors(text):
    with pytest.raises(PackError) as refused:
        compiled(text)
    return str(refused.value)


def test_an_error_says_where_what_and_what_next():
    assert errors("agents:\n  a:\n    tools: [look, mial]\n") == (
        "p.yaml:3:19: tool 'mial' is not declared\n  hint: the closest declared tool is 'mail'"
    )


def test_all_problems_come_in_one_pass_in_order_of_position():
    with pytest.raises(PackError) as refused:
        compiled("""\
            rules:
              r: {then: deny, when: "args.x >"}
            agents:
              a: {unatended: write, ceilings: {cost: -1}}
            """)
    places = [(each.line, each.column) for each in refused.value.diagnostics]
    assert places == [(2, 13), (2, 33), (4, 7), (4, 42)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "tools: {look: {effect: read}}",
            "'look' is defined twice\n  hint: the first is at p.yaml",
        ),
        ("agents: {a: {}, a: {}}", "'a' is defined twice"),
        ("retention_days: 1\n---\nretention_days: 2", "'retention_days' is defined twice"),
        ("tools: {x: {}}", "'effect' is missing"),
        ("tools: {x: read}", "'x' takes a mapping, not 'read'"),
        ("tools: [x]", "'tools' takes a mapping, not a list"),
        ("tools: {$input: {effect: read}}", "belong to FuseOne"),
        ("tools: {x: {effect: read, cost: .nan}}", "'cost' takes an amount"),
        ("tools: {x: {effect: read, cost: '1,50'}}", "no currency sign or comma"),
        ("tools: {x: {effect: read, deadline: 30}}", "a duration has a unit"),
        ("tools: {x: {effect: read, deadline: 2 months}}", "a duration has a unit"),
        ("tools: {x: {effect: read, external: maybe}}", "takes true or false"),
        ("tools: {x: {effect: read, labels: [two words]}}", "expected a name"),
        ("agents: {a: {deny: [mial]}}", "tool 'mial' is not declared"),
        ("agents: {a: {tools: 'look, mail'}}", "write a list as [one, another]"),
        ("agents: {a: {tools: [*_all]}}", "put quotes around a glob"),
        ("agents: {a: {ceilings: {turns: 1.5}}}", "takes a whole number"),
        ("agents: {a: {models: []}}", "would refuse every turn"),
        ("agents: {a: {providers: [p], models: [q/m]}}", "'q' is not among `providers`"),
        ("agents: {a: {stages: [{name: s}, {name: s}]}}", "stage 's' is defined twice"),
        ("rules: {taint: {then: block}}", "the name of a built-in check"),
        ("rules: {r: {then: block, agents: [nobody]}}", "agent 'nobody' is not declared"),
        ("rules:\n  r:\n    then: allow\n    when: !tainted\n", "reads '!tainted' as a tag"),
        ("rules:\n  r:\n    then: allow\n    when:\n", "'when' takes text, not nothing"),
        ('rules: {r: {then: ask, reason: "\\ud800"}}', "half of a surrogate pair"),
        ("rates: {currency: euros}", "three letters"),
        ("rates: {models: {gpt: {input: 1, output: 1}}}", "named provider/model"),
        ("tools:\n\tx: 1", "p.yaml:2:1: not valid YAML"),
        ("tools:\n\tx: 1", "not tabs"),
        ("```yaml\ntools: {}\n```\n", "Markdown fence"),
        ("tools:\xa0{x: {effect: read}}", "no-break spaces"),
        ("a: \x00", "p.yaml:1:4: YAML cannot hold the character"),
        ("a: " + "[" * 500, "nested deeper than 64 levels"),
    ],
)
def test_a_pack_with_no_meaning_is_refused_with_the_cause(text, cause):
    assert cause in errors(text)


def test_aliases_cannot_expand_without_bound():
    levels = [f"k{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    assert "more than 500000 values" in errors("\n".join(["k0: &a0 x", *levels]))
    chain = [f"k{n}: &a{n} [*a{n - 1}]" for n in range(1, 100)]
    assert "nested deeper" in errors("\n".join(["k0: &a0 x", *chain]))


LONG = "x" * 60_000


@pytest.mark.parametrize(
    "sources",
    [
        {"p.yaml": f"k: [&a {LONG}{', *a' * 100}]"},
        {"p.yaml": f"k: [&a {LONG}, &b [*a{', *a' * 9}]{', *b' * 9}]"},
        {"p.yaml": f"k: [&a {{? {LONG} : 1}}{', {<<: *a}' * 100}]"},
        {"p.yaml": f"k: [&a [{'{pattern: a},' * 100}]{', *a' * 200}]"},
        {f"p{n}.yaml": f"k{n}: [&a {LONG}{', *a' * 50}]" for n in range(2)},
        {"p.yaml": TOOLS, "p_test.yaml": f"k: [&a {LONG}{', *a' * 300}]"},
    ],
    ids=["text", "chain", "merge", "patterns", "files", "tests"],
)
def test_aliases_cannot_repeat_long_text_without_bound(sources):
    assert any("aliases repeat more than" in each.message for each in check_with_tests(sources))


def test_many_tools_may_share_one_long_schema():
    first = f"  t: &t {{effect: read, schema: {{description: {LONG[:10_000]}}}}}\n"
    others = "".join(f"  t{n}: *t\n" for n in range(300))

    assert len(compile_pack({"p.yaml": f"tools:\n{first}{others}"}).tools) >= 301


@pytest.mark.parametrize("sources", [{}, {"a.yaml": ""}, {"a_test.yaml": TOOLS}])
def test_an_empty_pack_never_goes_live(sources):
    with pytest.raises(PackError, match=r"no policy files|is empty"):
        compile_pack(sources)


def test_a_message_cannot_steer_a_terminal():
    assert "\x1b" not in errors('"\\e[2J": 1') + str(check_pack({"\x1b.yaml": "x: 1"})[0])


@pytest.mark.parametrize("name", ["a.b:c/d+e-f@g$", "-a", "a b", "é", "x" * 128, "x" * 129])
def test_names_are_those_that_the_api_takes(name):
    try:
        sendable = bool(msgspec.convert(name, Name))
    except msgspec.ValidationError:
        sendable = False
    problems = check_pack({"p.yaml": f"agents: {{'{name}': {{tools: []}}}}"})
    assert (problems == []) == sendable


def test_globs_are_expanded_and_deny_is_taken_out():
    a = agent("tools: ['mail*', look], deny: ['*_all']")
    assert (a.reach, a.denied) == ({"look", "mail"}, {"mail_all"})


def test_a_rule_with_no_lists_covers_all_and_rules_are_indexed_by_name():
    policy = compiled(
        "agents: {a: {}, b: {}}\nrules: {z: {then: ask}, y: {then: ask, tools: mail}}"
    )
    assert policy.rules["z"].agents == {"a", "b"}
    assert [rule.name for rule in policy.rules_by_tool["mail"]] == ["y", "z"]
    assert [rule.name for rule in policy.rules_by_tool["look"]] == ["z"]
    assert (policy.rules["y"].file, policy.rules["y"].line) == ("p.yaml", 2)


def test_ceilings_keep_their_defaults_and_their_maximum():
    assert agent("").ceilings == DEFAULT_CEILINGS
    a = agent("ceilings: {calls: 7}, max_ceilings: {cost: 2}")
    assert (a.ceilings.calls, a.ceilings.cost_micros, a.ceilings.turns) == (7, 2_000_000, 400)
    assert a.max_ceilings == {"cost": 2_000_000}


def test_continuations_leave_room_in_the_turns_ceiling():
    assert agent("continuations: true").ceilings.turns == 1600
    a = agent("continuations: {max: 1, turns: 10}")
    assert (a.continuations, a.ceilings.turns) == (Continuations(1, 10), 20)
    assert agent("continuations: true, ceilings: {turns: 5}").ceilings.turns == 5
    assert agent("continuations: false").continuations is None


@pytest.mark.parametrize(
    ("keys", "globs"),
    [
        ("", ()),
        ("providers: [p, q]", ("p/*", "q/*")),
        ("models: [m, p/n*]", ("*/m", "p/n*")),
        ("providers: [p, q], models: [m, q/a/b]", ("p/m", "q/m", "q/a/b")),
    ],
)
def test_models_and_providers_become_globs(keys, globs):
    assert agent(keys).models == globs


def test_memory_reaches_only_the_agent_that_asks_for_it_in_every_stage():
    policy = compiled("""
        agents:
          a: {tools: [look], memory: true, stages: [{name: s, tools: []}]}
          b: {tools: ['*']}
          c: {memory: true, deny: [$fuseone.memory.save]}
        """)
    assert policy.tools[MEMORY_FIND.name] is MEMORY_FIND
    assert policy.agents["a"].stages[0].reach == {MEMORY_FIND.name, MEMORY_SAVE.name}
    assert policy.agents["b"].reach == {"look", "mail", "mail_all"}
    assert policy.agents["c"].reach == {MEMORY_FIND.name}


def test_a_stage_cannot_widen_the_reach():
    a = agent("tools: [look, mail], stages: [{name: s, tools: ['mail*']}, {name: t}]")
    assert [stage.reach for stage in a.stages] == [{"mail"}, {"look", "mail"}]


@pytest.mark.parametrize(
    ("keys", "seconds"),
    [
        ("deadline: 90s", (90, 3600)),
        ("deadline: 1h30m", (5400, 5400)),
        ("max_deadline: 1 Minute", (60, 60)),
        ("deadline: 0.5h, max_deadline: 2 days", (1800, 172_800)),
    ],
)
def test_a_deadline_and_its_cap_stay_in_order(keys, seconds):
    tool = compiled(f"tools: {{x: {{effect: read, {keys}}}}}").tools["x"]
    assert (tool.deadline_s, tool.max_deadline_s) == seconds


def test_missing_cache_rates_follow_the_input_rate_and_prices_stay_exact():
    rates = compiled("""
        rates:
          currency: eur
          models: {p/a: {input: 0.0000001, output: 2}, p/b: {input: 1, output: 2, cache_write: 3}}
        """).rates
    tiny = Decimal("0.0000001")
    assert rates.currency == "EUR"
    assert rates.models == {"p/a": Rate(tiny, 2, tiny, tiny, tiny), "p/b": Rate(1, 2, 1, 3, 3)}


def test_budgets_and_retention_are_read_at_both_levels():
    policy = compiled("""
        budgets: {month: 100}
        retention_days: 90
        agents: {a: {budgets: {day: 0.5}, retention_days: 7}}
        """)
    assert (policy.budgets, policy.retention_days) == ({"month": 100_000_000}, 90)
    assert (policy.agents["a"].budgets, policy.agents["a"].retention_days) == ({"day": 500_000}, 7)


def test_values_as_people_type_them_mean_the_same():
    typed = "unattended: Write, self_approval: Yes, ask_at: '1.50', ceilings: {tokens: '2_000'}"
    clean = "unattended: write, self_approval: true, ask_at: 1.5, ceilings: {tokens: 2000}"
    assert agent(typed) == agent(clean)


def test_merge_keys_give_defaults():
    policy = compiled("tools: {x: &x {effect: read, cost: 1}, y: {<<: *x, effect: write}}")
    assert (policy.tools["y"].effect, policy.tools["y"].cost_micros) == ("write", 1_000_000)


def test_the_digest_follows_its_documented_recipe():
    recipe = blake3(b"fuseone.policy.v1\n6:a.yaml3:\xc3\xa9\n5:b.yml0:").hexdigest()
    assert pack_digest({"b.yml": "", "a.yaml": "\ufeffé\r\n", "a_test.yaml": "x"}) == recipe


def test_a_windows_copy_is_the_same_version(tmp_path):
    (tmp_path / "support.yaml").write_text(SUPPORT, encoding="utf-8-sig", newline="\r\n")
    assert load_pack(tmp_path).digest == load_pack(TEST_PACK).digest


def test_a_config_map_is_read_through_its_data_link(tmp_path):
    (tmp_path / "..2030_01").mkdir()
    (tmp_path / "..2030_01" / "a.yaml").write_text(TOOLS)
    (tmp_path / "..data").symlink_to("..2030_01")
    (tmp_path / "a.yaml").symlink_to("..data/a.yaml")
    (tmp_path / "removed.yaml").symlink_to("..data/removed.yaml")
    assert read_pack(tmp_path) == {"a.yaml": TOOLS}


def test_only_the_folders_own_policy_files_are_read(tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("a.YML", "a_test.yaml", ".#a.yaml", "a.yaml~", "old/b.yaml"):
        (tmp_path / name).write_text(TOOLS)
    assert list(read_pack(tmp_path)) == ["a.YML"]


def test_a_file_that_cannot_be_read_is_named_and_never_left_out(tmp_path):
    (tmp_path / "a.yaml").write_bytes(b"# ok\n# caf\xe9\n")
    (tmp_path / "b.yaml").symlink_to("gone")
    with pytest.raises(PackError) as refused:
        load_pack(tmp_path)
    assert f"{tmp_path}/a.yaml:2:1: the file is not UTF-8" in str(refused.value)
    assert f"{tmp_path}/b.yaml:1:1: cannot read the file" in str(refused.value)


KEYS = "tools agents rules rates models stages name when then effect a look stops_when ceilings"
KEYS += " instruction deny memory continuations providers max_ceilings labels schema cost <<"
WORDS = st.sampled_from([*KEYS.split(), "read", "block", "*", "true", "called.look > 0", ""])
TREES = st.recursive(
    WORDS | st.none() | st.integers(-1, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["tools", "agents", "rules", "rates"]), st.dictionaries(WORDS, TREES))
def test_any_shape_of_file_gives_diagnostics_and_check_agrees_with_the_loader(section, member):
    text = msgspec.json.encode({section: {"a": member}}).decode()
    sources = {"a.yaml": TOOLS + "agents: {b: {tools: ['*']}}", "p.yaml": text}
    found = [each for each in check_pack(sources) if each.severity == "error"]
    try:
        compile_pack(sources)
        refused = []
    except PackError as error:
        refused = error.diagnostics
    assert found == refused


def test_a_file_that_is_not_yaml_hides_only_the_errors_that_it_could_put_right():
    rule = "rules: {r: {then: block, tools: [look], when: called.look > 1, mod: monitor}}"

    problems = check_pack({"a.yaml": "tools: {look: [", "b.yaml": rule})

    assert [each.file for each in problems] == ["a.yaml", "b.yaml"]
    assert problems[1].message == "unknown key 'mod'"


@pytest.mark.parametrize("broken", ["then: deny", "then: block, when: 1 >"])
def test_a_broken_rule_casts_no_doubt_on_the_others(broken):
    rules = f"agents: {{a: {{tools: ['*']}}}}\nrules: {{r: {{{broken}}}, s: {{then: ask}}}}"

    assert [each.severity for each in check_pack({"t.yaml": TOOLS, "p.yaml": rules})] == ["error"]
