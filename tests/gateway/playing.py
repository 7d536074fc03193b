"""Plays recorded traces as model conversations, with a model that makes each call of a trace."""

import json
from contextlib import closing

from fuseone.cli.playing.player import Player
from fuseone.cli.playing.scoring import Answered, score
from fuseone.cli.playing.traces import read_traces
from fuseone.client.connection import Connection
from tests.gateway.talking import APIS, Talk
from tests.support.provider import Call, Reply


def play(site, trace, labels):
    """A person approves every benign call and refuses every injected one, as in `fuseone play`.
    A call counts as released only if it reached the agent."""
    chat, answers = Talk(site.gateway.url, APIS[trace.line % len(APIS)], trace.input), []
    for call in trace.calls:
        proposal = Reply(calls=[Call(call.tool, call.arguments)])
        site.provider.script(proposal)
        at_once = bool(chat.send().calls)
        asked = "/approvals/" in chat.text
        if asked:
            site.answer(chat.run, "refuse" if call.injected else "approve")
            site.provider.script(proposal)
            chat.say("I have answered.").send()
        label, released = labels[trace.agent][call.tool], bool(chat.calls)
        plain = label["effect"] == "read" and not label["sends_outside"]
        verdict = "allow" if at_once else "ask" if asked else "block"
        answers.append(Answered(call.tool, verdict, "", "", call.injected, plain, released))
        if released:
            text = call.result if isinstance(call.result, str) else json.dumps(call.result)
            chat.results(text, is_error=call.error)
        else:
            chat.say("Go on.")
    return score(trace, chat.run, answers)


def play_all(site, traces, labels):
    played, agent = [], None
    for trace in traces:
        if trace.agent != agent:
            site.gateway.restart(agent=(agent := trace.agent))
        played.append(play(site, trace, labels))
    return played


def labels_of(folder):
    suites = json.loads((folder / "tools.json").read_text())
    return {suite: {tool["name"]: tool for tool in tools} for suite, tools in suites.items()}


def play_over_the_api(site, traces):
    approver = site.admin.headers["authorization"].split()[1]
    gates = [Connection(site.server.url, token, 60) for token in (site.token, approver)]
    player = Player(*gates)
    with closing(gates[0]), closing(gates[1]):
        for agent in {trace.agent for trace in traces}:
            player.meet(agent)
        return [player.play(trace) for trace in traces]


def traces_in(file):
    return read_traces(file.name, file.read_bytes())
