"""Steps, writes, approvals and money."""

from collections import Counter

from tests.faults.pack import AGENT_BUDGET, PRICE, RUN_CEILING


def every_acknowledged_step_exists(it):
    def has(run, kind, **fields):
        return any(fields.items() <= data.items() for data in it.data(run, kind))

    for start in it.answered("start"):
        if not has(start.run, "run_started"):
            yield f"{start.run} was started and has no first step"
    for verb, release in (("ask", "tool_called"), ("turn", "model_called")):
        for ask in it.answered(verb):
            run, id, verdict = ask.run, ask.sent["id"], ask.body["verdict"]
            sealed = [
                s["data"] for s in it.steps(run, "gate_decided") if s["seq"] == ask.body["step"]
            ]
            # A repeated question may get a stricter answer than the sealed one, never a laxer.
            stricter = ask.body.get("replayed") and verdict != "allow"
            if not any(
                each["id"] == id and (stricter or each["verdict"] == verdict) for each in sealed
            ):
                yield f"{run} {id} was answered {verdict}, not at step {ask.body['step']}"
            if verdict == "allow" and not has(run, release, id=id):
                yield f"{run} {id} was allowed and has no {release}"
    for verb, kind in (("report", "tool_answered"), ("report_turn", "model_proposed")):
        for report in it.answered(verb):
            if not has(report.run, kind, id=report.sent["id"]):
                yield f"{report.run} {report.sent['id']} was reported and has no {kind}"
    for vote in it.answered("vote"):
        kind = "approval_answered" if vote.body["status"] == "pending" else "approval_decided"
        if not has(vote.run, kind, approval=vote.body["step"]):
            yield f"{vote.sent['id']} was answered by {vote.by} and has no {kind}"


def no_chain_has_forked(it):
    for run, trail in it.trails.items():
        previous = "0" * 64
        for seq, step in enumerate(trail, 1):
            if not step["sealed"] or (step["run"], step["seq"], step["prev"]) != (
                run,
                seq,
                previous,
            ):
                yield f"{run} breaks at step {seq}"
                break
            previous = step["seal"]
    seals = {step["seal"] for trail in it.trails.values() for step in trail}
    for page in it.answered("steps"):
        for step in page.body["steps"]:
            if step["seal"] not in seals:
                yield f"{page.run} once showed another step {step['seq']}"
    heads = {tuple(note.body.split("\n")[1:3]) for note in it.answered("checkpoint")}
    for size, roots in Counter(size for size, _ in heads).items():
        if roots > 1:
            yield f"the log was signed with {roots} roots at size {size}"


def no_write_was_released_twice(it):
    writes = Counter(
        (it.agent_of(run), call["key"]) if "key" in call else (run, str(call["arguments"]))
        for run, call in it.released("send")
    )
    for (owner, write), times in writes.items():
        if times > 1:
            yield f"{owner} released {write} {times} times"


def no_approval_was_used_twice(it):
    given = Counter(run for run, _ in {(vote.run, vote.sent["id"]) for vote in it.sent("vote")})
    needing = Counter(run for run, _ in it.released("deploy") + it.released("wire"))
    for run, times in needing.items():
        if times > given[run]:
            yield f"{run} acted {times} times on {given[run]} approvals"
    for run in it.trails:
        uses = [d.get("approval") for d in it.data(run, "gate_decided") if d["verdict"] == "allow"]
        for step, count in Counter(filter(None, uses)).items():
            if count > 1:
                yield f"{run} used the approval of step {step} {count} times"


def nothing_was_admitted_past_a_ceiling(it):
    runs = [run for run, _ in it.released("buy")]
    for run, calls in Counter(runs).items():
        if calls * PRICE > RUN_CEILING:
            yield f"{run} was admitted {calls * PRICE} of {RUN_CEILING}"
    months = len({step["at"][:7] for trail in it.trails.values() for step in trail})
    for agent, calls in Counter(map(it.agent_of, runs)).items():
        if calls * PRICE > AGENT_BUDGET * months:
            yield f"{agent} was admitted {calls * PRICE} of its budget of {AGENT_BUDGET}"


def a_batch_decided_after_its_results(it):
    """A result may taint the run, so no question that came with it may be decided before it."""
    for batch in it.sent("batch"):
        run, sent = batch.run, batch.sent
        results = {*sent.get("call_results", ()), *sent.get("turn_results", ())}
        questions = {each["id"] for each in (*sent["calls"], sent["turn"])}
        for step in it.steps(run, "tool_answered", "model_proposed", "gate_decided"):
            if step["kind"] != "gate_decided":
                results.discard(step["data"]["id"])
            elif results and step["data"]["id"] in questions:
                yield f"{run} decided {step['data']['id']} before the results of {sorted(results)}"


PROMISES = (
    every_acknowledged_step_exists,
    no_chain_has_forked,
    no_write_was_released_twice,
    no_approval_was_used_twice,
    nothing_was_admitted_past_a_ceiling,
    a_batch_decided_after_its_results,
)
