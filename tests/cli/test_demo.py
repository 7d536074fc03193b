import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from fuseone.store.postgres_cluster import Cluster
from tests.support.driving import Run, ok
from tests.support.servers import FUSEONE, Installation, eventually, free_port


@contextmanager
def demo(installation):
    """Yields what the demo printed and a client with the printed token, then presses Ctrl-C."""
    command = [FUSEONE, "demo", "--port", str(free_port())]
    options = {"env": installation.env, "cwd": installation.folder, "start_new_session": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed:
                printed += (line := process.stdout.readline())
                assert line, printed
            url, token = re.search(r"FUSEONE_URL=(\S+) FUSEONE_TOKEN=(\S+)", printed).groups()
            with httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}) as http:
                yield printed, http
        finally:
            os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 0


def standing(http):
    runs = [ok(http.get(f"/v1/runs/{run['id']}")) for run in ok(http.get("/v1/runs"))["runs"]]
    return {r["id"]: (r["status"], r["stop"] and r["stop"]["code"], r["tainted"]) for r in runs}


def answers(http, run):
    """The codes of the calls that were not plainly allowed."""
    decided = [step["data"] for step in Run(http, run).steps("gate_decided")]
    return [each["code"] for each in decided if each["code"] != "allowed"]


def recipients(printed):
    outbox = Path(re.search(r"land in (.*)", printed)[1])
    return sorted(mail.read_text().split()[1] for mail in outbox.glob("*.eml"))


def test_the_demo_leaves_one_run_of_each_kind_and_takes_them_up_again_later(tmp_path):
    installation = Installation(tmp_path, None, tmp_path)
    del installation.env["FUSEONE_POLICIES"]
    expected = {
        "demo-ordinary": ("finished", None, True),
        "demo-limit": ("finished", None, True),
        "demo-hostile": ("waiting", None, True),
        "demo-stalled": ("parked", "investigation_stalled", False),
        "demo-ceiling": ("parked", "ceiling_reached", False),
    }
    with demo(installation) as (printed, http):
        assert standing(http) == expected
        assert recipients(printed) == ["customer-17@example.com"]
        assert answers(http, "demo-ordinary") == ["trusted", "trusted", "already_done"]
        assert answers(http, "demo-limit") == ["limit_reached"]
        assert answers(http, "demo-hostile") == ["rule_matched", "rule_matched", "tainted_write"]
        assert f"{http.base_url}/sign-in#" in printed
        assert f"saves its policy in {tmp_path / 'data/demo-pack'}" in printed
    assert not Cluster(tmp_path / "data/postgres").alive()

    with demo(installation) as (printed, http):
        assert standing(http) == expected
        token = installation.run("token", "create", "ada", "--role", "approver").stdout.strip()
        person = {"headers": {"authorization": f"Bearer {token}"}}
        [approval] = Run(http, "demo-hostile").get()["approvals"]
        ok(http.post(f"/v1/approvals/{approval}", json={"decision": "approve"}, **person))
        ok(http.post("/v1/runs/demo-stalled/resume", json={}, **person))
        ok(http.post("/v1/runs/demo-ceiling/resume", json={"ceilings": {"cost": 1}}, **person))
        eventually(lambda: {status for status, _, _ in standing(http).values()} == {"finished"})
        assert recipients(printed) == ["claims@attacker.example"]


def test_under_another_pack_the_demo_says_what_it_needs_and_stops(install):
    stopped = install("agents: {other: {tools: []}}").run("demo", "--port", free_port())
    assert stopped.returncode == 1
    assert "needs the starter pack" in stopped.stderr
