"""A round: clients work, faults strike in a seeded order, and then the promises are checked."""

import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

from tests.faults.follower import Follower
from tests.faults.promises import PROMISES
from tests.faults.promises.evidence import Evidence
from tests.faults.waiting import PATIENCE_S, within
from tests.faults.workload import Workload

DECISIONS_AFTER_A_FAULT = 3


@dataclass(frozen=True)
class Report:
    faults: Counter  # by kind
    felt: Counter  # those that cost some request its answer
    verdicts: Counter  # by tool, verdict and code, as clients were told
    counts: dict  # what else shows that the promises were put to the test
    breaches: dict  # promise -> what broke it; empty if all were kept


class Round:
    def __init__(self, rig, work, seed):
        self._rig, self._work, self._random = rig, work, random.Random(seed)
        self._follower = Follower(rig, seed)
        self._struck, self._felt = Counter(), Counter()

    def play(self, faults, watch=iter):
        """`watch` wraps the iteration over the shuffled faults, and may end it early."""
        with self._follower.being_killed():
            for fault in watch(self._random.sample(faults, len(faults))):
                outages = self._work.record.outages
                fault(self._rig, self._work, self._random)
                self._rig.await_ready()
                self._await_decisions()
                self._struck[fault.__name__] += 1
                self._felt[fault.__name__] += self._work.record.outages > outages
            self._await(self._work.rest, "The clients never came to rest")

    def _await_decisions(self):
        record = self._work.record
        goal = record.decided + DECISIONS_AFTER_A_FAULT

        def decided():
            if record.decided < goal:
                self._work.keep_on()
            return record.decided >= goal

        self._await(decided, "The service stopped deciding")

    def _await(self, condition, otherwise):
        if not within(PATIENCE_S, condition):
            latest = "\n".join(map(str, self._work.record.answers[-10:]))
            raise AssertionError(f"{otherwise}. The last answers:\n{latest}")

    def judge(self):
        """All that has been played so far."""
        rig, work = self._rig, self._work
        it = Evidence(rig.pair.primary.url, work.record, rig.principals, work.agent_of)
        breaches = {promise.__name__: list(promise(it)) for promise in PROMISES}
        breaches["verify_passes"] = list(filter(None, [self._verify(it)]))
        breaches["the_feed_gave_every_step_once"] = list(self._follower.differences())
        asks = it.answered("ask")
        return Report(
            faults=self._struck.copy(),
            felt=self._felt.copy(),
            verdicts=Counter((a.sent["tool"], a.body["verdict"], a.body["code"]) for a in asks),
            counts=_counts(it) | {"kills of the feed's follower": self._follower.kills},
            breaches={promise: found for promise, found in breaches.items() if found},
        )

    def _verify(self, it):
        """Against the latest checkpoint that a client kept, so that a lost tail shows too."""
        if not (notes := [note.body for note in it.answered("checkpoint")]):
            return self._rig.command("verify")
        kept = self._rig.folder / "kept.checkpoint"
        kept.write_text(max(notes, key=lambda note: int(note.split("\n")[1])))
        return self._rig.command("verify", "--since", kept)


def _counts(it):
    asks, votes = it.answered("ask"), it.sent("vote")
    refused = Counter(vote.body["code"] for vote in votes if 400 <= vote.status < 500)
    return {
        "requests": it.record.requests,
        "outages met": it.record.outages,
        "decisions": len(asks),
        "decisions sealed before their answer was lost": sum(
            ask.body.get("replayed", False) for ask in asks
        ),
        "batches answered": len(it.answered("batch")),
        "shares of limits given back": sum("error" in each.sent for each in it.answered("report")),
        "second votes turned away": refused["already_answered"],
        "outsiders' votes turned away": refused["not_an_approver"],
        "answers from the gateway": len(it.answered("converse")),
        "calls that reached an agent": len({call["id"] for _, call in it.received()}),
        "steps": sum(map(len, it.trails.values())),
    }


@contextmanager
def a_round(rig, seed):
    with Workload(rig, seed) as work:
        yield Round(rig, work, seed)
