"""Limits across runs. Their windows are longer than any round."""

import json
from collections import Counter, defaultdict

from tests.faults.pack import CREDIT_A_CUSTOMER, REFUNDS_AN_ORDER

MICROS = 1_000_000


def nothing_was_admitted_past_a_limit(it):
    """By what clients asked for and agents were given, whatever the Gate says that it counted."""
    failed = {(each.run, each.sent["id"]) for each in it.sent("report") if "error" in each.sent}
    refunds = defaultdict(set)
    for run, call in it.released("refund"):
        if (run, call["id"]) not in failed:
            refunds[call["arguments"]["order"]].add(call["id"])
    for answer, call in it.received():
        if call["function"]["name"] == "refund" and answer.body.whole:
            refunds[json.loads(call["function"]["arguments"])["order"]].add(call["id"])
    for order, calls in refunds.items():
        if len(calls) > REFUNDS_AN_ORDER:
            yield f"{order} was refunded {len(calls)} times"

    voted = {vote.sent["id"] for vote in it.sent("vote")}
    asks = [ask for ask in it.answered("ask") if ask.body.get("approval") in voted]
    approved = {ask.sent["arguments"].get("n") for ask in asks}
    credit = Counter()
    for run, call in it.released("credit"):
        if (run, call["id"]) not in failed and call["arguments"]["n"] not in approved:
            credit[call["arguments"]["customer"]] += call["arguments"]["amount"]
    for customer, total in credit.items():
        if total > CREDIT_A_CUSTOMER:
            yield f"{customer} was credited {total} that nobody approved"


def limits_count_what_the_trail_shows(it):
    sealed, counters = Counter(), defaultdict(set)
    for run in it.trails:
        failed = it.without_effect(run)
        for decided in it.data(run, "gate_decided"):
            if decided["verdict"] != "allow" or decided.get("tool") not in ("refund", "credit"):
                continue
            [count] = decided["counts"]
            arguments = it.asked.get((run, decided["id"]), {}).get("arguments", {})
            if decided["id"] not in failed:
                sealed[count["counter"]] += arguments.get("amount", 1) * MICROS
            if key := arguments.get("order") or arguments.get("customer"):
                counters[count["limit"], key].add(count["counter"])
    for key, names in counters.items():
        if len(names) > 1:
            yield f"{key} is counted in {len(names)} places"
    for counter in sealed.keys() | it.counters.keys() | it.shares.keys():
        stored = (it.counters.get(counter, 0), it.shares.get(counter, 0))
        if stored != (sealed[counter],) * 2:
            yield f"the trail gives {counter} {sealed[counter]}; its total and shares are {stored}"


PROMISES = (nothing_was_admitted_past_a_limit, limits_count_what_the_trail_shows)
