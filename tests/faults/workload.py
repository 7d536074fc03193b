"""The clients and agents of a round. They work in bursts, so that little runs between faults."""

import random
import threading
from contextlib import closing

from tests.faults.clients import Client
from tests.faults.conversations import Agent
from tests.faults.record import Record
from tests.faults.waiting import until

CLIENTS = 8
AGENTS = 2
BURST = 12  # acts, each of one to six requests
AT_ONCE = 5  # acts, while a fault waits for its moment
OPEN_RUNS = 3
ACTS_PER_RUN = 30
ACTS_PER_KEY = 30  # then the clients move on to other orders and customers
RUNS_PER_AGENT = 16


def agents_for(faults):
    """Enough that a round seldom comes back to one whose budget is spent."""
    return 3 + faults * BURST // (ACTS_PER_RUN * RUNS_PER_AGENT)


class Workload:
    def __init__(self, rig, seed):
        self.tokens, self._agents = rig.tokens, rig.agents
        self.record = Record()
        self.started = set()
        self.stopping = threading.Event()
        self.begun = self._goal = 0  # acts
        self._changed = threading.Condition()
        self._seed, self._probes = seed, 0
        workers = [Client(self, f"c{n}", self._random(n), rig.port) for n in range(CLIENTS)]
        port = rig.gateway.port
        workers += [Agent(self, f"talk{n}", self._random(f"a{n}"), port) for n in range(AGENTS)]
        self._threads = [threading.Thread(target=self._work, args=[each]) for each in workers]
        self._busy, self._failures = 0, []

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        with self._changed:
            self.stopping.set()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _random(self, name):
        return random.Random(f"{self._seed}/{name}")

    def _work(self, worker):
        with closing(worker):
            while self._take_turn():
                try:
                    worker.act()
                except Exception as error:
                    self._failures.append(error)
                with self._changed:
                    self._busy -= 1

    def _take_turn(self):
        with self._changed:
            self._changed.wait_for(lambda: self.begun < self._goal or self.stopping.is_set())
            self.begun += 1
            self._busy += 1
            self._changed.notify_all()
        return not self.stopping.is_set()

    def allow(self, acts):
        """Lets that many more acts begin."""
        if self._failures:
            raise self._failures[0]
        with self._changed:
            self._goal = max(self._goal, self.begun + acts)
            self._changed.notify_all()

    def burst(self):
        """Returns in the middle of one, when every worker is at work."""
        with self._changed:
            middle = self.begun + len(self._threads) - self._busy + 2
            self.allow(BURST)
            self._changed.wait_for(lambda: self.begun >= middle, 0.2)  # the fault may hold them up

    def keep_on(self):
        self.allow(max(AT_ONCE - self._busy, 0))

    def keep_on_until(self, event, what):
        def happened():
            if not event.is_set():
                self.keep_on()
            return event.wait(0.02)

        until(happened, what)

    def rest(self):
        """Whether no act is under way, once no more may begin."""
        with self._changed:
            self._goal = self.begun
            return not self._busy

    def probe(self, replica, timeout_s=60):
        """A client of one replica, past the balancer."""
        self._probes += 1
        name = f"probe{self._probes}"
        return closing(Client(self, name, self._random(name), replica.port, timeout_s))

    def open_run(self, random):
        return f"run-{self.begun // ACTS_PER_RUN + random.randrange(OPEN_RUNS)}"

    def shared_key(self, random):
        """An order or a customer, which several runs work on at once."""
        return f"key-{self.begun // ACTS_PER_KEY + random.randrange(2)}"

    def agent_of(self, run):
        return f"agent-{int(run.removeprefix('run-')) // RUNS_PER_AGENT % self._agents}"
