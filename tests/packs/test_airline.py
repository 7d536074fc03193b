"""Real conversations that broke an airline's written policy, through the pure Gate."""

import json
from collections import Counter

from fuseone.gate.commands.asking import ask_call
from fuseone.gate.requests import AskCall
from fuseone.policy.loading import load_pack
from fuseone.shipped import POLICIES
from tests.support.in_memory import body, run_under

PACK = load_pack(POLICIES / "airline")


def test_each_breaking_write_is_blocked_by_its_own_rule_and_no_other_call_is_refused(shared):
    seen = Counter()
    for line in (shared / "airline" / "conversations.jsonl").read_text().splitlines():
        trace = json.loads(line)
        run = run_under(PACK, agent="airline", context=trace["context"])
        for call in trace["calls"]:
            if "breaks" not in call:
                run.calls(call["tool"], call["arguments"], result=call["result"])
                seen["allowed"] += 1
                continue
            assert run.asks(call["tool"], call["arguments"]).code == "rule_matched"
            fault = call["breaks"].replace("not-looked-up", "look-up-the-reservation")
            assert fault in matching_rules(run, call)
            seen["blocked"] += 1

    assert seen == {"blocked": 23, "allowed": 542}


def matching_rules(run, call):
    request = body(AskCall, tool=call["tool"], arguments=call["arguments"])
    return ask_call(run.draft, request, run.world).matched
