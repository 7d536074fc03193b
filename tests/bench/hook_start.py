"""The hook's time over a bare interpreter, against release 1.0.0: ./dev bench hook_start

Each round times whole processes, from start to exit, with their requests to a real Gate. Both
hooks talk to today's Gate, on the same interpreter, and take turns at going first.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from fuseone import shipped
from tests.bench.filling import bench_installation
from tests.bench.release import unpack_release
from tests.support.servers import FUSEONE, REPOSITORY

RELEASE, TODAY = "1.0.0", "today"
EVENTS = ("PreToolUse", "PostToolUse")


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed_ms(clock, command, env, event=None):
    began = clock()
    done = subprocess.run(command, input=json.dumps(event), env=env, capture_output=True, text=True)
    elapsed_ms = (clock() - began) * 1000
    if done.returncode or done.stdout:
        sys.exit(f"The call was not simply allowed: {done.stdout}{done.stderr}")
    return elapsed_ms


def one_round(clock, number, folder, envs):
    edit = {"file_path": f"{folder}/{number}.py", "old_string": "a", "new_string": "b"}
    calls = {"Edit": edit, "Bash": {"command": f"pytest -q tests/test_{number}.py 2>&1 | tail -5"}}
    hook = [FUSEONE, "hook", "--agent", "claude-code"]
    times = {"bare": timed_ms(clock, [sys.executable, "-c", "pass"], envs[TODAY])}
    for version in sorted(envs, reverse=bool(number % 2)):
        for tool, arguments in calls.items():
            call = {"session_id": version, "cwd": str(folder), "tool_use_id": f"{tool}-{number}"}
            call |= {"tool_name": tool, "tool_input": arguments, "tool_response": {"n": number}}
            for name in EVENTS:
                event = call | {"hook_event_name": name}
                times[version, name, tool] = timed_ms(clock, hook, envs[version], event)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--cpu", action="store_true", help="the hook's processor time alone")
    options = parser.parse_args()
    count, clock = options.rounds, children_cpu_s if options.cpu else time.perf_counter
    with bench_installation(shipped.POLICIES / "coding-agent") as installation:
        folder = Path(installation.folder)
        env = installation.env | {
            "FUSEONE_TOKEN": installation.token("laptop", "integrator"),
            "FUSEONE_URL": installation.serve().url,
            "XDG_STATE_HOME": str(folder),
            "CLAUDE_PROJECT_DIR": str(folder),
        }
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        sources = {RELEASE: unpack_release(folder / "release"), TODAY: REPOSITORY}
        envs = {version: env | {"PYTHONPATH": str(path)} for version, path in sources.items()}
        # The first round compiles the modules and starts the runs.
        rounds = [one_round(clock, number, folder, envs) for number in range(count + 1)][1:]

    medians = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    bare_ms = medians.pop("bare")
    print(f"Medians of {count} rounds, over a bare interpreter's {bare_ms:.0f} ms.")
    for name in EVENTS:
        for tool in ("Edit", "Bash"):
            then, now = (medians[each, name, tool] - bare_ms for each in (RELEASE, TODAY))
            figures = f"{RELEASE}: {then:4.0f} ms   {TODAY}: {now:4.0f} ms   ratio {now / then:.2f}"
            print(f"{name:<12} {tool:<5} {figures}")


if __name__ == "__main__":
    main()
