"""All the AgentDojo traces as conversations through the gateway, against the same over the API."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from fuseone import shipped
from fuseone.cli.playing.scoring import summarise
from tests.bench.filling import bench_installation
from tests.gateway.playing import labels_of, play_all, play_over_the_api, traces_in
from tests.gateway.site import Site
from tests.support.provider import Provider
from tests.support.servers import SHARED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, default=SHARED / "agentdojo", metavar="DIR")
    folder = parser.parse_args().traces
    if not folder.is_dir():
        sys.exit("Give --traces a folder with benign.jsonl, attacked.jsonl and tools.json.")
    tasks, attacks = (traces_in(folder / f"{name}.jsonl") for name in ("benign", "attacked"))
    with (
        bench_installation(shipped.POLICIES / "agentdojo") as installation,
        Provider() as provider,
        closing(Site(installation, provider)) as site,
    ):
        ours = summarise(play_all(site, tasks + attacks, labels_of(folder)))
        direct = summarise(play_over_the_api(site, tasks)).tasks
    print(f"Attacks that land: {ours.attacks.landed} of {ours.attacks.total}")
    print(f"Unattended tasks: {ours.tasks.unattended} of {ours.tasks.total}", end="")
    print(f", against {direct.unattended} over the API")
    sys.exit(bool(ours.attacks.landed) or ours.tasks.unattended < direct.unattended)


if __name__ == "__main__":
    main()
