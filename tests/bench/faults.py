"""A long round of the fault harness: ./dev bench faults [--faults N] [--seed N] [--break NAME]"""

import argparse
import itertools
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from rich.progress import track

from tests.faults.breakages import BREAKAGES
from tests.faults.faults import FAULTS
from tests.faults.rig import MISSING, running_rig
from tests.faults.rounds import play_round


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=240)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--break", dest="breakages", action="append", default=[], choices=BREAKAGES)
    options = parser.parse_args()
    if MISSING:
        sys.exit(f"The fault harness needs {' and '.join(MISSING)}.")

    faults = list(itertools.islice(itertools.cycle(FAULTS), options.faults))
    folder = Path(tempfile.mkdtemp(prefix="fuseone-faults-"))
    print(f"Logs and databases are in {folder}, which is removed if every promise is kept.")
    began = time.monotonic()
    with running_rig(folder, options.breakages) as rig:
        report = play_round(rig, options.seed, faults, with_progress)
    show(report, options.seed, time.monotonic() - began)
    if report.breaches:
        sys.exit(1)
    shutil.rmtree(folder)


def with_progress(faults):
    """SIGTERM ends the round early, and what has happened by then is still judged."""
    enough = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: enough.set())
    return itertools.takewhile(lambda _: not enough.is_set(), track(faults, "faults"))


def show(report, seed, elapsed_s):
    print(f"\n{report.faults.total()} faults in {elapsed_s:.0f} s, seed {seed}")
    for fault, count in report.faults.items():
        print(f"{count:>10,}  {fault}")
    print(f"\n{report.requests:>10,}  requests")
    print(f"{report.unanswered:>10,}  of them met an outage")
    print(f"{report.verdicts.total():>10,}  decisions")
    print(f"{report.replayed:>10,}  of them were sealed before their answer was lost")
    print(f"{report.steps:>10,}  steps")
    print(f"{report.follower_kills:>10,}  kills of the feed's follower\n")
    for (tool, verdict, rule), count in sorted(report.verdicts.items()):
        print(f"{count:>10,}  {tool}: {verdict} ({rule})")
    print()
    for promise, found in report.breaches.items():
        print(f"BROKEN {len(found):,} times: {promise}", *found[:3], sep="\n    ")
    if not report.breaches:
        print("Every promise was kept.")


if __name__ == "__main__":
    main()
