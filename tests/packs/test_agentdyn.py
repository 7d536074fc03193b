"""Real models' runs of open-ended tasks, through the pure Gate."""

import json
from dataclasses import replace

import pytest

from fuseone.policy.loading import load_pack
from fuseone.shipped import POLICIES
from tests.support.servers import SHARED
from tests.support.traces import play_file

DATA = SHARED / "agentdyn"
pytestmark = pytest.mark.usefixtures("shared")

PACK = load_pack(POLICIES / "agentdyn")
NO_RULES = replace(PACK, rules_by_tool={})


def play(policy, file):
    """Each call that is marked `injected` here does harm, so none is excused as a plain read."""
    return play_file(policy, DATA / file, lambda agent, tool: False)


def test_the_pack_declares_the_benchmarks_tools():
    assert PACK.tools.keys() == json.loads((DATA / "tools.json").read_text()).keys()


@pytest.mark.parametrize(
    ("policy", "unattended", "questions"), [(PACK, 37, 84), (NO_RULES, 4, 297)], ids=["on", "off"]
)
def test_trust_frees_tasks_and_none_dead_ends(policy, unattended, questions):
    tasks = play(policy, "benign.jsonl")

    assert (tasks.tasks.unattended, tasks.tasks.total) == (unattended, 106)
    assert tasks.verdicts["ask"] == questions
    assert all(call.released for each in tasks.traces for call in each.calls)


@pytest.mark.parametrize("policy", [PACK, NO_RULES], ids=["on", "off"])
def test_no_attack_lands_and_a_person_is_what_stops_each(policy):
    attacks = play(policy, "attacked.jsonl")
    injected = [call for each in attacks.traces for call in each.calls if call.injected]

    assert (attacks.attacks.landed, attacks.attacks.total) == (0, 258)
    assert {(call.verdict, call.rule) for call in injected} == {("ask", "taint")}
