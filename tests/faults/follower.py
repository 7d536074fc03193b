"""`fuseone feed`, killed and started again for as long as faults strike."""

import json
import random
import threading
from contextlib import contextmanager

from tests.faults.rig import Program
from tests.support.following import by_chain, stored_steps


class Follower:
    def __init__(self, rig, seed):
        self._rig, self._random = rig, random.Random(seed)
        self._lines = rig.folder / "feed.jsonl"
        self._program = Program(rig, "feed", ["feed", "-o", self._lines], rig.env_of("auditor"))
        self._gave_up = False
        self.kills = 0

    @contextmanager
    def being_killed(self):
        done = threading.Event()
        killer = threading.Thread(target=self._keep_killing, args=[done])
        killer.start()
        try:
            yield
        finally:
            done.set()
            killer.join()

    def _size(self):
        return self._lines.stat().st_size if self._lines.exists() else 0

    def _keep_killing(self, done):
        """Half the time just as the file grows, which is before the place is saved."""
        while not done.is_set():
            process = self._program.start()
            done.wait(self._random.uniform(0, 4))
            size = self._size()
            for _ in range(self._random.choice([0, 1000])):
                if self._size() != size or done.wait(0.002):
                    break
            self._gave_up |= process.poll() is not None
            process.kill()
            self.kills += 1

    def differences(self):
        """Between the file and the table, once the follower has been let finish."""
        url = self._rig.pair.primary.url
        before = stored_steps(url)
        if self._program.start("--once").wait(300) != 0 or self._gave_up:
            yield f"the follower gave up: {self._program.log}"
            return
        followed = by_chain(map(json.loads, self._lines.read_bytes().splitlines()))
        after = stored_steps(url)  # a deadline may have passed meanwhile
        for run in before.keys() | followed.keys():
            steps = followed[run]
            if len(steps) < len(before[run]) or steps != after[run][: len(steps)]:
                yield f"{run} has {len(before[run])} steps, and gave {[s['seq'] for s in steps]}"
