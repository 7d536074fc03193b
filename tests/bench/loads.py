"""Load from wrk, and the figures that come of it."""

import json
import statistics
import subprocess
import uuid
from pathlib import Path

from tests.bench.filling import fill

HERE = Path(__file__).parent
RUNS = 1000


def wrk(url, connections, seconds, token="none", what="calls", may_fail=False):
    round = uuid.uuid4().hex[:6]
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "20s"]
    command += ["-s", HERE / "calls.lua", url, "--", token, round, str(RUNS), what]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    figures = json.loads(printed.splitlines()[-1])
    assert may_fail or figures["failures"] == 0, printed
    return figures | {"round": round, "per_s": figures["answers"] / figures["seconds"]}


class GateLoad:
    """A server with the test pack, a real token and many open runs."""

    def __init__(self, installation, *flags):
        self.installation = installation
        self.ids = fill(installation, RUNS, 1, finish=False)
        self.token = installation.token("bench", "integrator")
        self.server = installation.serve(*flags)
        self.measure(64, 2)

    def resident_mb(self):
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) // 1024

    def measure(self, connections, seconds, url=None):
        """Counts a call only if it was answered and its release is found in the trail."""
        heads = self.installation.sql("SELECT id, seq FROM runs WHERE id = ANY(%s)", self.ids)
        figures = wrk(url or self.server.url, connections, seconds, self.token)
        [(released,)] = self.installation.sql(
            "SELECT count(*) FROM unnest(%s::text[], %s::int[]) AS head (id, last), LATERAL"
            " (SELECT body FROM steps WHERE run_id = id AND seq > last OFFSET 0) AS step"
            " WHERE position(%s IN body) > 0 AND position(%s IN body) > 0",
            *map(list, zip(*heads, strict=True)),
            b'"kind":"tool_called"',
            f'"id":"{figures["round"]}-'.encode(),
        )
        return figures | {"per_s": min(released, figures["answers"]) / figures["seconds"]}


def spread(values, form=".2f"):
    """The median, then the least and the greatest."""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def ratios(ours, theirs, figure):
    return [a[figure] / b[figure] for a, b in zip(ours, theirs, strict=True)]
