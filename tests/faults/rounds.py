"""A round: clients work, faults strike in a seeded order, and then the promises are checked."""

import random
from collections import Counter
from dataclasses import dataclass

from tests.faults.follower import Follower
from tests.faults.promises import PROMISES, answered, read_trails
from tests.faults.workload import Workload
from tests.support.servers import eventually

CLIENTS = 8
DECISIONS_BETWEEN_FAULTS = 30


@dataclass(frozen=True)
class Report:
    faults: Counter  # by kind
    verdicts: Counter  # by tool, verdict and rule
    requests: int
    unanswered: int
    replayed: int
    steps: int
    follower_kills: int
    breaches: dict  # promise -> what broke it; empty if all were kept


def play_round(rig, seed, faults, watch=iter):
    """`watch` wraps the iteration over the shuffled faults, and may end it early."""
    chance, struck = random.Random(seed), []
    with Follower(rig, seed) as follower, Workload(rig.port, rig.tokens, seed, CLIENTS) as workload:
        _await_progress(workload)
        for fault in watch(chance.sample(faults, len(faults))):
            fault(rig, chance)
            rig.await_ready()
            _await_progress(workload)
            struck.append(fault)
    return _judge(rig, workload.answers, struck, follower)


def _await_progress(workload):
    goal = workload.decided + DECISIONS_BETWEEN_FAULTS
    try:
        eventually(lambda: workload.decided >= goal, 60)
    except AssertionError:
        latest = "\n".join(map(str, workload.answers[-10:]))
        raise AssertionError(f"The service stopped deciding. Its last answers:\n{latest}") from None


def _judge(rig, answers, faults, follower):
    trails = read_trails(rig.pair.primary.url)
    breaches = {promise.__name__: list(promise(answers, trails)) for promise in PROMISES}
    breaches["verify_passes"] = list(_verify(rig, answers))
    breaches["the_feed_gave_every_step_once"] = list(follower.differences())
    asks = answered(answers, "ask")
    return Report(
        faults=Counter(fault.__name__ for fault in faults),
        verdicts=Counter((a.sent["tool"], a.body["verdict"], a.body["rule"]) for a in asks),
        requests=len(answers),
        unanswered=sum(not 0 < answer.status < 500 for answer in answers),
        replayed=sum(ask.body.get("replayed", False) for ask in asks),
        steps=sum(map(len, trails.values())),
        follower_kills=follower.kills,
        breaches={promise: found for promise, found in breaches.items() if found},
    )


def _verify(rig, answers):
    """Against the latest checkpoint that a client kept, so that a lost tail shows too."""
    notes = [note.body for note in answered(answers, "checkpoint")]
    kept = rig.installation.folder / "kept.checkpoint"
    kept.write_text(max(notes, key=lambda note: int(note.split("\n")[1])))
    verified = rig.installation.run("verify", "--since", kept)
    if verified.returncode:
        yield f"exit {verified.returncode}: {(verified.stdout + verified.stderr)[-1000:]}"
