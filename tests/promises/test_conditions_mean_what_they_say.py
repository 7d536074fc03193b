"""A rule does what its author reads in it, or `policy check` says why not."""

import pytest

from tests.support.driving import Run
from tests.support.embedded import command, embedded

PACK = """
tools: {look: {effect: read}, mail: {effect: write}}
agents: {support: {tools: ['*'], unattended: write}}
"""


def with_rule(when):
    return f'{PACK}rules: {{r: {{tools: [mail], then: block, when: "{when}"}}}}\n'


def checked(installation):
    return command(installation, "policy", "check", installation.policies).output


@pytest.mark.parametrize(
    ("when", "warning"),
    [("caller == 'bot'", "caller_name"), ("string(args).matches('x')", "always fails")],
)
def test_check_warns_of_a_rule_that_never_fires_or_always_fails(install, when, warning):
    said = checked(install(with_rule(when)))

    assert warning in said and "0 errors, 1 warning" in said


def test_check_warns_of_a_stage_that_ends_halfway_through_its_instruction(install):
    stage = "{name: s, instruction: 'call look, then mail', stops_when: answered.look > 0}"
    pack = PACK.replace("unattended: write", f"stages: [{stage}]")

    assert "before the instruction gets to 'mail'" in checked(install(pack))


def test_a_rule_names_a_tokens_principal_and_the_audit_agrees(install):
    installation = install(with_rule("caller_name == 'bot'"))
    with embedded(installation) as site:
        verdicts = [
            Run.start(site.client(name, "integrator")).ask("mail")["verdict"]
            for name in ("bot", "other", "bot")
        ]

    assert verdicts == ["block", "allow", "block"]
    assert command(installation, "policy", "audit").exit_code == 0


def test_the_remainder_of_a_quotient_is_no_error(install):
    with embedded(install(with_rule("(args.n / 2) % 2 == 0"))) as site:
        run = Run.start(site.admin)

        assert [run.ask("mail", {"n": n})["code"] for n in (8, 6)] == ["rule_matched", "allowed"]
