"""Starting `fuseone` without the seconds that its imports take.

Each command is still a process of its own that runs the real entry point. It is forked from one
that has only imported the code. The tests of packaging, the demo and faults start it from nothing.
"""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_IMPORTED = ["pytest", "fuseone.cli.commands.serve", "fuseone.server.app", "uvloop", __name__]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(_IMPORTED)


def _main(command, env, stdin, stdout, stderr):
    from fuseone.cli import main

    os.dup2(os.open(stdin, os.O_RDONLY), 0)
    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.stdin, sys.argv = os.fdopen(0), command
    sys.stdin.buffer.raw.name = "<stdin>"
    os.environ.clear()
    os.environ.update(env)
    main()


class Forked:
    """As much of `subprocess.Popen` as the tests use. Its streams are given as paths."""

    def __init__(self, command, env, stdout, stderr, stdin=os.devnull):
        self.args = command
        self._process = _context.Process(target=_main, args=(command, env, stdin, stdout, stderr))
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def run_forked(command, env, input, timeout):
    """As `subprocess.run`, with text."""
    with TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("in", "out", "err"))
        stdin.write_text(input or "")
        process = Forked(command, env, stdout, stderr, stdin)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, code, stdout.read_text(), stderr.read_text())
