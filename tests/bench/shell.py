"""How the time to judge a command line grows with its length: ./dev bench shell [--lines N]

It then compares the judge with real bash on more generated lines than the tests do.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from fuseone import shipped
from fuseone.policy.loading import load_pack
from fuseone.policy.shell import MAX_COMMAND_LENGTH
from tests.policy.test_bash import check_against_bash
from tests.support.in_memory import run_under

# What starts the line, what is repeated, and what ends it.
SHAPES = {
    "a commit message": ("git commit -m \"$(cat <<'E'\n", "Some words.\n", 'E\n)"'),
    "many paths": ("cat ", "src/some/folder/a_file.py ", ""),
    "deep paths": ("cat ", "a/" * 120 + "b ", ""),
    "globs": ("cat ", "src/some/folder/[ab]*?x.py ", ""),
    "one long glob": ("cat src/", "[a", "*.py"),
    "filters": ("rg a ", "-g '*.{a,b,c}x*y' ", ""),
    "filters with braces": ("rg a ", f"-g '*x{'{a,b}' * 6}*' ", ""),
    "braces": ("ls ", "{a,b}", ""),
    "one word of quotes": ("echo ", "'a'\"b\"\\c", ""),
    "joined options": ("grep -", "n", " a"),
    "sed scripts": ("sed ", "-e '" + "s/a/b/;" * 40 + "' ", "a"),
    "a long pipeline": ("ls", f" | grep {'a' * 200}", ""),
    "many pipes": ("ls", "|wc", ""),
    "changes of folder": ("", "cd a && ", "ls"),
    "open brackets": ("ls ", "$(", ""),
    "closing brackets": ("ls ", ")", ""),
    "unknown words": ("x ", "npm run a ", ""),
}


def judged_ms(pack, line):
    times = []
    for _ in range(5):
        run = run_under(pack, agent="claude-code", workspace="/srv/app")
        began = time.process_time()
        decision = run.asks("Bash", {"command": line}, local={"base": "/srv/app"})
        times.append(time.process_time() - began)
    return min(times) * 1000, decision.code


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    pack = load_pack(shipped.POLICIES / "coding-agent")
    print("At a quarter of the length limit, and at the limit. Linear growth is a ratio of 4.")
    for name, (start, unit, end) in SHAPES.items():
        most = (MAX_COMMAND_LENGTH - len(start + end)) // len(unit)
        short_ms, _ = judged_ms(pack, start + unit * (most // 4) + end)
        long_ms, code = judged_ms(pack, start + unit * most + end)
        print(f"{name:<20} {short_ms:6.1f} ms {long_ms:6.1f} ms {long_ms / short_ms:5.1f}  {code}")
    with TemporaryDirectory() as folder:
        check_against_bash(Path(folder).resolve(), options.seed, options.lines)
    print(
        f"On {options.lines} allowed lines, bash ran and wrote nothing that the judge did not see."
    )


if __name__ == "__main__":
    main()
