"""Starting `fuseone` and its helper processes without the seconds that their imports take.

Each is still a process of its own that runs the real entry point. It is forked from one that has
only loaded the code (`preloaded.py`). The tests of packaging, the demo, the tutorial, helper
processes and faults start them from nothing.
"""

import multiprocessing
import os
import subprocess
import sys
from multiprocessing import forkserver, reduction
from multiprocessing.context import ForkServerProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from fuseone.service.process import subprocesses

forkserver.set_forkserver_preload(["tests.support.preloaded"])


class _Inherited:
    """An open file of the parent's, which arrives in the child as a descriptor."""

    def __init__(self, descriptor):
        self._descriptor = descriptor

    def __reduce__(self):
        return _detach, (reduction.DupFd(self._descriptor),)


def _detach(duplicate):
    return duplicate.detach()


class _Helper(ForkServerProcess):
    """It has its parent's environment and output, as a spawned process does."""

    def start(self):
        self._env, self._output = dict(os.environ), {1: _Inherited(1), 2: _Inherited(2)}
        super().start()

    def run(self):
        for number, descriptor in self._output.items():
            os.dup2(descriptor, number)
        _set_environment(self._env)
        super().run()


def fork_helpers():
    """From here on, this process's helper processes come from the fork server."""
    context = SimpleNamespace(Pipe=multiprocessing.Pipe, Process=_Helper)
    subprocesses.multiprocessing = SimpleNamespace(get_context=lambda method: context)


def _set_environment(env):
    os.environ.clear()
    os.environ.update(env)


def _fork_server():
    """What a child needs in order to use the same fork server, for which there is no public way."""
    forkserver.ensure_running()
    known = vars(forkserver._forkserver)
    return {name: known[name] for name in known if name.endswith(("_address", "_authkey"))}


def _main(command, env, stdin, stdout, stderr, fork_server):
    from fuseone.cli import main

    os.dup2(os.open(stdin, os.O_RDONLY), 0)
    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.stdin, sys.argv = os.fdopen(0), command
    sys.stdin.buffer.raw.name = "<stdin>"
    _set_environment(env)
    vars(forkserver._forkserver).update(fork_server, ensure_running=lambda: None)
    fork_helpers()
    main()


class Forked:
    """As much of `subprocess.Popen` as the tests use. Its streams are given as paths."""

    def __init__(self, command, env, stdout, stderr, stdin=os.devnull):
        self.args = command
        arguments = (command, env, stdin, stdout, stderr, _fork_server())
        self._process = ForkServerProcess(target=_main, args=arguments)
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
