"""A long round of the fault harness, or the proof that it notices each breakage.

./dev bench faults [--faults N] [--seed N]
./dev bench faults --break NAME... | --break each
"""

import argparse
import itertools
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from rich.progress import track

from tests.faults import faults
from tests.faults.breakages import BREAKAGES
from tests.faults.launcher import Launcher
from tests.faults.rig import MISSING, running_rig
from tests.faults.rounds import a_round
from tests.faults.workload import agents_for

MOST_FAULTS_A_PROOF = 250


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--break", dest="broken", nargs="+", choices=[*BREAKAGES, "each"])
    options = parser.parse_args()
    if MISSING:
        sys.exit(f"The fault harness needs {' and '.join(MISSING)}.")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that Postgres is stopped
    folder = Path(tempfile.mkdtemp(prefix="fuseone-faults-"))
    print(f"Logs and databases are in {folder}, which is removed if all goes well.", flush=True)
    if options.broken:
        names = list(BREAKAGES) if "each" in options.broken else options.broken
        with Launcher() as launcher:
            caught = [is_caught(name, folder / name, launcher, options.seed) for name in names]
        went_well = all(caught)
    else:
        went_well = is_kept(folder, options.faults, options.seed)
    if not went_well:
        sys.exit(1)
    shutil.rmtree(folder)


def is_kept(folder, count, seed):
    began = time.monotonic()
    with running_rig(folder, agents_for(count)) as rig, a_round(rig, seed) as round:
        try:
            round.play(faults.mix_of(count), with_progress)
        finally:  # a round that could not go on is judged too
            report = round.judge()
            show(report)
    print(f"\n{report.faults.total()} faults in {time.monotonic() - began:.0f} s, seed {seed}")
    print(f"{sum(os.times()[:4]):.0f} s of CPU, less that of orphaned Postgres processes")
    return not report.breaches


def is_caught(name, folder, launcher, seed):
    """Plays ever more of the fault that should bring it out, with nothing else broken."""
    _, promise, fault = BREAKAGES[name]
    with running_rig(folder, agents_for(80), launcher, [name]) as rig, a_round(rig, seed) as round:
        for count in itertools.count(1):
            round.play([getattr(faults, fault)] * count**2)
            report = round.judge()
            if promise in report.breaches or report.faults.total() >= MOST_FAULTS_A_PROOF:
                break
    found = report.breaches.get(promise)
    outcome = "caught" if found else "MISSED"
    print(f"{name}: {outcome} by {promise}, in {report.faults.total()} of {fault}")
    if found:
        print(f"    {found[0][:150]}")
    if others := report.breaches.keys() - {promise}:
        print(f"    also by {', '.join(sorted(others))}")
    sys.stdout.flush()
    return bool(found)


def with_progress(planned):
    """SIGTERM ends the round early, and what has happened by then is still judged."""
    enough = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: enough.set())
    shown = track(planned, "faults") if sys.stdout.isatty() else _counted(planned)
    return itertools.takewhile(lambda _: not enough.is_set(), shown)


def _counted(planned):
    for count, fault in enumerate(planned, 1):
        yield fault
        if count % 20 == 0:
            print(f"{time.strftime('%X')} {count} faults", flush=True)


def show(report):
    print(f"{'struck':>10}{'felt':>7}")
    for fault, count in sorted(report.faults.items()):
        print(f"{count:>10,}{report.felt[fault]:>7,}  {fault}")
    print()
    for what, count in report.counts.items():
        print(f"{count:>10,}  {what}")
    print()
    for (tool, verdict, code), count in sorted(report.verdicts.items()):
        print(f"{count:>10,}  {tool}: {verdict} ({code})")
    print()
    for promise, found in report.breaches.items():
        print(f"BROKEN {len(found):,} times: {promise}", *found[:5], sep="\n    ")
    if not report.breaches:
        print("Every promise was kept.")


if __name__ == "__main__":
    main()
