"""How many recorded decisions a second does replay judge, from Postgres to the report?

Half the decisions are calls and half are turns. The draft adds two conditions to every call.
"""

import argparse
import time

from fuseone.policy.loading import read_pack
from fuseone.service.callers import OPERATOR
from fuseone.service.policies.replay import Scope, audit_decisions, replay_draft
from tests.bench.filling import bench_installation, fill
from tests.support.servers import TEST_PACK

MORE_RULES = """
rules:
  late-order: {tools: [lookup_order, send_email], when: args.order > 150, then: ask}
  look-first: {when: tool != 'lookup_order' && answered.lookup_order == 0, then: block}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=200, help="in each run")
    options = parser.parse_args()
    draft = read_pack(TEST_PACK) | {"more.yaml": MORE_RULES}

    async def measure(service):
        for name, replay in (
            ("draft", replay_draft(service, OPERATOR, draft, Scope())),
            ("audit", audit_decisions(service, OPERATOR, Scope())),
        ):
            began = time.perf_counter()
            report = await replay
            rate = report.decisions / (time.perf_counter() - began)
            assert not report.unknown
            assert bool(report.changes) == (name == "draft")
            changed = f"{len(report.changes):,} changed"
            print(f"{name}: {report.decisions:,} decisions, {changed}, {rate:,.0f} a second")

    with bench_installation() as installation:
        fill(installation, options.runs, options.steps)
        installation.operate(measure)
    print("The aim is 5,000 a second or more.")


if __name__ == "__main__":
    main()
