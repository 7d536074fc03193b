"""The upgrade from release 1.0.0, for real: ./dev bench upgrade

It installs that release from its commit into a clean environment, so it needs the history and a
package index. `tests/release/real_upgrade.py` has the checks. Other options go to pytest.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.release import unpack_release
from tests.support.servers import REPOSITORY


def install_release(folder):
    source, home = unpack_release(folder / "source"), folder / "environment"
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", home / "bin/python", "install"]
    subprocess.run([*pip, "--no-compile", "-c", source / "requirements.lock", source], check=True)
    return home


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--installed", type=Path, help="a virtual environment that has 1.0.0")
    options, rest = parser.parse_known_args()
    with TemporaryDirectory() as folder:
        home = options.installed or install_release(Path(folder))
        checks = [sys.executable, "-m", "pytest", "tests/release/real_upgrade.py", *rest]
        env = os.environ | {"EARLIER_RELEASE": str(home.resolve())}
        sys.exit(subprocess.run(checks, cwd=REPOSITORY, env=env).returncode)


if __name__ == "__main__":
    main()
