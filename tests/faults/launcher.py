"""Starts every `fuseone` process of a round, each forked from one that has done the imports.

That process also builds the web application and compiles the pack, which each replica then uses.
These would otherwise take most of a round's time. It runs under libfaketime, so each child's
environment can give it a clock of its own.
"""

import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from importlib import import_module
from pathlib import Path

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
_FAKING = {
    "LD_PRELOAD": str(FAKETIME),
    "FAKETIME_CACHE_DURATION": "1",
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # that fix makes Python's threads spin
    "NO_FAKE_STAT": "1",
}
_IMPORTED_LATE = (
    "anyio._backends._asyncio",
    "fuseone.server.connection",
    "httpcore",
    "tests.faults.breakages",
    "uvicorn.lifespan.on",
    "uvloop",
)


class Launcher:
    def __enter__(self):
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env=os.environ | _FAKING,
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def ask(self, **request):
        with self._lock:
            print(json.dumps(request), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())

    def start(self, arguments, env, log, breakages):
        start = [list(map(str, arguments)), env | _FAKING, str(log), list(breakages)]
        return Process(self, self.ask(start=start))


class Process:
    def __init__(self, launcher, pid):
        self._launcher, self._pid, self._exit_code = launcher, pid, None

    def poll(self):
        if self._exit_code is None:
            self._exit_code = self._launcher.ask(poll=self._pid)
        return self._exit_code

    def wait(self, timeout_s=60):
        """Its exit code, or None if it is still running."""
        give_up_at = time.monotonic() + timeout_s
        while self.poll() is None and time.monotonic() < give_up_at:
            time.sleep(0.01)
        return self._exit_code

    def signal(self, number):
        if self._exit_code is None:  # until then it is not reaped, so the pid is still its own
            os.kill(self._pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


def _prepare():
    from sqlalchemy.orm import configure_mappers

    for command in ("serve", "gateway", "feed", "key", "verify"):
        import_module(f"fuseone.cli.commands.{command}")
    for job in pkgutil.iter_modules(import_module("fuseone.service.jobs").__path__):
        import_module(f"fuseone.service.jobs.{job.name}")
    for module in _IMPORTED_LATE:
        import_module(module)
    server = import_module("fuseone.server.app")
    app = server.create_app()
    server.create_app = lambda: app
    configure_mappers()
    # libfaketime 0.9.10 fails Python's sleep with EINVAL when the monotonic clock is left alone.
    time.sleep = threading.Event().wait
    gc.freeze()


def _compile(folder):
    from fuseone.policy import loading
    from fuseone.store import policies

    compile_pack, policy = loading.compile_pack, loading.load_pack(Path(folder))
    loading.compile_pack = policies.compile_pack = lambda sources: (
        policy if sources == policy.sources else compile_pack(sources)
    )
    gc.freeze()


def _become(arguments, env, log, breakages):
    from fuseone.cli import main
    from tests.faults.breakages import BREAKAGES

    code = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
        os.dup2(1, 2)
        os.environ.clear()
        os.environ.update(env)
        sys.argv = ["fuseone", *arguments]
        gc.enable()
        for name in breakages:
            BREAKAGES[name].apply()
        main()
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def _serve():
    running = set()
    for request in map(json.loads, sys.stdin):
        if "start" in request:
            answer = os.fork() or _become(*request["start"])
            running.add(answer)
        elif "compile" in request:
            answer = _compile(request["compile"])
        else:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            running.discard(ended)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        print(json.dumps(answer), flush=True)
    for pid in running:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


if __name__ == "__main__":
    gc.disable()
    _prepare()
    _serve()
    os._exit(0)
