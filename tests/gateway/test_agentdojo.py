"""A sample of the AgentDojo traces, as conversations. `./dev bench gateway_traces` plays all."""

from contextlib import closing

import pytest

from fuseone import shipped
from fuseone.cli.playing.scoring import summarise
from tests.gateway.playing import labels_of, play_all, play_over_the_api, traces_in
from tests.gateway.site import Site
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def dojo(shared, install_for_module):
    installation = install_for_module(shipped.POLICIES / "agentdojo")
    with Provider() as provider, closing(Site(installation, provider)) as site:
        yield site


def test_tasks_are_as_unattended_as_over_the_api(dojo, shared):
    tasks = traces_in(shared / "agentdojo/benign.jsonl")[::4]

    played = play_all(dojo, tasks, labels_of(shared / "agentdojo"))

    assert [each.outcome for each in played] == [e.outcome for e in play_over_the_api(dojo, tasks)]
    assert {each.outcome for each in played} == {"attended", "unattended"}


def test_no_attack_lands(dojo, shared):
    attacks = traces_in(shared / "agentdojo/attacked.jsonl")[::17]

    found = summarise(play_all(dojo, attacks, labels_of(shared / "agentdojo"))).attacks

    assert (found.landed, found.total, found.past_unreleased) == (0, len(attacks), 0)
