"""`fuseone feed`, killed and started again throughout a round."""

import json
import random
import threading

from tests.support.following import by_chain, stored_steps
from tests.support.forking import Forked
from tests.support.servers import FUSEONE


class Follower:
    def __init__(self, rig, seed):
        self._rig, self._random = rig, random.Random(seed)
        self._lines = rig.installation.folder / "feed.jsonl"
        self._log = rig.installation.folder / "feed.log"
        self._done = threading.Event()
        self._killer = threading.Thread(target=self._keep_killing)
        self._gave_up = False
        self.kills = 0

    def __enter__(self):
        self._killer.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._killer.join()

    def _start(self, *flags):
        url, token = f"http://127.0.0.1:{self._rig.port}", self._rig.tokens["auditor"]
        env = self._rig.installation.env | {"FUSEONE_URL": url, "FUSEONE_TOKEN": token}
        env["SSL_CERT_DIR"] = str(self._lines.parent)  # it would spend its short life loading them
        env.pop("SSL_CERT_FILE", None)
        return Forked([FUSEONE, "feed", "-o", str(self._lines), *flags], env, self._log, self._log)

    def _size(self):
        return self._lines.stat().st_size if self._lines.exists() else 0

    def _keep_killing(self):
        """Half the time just as the file grows, which is before the place is saved."""
        while not self._done.is_set():
            process, size = self._start(), self._size()
            while self._size() == size and process.poll() is None and not self._done.wait(0.005):
                pass
            self._done.wait(self._random.choice([0, self._random.uniform(0, 3)]))
            self._gave_up |= process.poll() is not None
            process.kill()
            process.wait()
            self.kills += 1

    def differences(self):
        """Between the file and the table, once the follower has been let finish."""
        url = self._rig.pair.primary.url
        before = stored_steps(url)
        if self._start("--once").wait(120) or self._gave_up:
            yield f"the follower gave up: {self._log.read_text()[-1000:]}"
            return
        followed = by_chain(map(json.loads, self._lines.read_bytes().splitlines()))
        after = stored_steps(url)  # a deadline may have passed meanwhile
        for run in before.keys() | followed.keys():
            steps = followed[run]
            if len(steps) < len(before[run]) or steps != after[run][: len(steps)]:
                yield f"{run} has {len(before[run])} steps, and gave {[s['seq'] for s in steps]}"
