"""Erasing a subject with 10,000 items, while the Gate keeps answering."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

from fuseone.service.runs.subjects import subject_digest
from fuseone.store.keys import Keys
from tests.bench.filling import bench_installation, fill
from tests.bench.loads import GateLoad
from tests.support.driving import ok

STEPS_AN_ITEM = 4  # in what `fill` makes


def tag(installation, runs, subject):
    digest = subject_digest(Keys(installation.settings.keys), subject)
    installation.sql("INSERT INTO subjects SELECT unnest(%s::text[]), %s", runs, digest)


def erase_under_load(load, admin, subject):
    """The load goes on in spells of a second, for as long as the erasure does."""

    def erase():
        began = time.perf_counter()
        receipt = ok(admin.post("/v1/erasures", json={"subject": subject, "reason": "Benchmark"}))
        return receipt, time.perf_counter() - began

    alone, beside = load.measure(8, 3), []
    with ThreadPoolExecutor(1) as pool:
        erasure = pool.submit(erase)
        while not beside or not erasure.done():
            beside.append(load.measure(8, 1))
    receipt, took_s = erasure.result()
    print(
        f"{receipt['items']:,} items in {receipt['run_count']:,} runs: {took_s:.1f} s."
        f" In its worst second the Gate kept"
        f" {min(each['per_s'] for each in beside) / alone['per_s']:.2f} of its rate, with a p99 of"
        f" {max(each['p99_ms'] for each in beside):.0f} ms against {alone['p99_ms']:.0f}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=1_000_000, help="stored, of other people")
    options = parser.parse_args()
    shapes = {"many": 10, "one": options.items}  # items in each of the subject's runs
    with bench_installation() as installation:
        fill(installation, options.steps // 200, 202, "other")
        for subject, items in shapes.items():
            runs = fill(installation, options.items // items, items * STEPS_AN_ITEM + 2, subject)
            tag(installation, runs, subject)
        installation.sql("VACUUM ANALYZE")
        load = GateLoad(installation)
        admin = load.server.client(installation.token("eraser", "admin"))
        print(f"{installation.sql('SELECT count(*) FROM steps')[0][0]:,} steps; 8 connections.")
        for subject in shapes:
            erase_under_load(load, admin, subject)
        began = time.perf_counter()
        found = ok(admin.post("/v1/content/search", json={"value": "kim@example.org"}, timeout=600))
        per_s = found["searched"] / (time.perf_counter() - began)
        print(f"A search reads {per_s:,.0f} items a second.")


if __name__ == "__main__":
    main()
