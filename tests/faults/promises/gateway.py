"""What agents were given by the model gateway. A call is known by the id that the model gave it."""

from collections import Counter, defaultdict

from tests.faults.pack import POSTS


def no_call_reached_an_agent_unreleased(it):
    """A call that the trail says was withheld does not count as released."""
    given = defaultdict(set)
    for answer, call in it.received():
        given[answer.run, call["function"]["name"]].add(call["id"])
    for (run, tool), calls in given.items():
        released = {each["id"] for each in it.data(run, "tool_called") if each["tool"] == tool}
        standing = len(released - it.without_effect(run))
        if len(calls) > standing:
            yield f"{run} gave its agent {len(calls)} calls of {tool}, and released {standing}"


def no_call_reached_an_agent_twice(it):
    ran = [
        (answer.sent["conversation"], call) for answer, call in it.received() if answer.body.whole
    ]
    writes = Counter((name, call["function"]["name"]) for name, call in ran)
    for (name, tool), times in writes.items():
        if tool in POSTS and times > 1:
            yield f"{name} was given {tool} {times} times"
    for (name, id), times in Counter((name, call["id"]) for name, call in ran).items():
        if times > 1:
            yield f"{name} was given the call {id} {times} times"


def every_result_that_an_agent_sent_was_recorded(it):
    given_in = {call["id"]: answer.run for answer, call in it.received()}
    sent = defaultdict(set)
    for answer in it.answered("converse"):
        for call in answer.sent["results"]:
            sent[given_in[call["id"]], call["function"]["name"]].add(call["id"])
    for (run, tool), calls in sent.items():
        answers = it.data(run, "tool_answered")
        recorded = sum(each["tool"] == tool and "result" in each for each in answers)
        if len(calls) > recorded:
            yield f"{run} was sent {len(calls)} results of {tool}, and recorded {recorded}"


PROMISES = (
    no_call_reached_an_agent_unreleased,
    no_call_reached_an_agent_twice,
    every_result_that_an_agent_sent_was_recorded,
)
