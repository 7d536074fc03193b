"""A whole turn with one tool call through the Python client, against release 1.0.0.

Each release's client talks to its own server, in alternating rounds on the same cores and pack.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.loads import ratios, spread
from tests.bench.release import RELEASE_COMMIT, serving, unpack_release
from tests.support.servers import REPOSITORY

AGENT = Path(__file__).with_name("turn_agent.py")
WAYS = {  # the release, and whether the loop is inside `run.batch()`
    "1.0.0": ("1.0.0", False),
    "today, the same program": ("today", False),
    "today, in run.batch()": ("today", True),
}


@contextmanager
def agent_of(source, folder, pack):
    """Gives a function that measures one round."""
    with serving(source, folder, pack) as worker:
        gate = {"FUSEONE_URL": f"http://127.0.0.1:{worker.port}", "FUSEONE_TOKEN": worker.token}
        env = os.environ | gate | {"PYTHONPATH": str(source)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-P", AGENT], env=env, **pipes) as agent:
            assert Path(agent.stdout.readline()).is_relative_to(source)

            def measure(**options):
                print(json.dumps(options), file=agent.stdin, flush=True)
                return json.loads(agent.stdout.readline())

            measure(seconds=0.5, batched=False, asynchronous=True)
            yield measure


def report(figures):
    print("Each figure is the median of the rounds, then the least and the greatest.")
    titles = {"turn_us": "A turn with one call, µs", "client_us": "Of which the client's CPU, µs"}
    for asynchronous in (False, True):
        for figure, title in titles.items():
            print(f"{title}, {'asyncio' if asynchronous else 'blocking'}")
            for way in WAYS:
                rounds = figures[way, asynchronous]
                own = spread([each[figure] for each in rounds], ".0f")
                ratio = spread(ratios(rounds, figures["1.0.0", asynchronous], figure))
                print(f"  {way:<26}{own:<24}against 1.0.0: {ratio}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--release", type=Path, help=f"a checkout of it (default: {RELEASE_COMMIT})"
    )
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=0.2)
    options = parser.parse_args()
    with TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        release = (options.release or unpack_release(folder / "release")).resolve()
        pack = shutil.copytree(release / "policies/starter", folder / "pack")
        agents = {
            name: stack.enter_context(agent_of(source, folder / name, pack))
            for name, source in {"1.0.0": release, "today": REPOSITORY}.items()
        }
        figures = {(way, asynchronous): [] for asynchronous in (False, True) for way in WAYS}
        for round in range(options.rounds):
            for way, asynchronous in reversed(figures) if round % 2 else figures:
                name, batched = WAYS[way]
                figures[way, asynchronous].append(
                    agents[name](
                        seconds=options.seconds, batched=batched, asynchronous=asynchronous
                    )
                )
    report(figures)


if __name__ == "__main__":
    main()
