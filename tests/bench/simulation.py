"""The simulation's long round: many more seeds than the suite has time for.

It stops at the first story in which the service, the second model, replay or the policy tester
disagree, and names its seed.
"""

import argparse

from tests.bench.filling import bench_installation
from tests.simulation import rounds, scenario, wandering


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=500, help="of each of the two kinds of story")
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)

    with bench_installation(scenario.PACK) as installation:
        _, seen = rounds.simulate(installation, scenario.Scenario, seeds)
        rounds.assert_stored_states_are_folds(installation)
        decisions = rounds.assert_replay_changes_nothing(installation, scenario.PACK)
    print(f"{len(seeds):,} stories agree with the model, and {decisions:,} decisions with replay.")
    print(f"  Among them: {dict(seen.most_common())}")

    with bench_installation(wandering.PACK) as installation:
        stories, seen = rounds.simulate(installation, wandering.Wandering, seeds)
        rounds.assert_stored_states_are_folds(installation)
        decisions = rounds.assert_replay_changes_nothing(installation, wandering.PACK)
    tests = rounds.assert_policy_tests_agree(stories, wandering.PACK)
    print(f"{decisions:,} more decisions agree with replay, and {tests:,} runs with policy tests.")
    print(f"  Among them: {dict(seen.most_common())}")


if __name__ == "__main__":
    main()
