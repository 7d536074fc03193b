"""The real Claude Code, from .tools, in a scratch folder and against a model on loopback.

    with ClaudeCode(tmp_path, provider.anthropic_url) as claude:
        result = claude.print("Fix it")               # as `claude -p`, where nobody is prompted
        with claude.session() as session:             # prompts come to `answer`
            session.say("Fix it", answer=lambda prompt: True)

Its environment is built from nothing, so no key, proxy or setting of the machine reaches it. Its
proxy is a listener that refuses everything, and the test fails if anything was sent there.
"""

import json
import os
import signal
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.support.servers import REPOSITORY

MODEL = "claude-sonnet-4-5"
_PATIENCE_S = 120
_SWITCHES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


def program():
    packages = REPOSITORY / ".tools/node_modules/@anthropic-ai"
    found = next(packages.glob("claude-code-*/claude"), None)
    if found is None and not os.environ.get("CI"):
        pytest.skip("Claude Code is not in .tools, where ./dev test installs it")
    return found


class _Refusing(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.attempts.append(self.rfile.readline().decode("latin-1").strip())


class ClaudeCode:
    def __init__(self, folder, model_url, **env):
        self.program = program()
        folder = folder.resolve()
        self.home, self.project, scratch = folder / "home", folder / "project", folder / "tmp"
        self.config = self.home / ".claude"
        for each in (self.config, self.project, scratch):
            each.mkdir(parents=True, exist_ok=True)
        self._proxy = socketserver.TCPServer(("127.0.0.1", 0), _Refusing)
        self._proxy.attempts = []
        proxy_url = "http://{}:{}".format(*self._proxy.server_address)
        self.env = {
            "PATH": "/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "HOME": str(self.home),
            "CLAUDE_CONFIG_DIR": str(self.config),
            **dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), str(scratch)),
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "not-a-key",
            "ANTHROPIC_MODEL": MODEL,
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy_url),
            "NO_PROXY": "127.0.0.1",
            **dict.fromkeys(_SWITCHES, "1"),
            **env,
        }

    def __enter__(self):
        threading.Thread(target=self._proxy.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._proxy.shutdown()
        self._proxy.server_close()
        assert self._proxy.attempts == [], "Claude Code tried to reach another host"

    def print(self, prompt, *flags):
        """The result of `claude -p`, with `session_id`, `result` and `permission_denials`."""
        with self._running("--output-format", "json", *flags) as process:
            output, _ = process.communicate(prompt)
        assert output, self._errors.read_text()
        return json.loads(output)

    @contextmanager
    def session(self, *flags):
        streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
        with self._running(*streams, "--permission-prompt-tool", "stdio", *flags) as process:
            yield Session(process, self._errors)
            process.communicate()

    @property
    def _errors(self):
        return self.home / "stderr.txt"

    @contextmanager
    def _running(self, *flags):
        with self._errors.open("w") as errors:
            process = subprocess.Popen(
                [self.program, "-p", *flags],
                cwd=self.project,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )

        def end():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(_PATIENCE_S, end)
        watchdog.start()
        with process:
            try:
                yield process
            finally:
                watchdog.cancel()
                end()


class Session:
    """One conversation, over the protocol that Claude Code's own SDKs use."""

    def __init__(self, process, errors):
        self._process, self._errors = process, errors
        self.id = None
        self.prompts = []  # each has `tool_name`, `input` and perhaps `decision_reason`
        self.messages = []

    def say(self, text, answer=lambda prompt: True):
        """Gives the turn's result. `answer` says yes or no to a prompt, or None to leave it."""
        self._send({"type": "user", "message": {"role": "user", "content": text}})
        return self.until_result(answer)

    def until_result(self, answer=lambda prompt: True):
        for line in self._process.stdout:
            message = json.loads(line)
            self.messages.append(message)
            self.id = message.get("session_id", self.id)
            if message["type"] == "result":
                return message
            if message.get("request", {}).get("subtype") == "can_use_tool":
                self.prompts.append(message["request"])
                self._answer(message, answer(message["request"]))
        raise AssertionError(f"Claude Code ended early: {self._errors.read_text()}")

    def interrupt(self):
        """As the Escape key does. It may be called from another thread."""
        self._send(
            {"type": "control_request", "request_id": "i", "request": {"subtype": "interrupt"}}
        )

    def _answer(self, message, yes):
        if yes is None:
            return
        allow = {"behavior": "allow", "updatedInput": message["request"]["input"]}
        verdict = allow if yes else {"behavior": "deny", "message": "Not now."}
        response = {"subtype": "success", "request_id": message["request_id"], "response": verdict}
        self._send({"type": "control_response", "response": response})

    def _send(self, message):
        print(json.dumps(message), file=self._process.stdin, flush=True)
