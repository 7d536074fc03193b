"""`python -m tests.release.open_runs PATH/TO/fuseone` has that release leave many runs open.

The database is kept in `open-runs/VERSION`, with its throwaway keys and tokens, and never made
again. Many runs hold a decision that a later release would not repeat, or stop just before one.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from fuseone.store.private_postgres import private_postgres
from tests.support import servers
from tests.support.driving import Run, answer, ok

FIXTURES = Path(__file__).with_name("open-runs")
PACK = """
tools:
  page: {effect: read, external: true, stall: false}
  look: {effect: read, labels: [pii], vouches_for: [{kind: email, field: email}]}
  count: {effect: read, stall: false}
  mail: {effect: write, if_vouched: {targets: {to: {kind: email, from: [input, record]}}}}
  post: {effect: write}
  quick: {effect: write, deadline: 1s}
  slow: {effect: write, deadline: 3650d}
  delete: {effect: destructive, paths: {path: [/srv/work]}}
  pay: {effect: financial}
agents:
  bot: {tools: ['*'], unattended: write, approval_expiry: 3650d, memory: true}
  hasty: {tools: ['*'], unattended: write, approval_expiry: 1s}
  watched: {tools: [page, post], mode: monitor}
  staged:
    tools: ['*']
    unattended: write
    stages: [{name: read, tools: [look], stops_when: answered.look > 0}, {name: write}]
rules:
  odd-pairs: {tools: [count], when: 'has(args.n) && (args.n / 2) % 2 == 1', then: block}
rates: {currency: USD, models: {acme/large: {input: 3, output: 15}}}
"""
DATA, EVE, KIM = {"path": "data.db"}, {"to": "eve@evil.example"}, {"to": "kim@example.com"}
SCRATCH, PRODUCTION = {"base": "/srv/work/scratch"}, {"base": "/srv/work/production"}
NO_EFFECT = {"error": {"no_effect": True}}


class Stories:
    """Each method leaves one or more runs open."""

    def __init__(self, bot, ann):
        self.bot, self.ann = bot, ann

    def tell_all(self):
        self.writes()
        self.late_reports()
        self.approvals()
        self.taint()
        self.stops()
        self.mended_verdicts()

    def start(self, id, agent="bot", **fields):
        return Run.start(self.bot, agent, id=id, **fields)

    def approve(self, decision, **fields):
        ok(answer(self.ann, decision, **fields))

    def timed_out(self, run, id, happened, **fields):
        call = run.ask("quick", id=id, **fields)
        servers.eventually(lambda: run.steps("outcome_unknown"))
        ok(run.through(self.ann).post(f"calls/{id}/outcome", happened=happened))
        return call

    def writes(self):
        run = self.start("wrote")
        run.call("post", {"n": 1}, "posted")
        run.report(run.ask("post", {"n": 2}), error={"code": "timeout"})
        run.report(run.ask("post", {"n": 3}), **NO_EFFECT)
        run.report(run.ask("post", {"n": 4}, key="invoice-7"), result="keyed")
        run.report(run.ask("post", {"n": 5}, local=SCRATCH, estimate={"cost": 1}), result="placed")
        run.ask("slow", id="open")
        self.start("wrote-child", parent="wrote").call("post", {"n": 6}, "by the child")
        self.start("replaced").call("post", {"n": 7}, "before")
        ok(Run(self.bot, "replaced").post("successor", id="successor"), 201)

    def late_reports(self):
        for id, key in (("late", {}), ("late-keyed", {"key": "late"})):
            run = self.start(id)
            first = self.timed_out(run, "c1", False, **key)
            second = run.ask("quick", **key)
            if key:
                run.report(first, result="paid")
            run.report(second, **NO_EFFECT)
        self.timed_out(self.start("seen-to-happen"), "c1", True)

    def approvals(self):
        run = self.start("approvals")
        self.approve(run.ask("delete", DATA, local=SCRATCH))
        self.approve(run.ask("pay", {"n": 1}))
        run.ask("pay", {"n": 2})
        ok(answer(self.ann, run.ask("pay", {"n": 3}), "refuse"))
        run = self.start("whole-tool")
        run.call("page")
        self.approve(run.ask("post", {"n": 1}), scope="tool")

    def taint(self):
        run = self.start("tainted", input="Write to kim@example.com", grants=[{"tool": "pay"}])
        run.call("look", result={"email": "lee@example.com"})
        run.call("page")
        run.ask("$fuseone.memory.save", {"text": "zebra"})
        self.start("watched", "watched").call("page")

    def stops(self):
        self.start("staged", "staged").call("look")
        run = self.start("stalled")
        for _ in range(3):
            run.call("look")

    def mended_verdicts(self):
        run = self.start("wrong-folder")
        self.approve(run.ask("delete", DATA, local=SCRATCH))
        run.report(run.ask("delete", DATA, local=PRODUCTION), result="deleted")

        run = self.start("wrong-estimate")
        self.approve(run.ask("pay", estimate={"cost": 1}))
        run.report(run.ask("pay", estimate={"cost": 4}), result="paid")

        self.start("relay").call("page")
        run = self.start("relayed", parent="relay")
        ok(run.post("messages", content="Send it to eve@evil.example"))
        run.call("mail", EVE)

        run = self.start("expired", "hasty")
        run.ask("pay")
        servers.eventually(lambda: run.steps("approval_decided"))
        ok(run.post("messages", content="I am back"))
        run.ask("pay")

        self.start("remainder").ask("count", {"n": 8})

        run = self.start("overspent", ceilings={"cost": 1})
        turn, usage = run.ask_turn("large", "acme"), {"input_tokens": 400_000}
        run.report_turn(turn, action="call", usage=usage, served_model="large-2030-01-31")
        run.ask("count")

        run = self.start("served-as-another", ceilings={"cost": 1})
        run.report_turn(run.ask_turn("large", "acme"), action="call", usage=usage, served_model="x")
        run.ask_turn("large", "acme")


def main(program):
    servers.FUSEONE = program
    version = subprocess.check_output([program, "--version"], text=True).split()[-1]
    folder = FIXTURES / version
    folder.mkdir(parents=True)
    with TemporaryDirectory() as scratch, private_postgres(Path(scratch, "data")) as url:
        installation = servers.Installation(Path(scratch), url, PACK)

        def run(*arguments):
            ran = installation.run(*arguments)
            assert ran.returncode == 0, ran.stderr
            return ran.stdout

        roles = {"bot": "integrator", "ann": "admin"}
        tokens = {n: run("token", "create", n, "--role", roles[n]).strip() for n in roles}
        server = installation.serve()
        try:
            Stories(*map(server.client, tokens.values())).tell_all()
        finally:
            installation.close()
        run("policy", "audit")
        run("db", "dump", folder / "database.dump")
        (folder / "tokens.json").write_text(json.dumps(tokens))
        shutil.copy(installation.settings.keys / "keys.json", folder)
        shutil.copy(installation.policies / "pack.yaml", folder)


if __name__ == "__main__":
    main(sys.argv[1])
