"""One release's programs, run against an installation as their users run them."""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from tests.client import toy_server
from tests.support import servers

TOOLS = [toy_server.PINNED, toy_server.ordered("cab")]
AGENT = """
import sys
from fuseone.client import FuseOneError, Gate, guard

@guard
def post(n):
    print("ran", n)
    return f"posted {n}"

try:
    with Gate(timeout_s=2).join("bot", sys.argv[1], keep_open=True, wait_s=0) as run:
        with run.turn("acme", "large") as turn:
            turn.report("call", {"input_tokens": 1000, "output_tokens": 0})
        for n in sys.argv[2:]:
            print(post(n))
except FuseOneError as error:
    print(type(error).__name__)
"""


class Programs:
    def __init__(self, home, installation):
        self.bin, self.installation = Path(home, "bin"), installation

    def serve(self, port, **env):
        with patch.multiple(servers, FUSEONE=str(self.bin / "fuseone"), free_port=lambda: port):
            return self.installation.serve(**env)

    def attempt(self, *arguments, program="fuseone", input="", **env):
        return subprocess.run(
            [self.bin / program, *map(str, arguments)],
            cwd=self.installation.folder,
            env=self.installation.env | env,
            input=input,
            capture_output=True,
            text=True,
        )

    def __call__(self, *arguments, **options):
        """What `fuseone ARGUMENTS` prints. It must succeed."""
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def agent(self, run, *posts, **env):
        """Takes a turn and posts, through the Python client."""
        return self("-c", AGENT, run, *posts, program="python", **env).splitlines()

    def hook(self, session, event, tool, id, **arguments):
        """Claude Code's permission decision, where the hook gives one."""
        said = {"session_id": session, "hook_event_name": event}
        said |= {"cwd": str(self.installation.folder), "permission_mode": "default"}
        said |= {"tool_name": tool, "tool_use_id": id, "tool_input": arguments}
        said |= {"tool_response": "done"} if event == "PostToolUse" else {}
        flags = ["--agent", "claude-code", "--timeout", "5"]
        done = self.attempt("hook", *flags, input=json.dumps(said))
        if done.returncode:
            return "failed"
        output = json.loads(done.stdout or "{}").get("hookSpecificOutput", {})
        return output.get("permissionDecision")

    def over_mcp(self, *arguments, tools=TOOLS, input=""):
        server = [sys.executable, toy_server.__file__, self.installation.folder / "mcp.log"]
        return self(*arguments, "--", *server, input=input, TOY_TOOLS=json.dumps(tools))

    def mcp_call(self, name, tools=TOOLS, **arguments):
        params = {"name": name, "arguments": arguments}
        call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        proxy = ["mcp", "--agent", "toys", "--run", "over-mcp", "--wait", "0"]
        return json.loads(self.over_mcp(*proxy, tools=tools, input=f"{call}\n"))["result"]
