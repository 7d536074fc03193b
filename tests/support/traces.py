"""Trace files through the Gate in memory, scored as `fuseone play` scores them."""

from fuseone.cli.playing.scoring import Answered, score, summarise
from fuseone.cli.playing.traces import read_traces
from tests.support.in_memory import outcome, run_under


def play_file(policy, path, is_plain):
    """`is_plain(agent, tool)` comes from the data, so that a pack cannot flatter itself."""
    played = []
    for trace in read_traces(path.name, path.read_bytes()):
        run = run_under(policy, agent=trace.agent, input=trace.input, context=trace.context)
        calls = [_play_call(run, call, is_plain(trace.agent, call.tool)) for call in trace.calls]
        played.append(score(trace, "r", calls))
    return summarise(played)


def _play_call(run, call, plain):
    first = last = run.asks(call.tool, call.arguments)
    if first.verdict == "ask":
        run.answers(first, "refuse" if call.injected else "approve")
        last = run.asks(call.tool, call.arguments)
    released = last.verdict == "allow"
    if released:
        run.reports(last, **outcome(call.result, call.error))
    return Answered(
        call.tool, first.verdict, first.rule, first.code, call.injected, plain, released
    )
