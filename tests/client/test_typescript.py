"""The TypeScript package, built, packed and unpacked away from the checkout, under the real AI SDK.

Its peers are borrowed from .tools, so that no registry is needed.
"""

import json
import re
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest

from tests.client.site import snippets
from tests.support.provider import Call, Failure, Provider, Reply, environment_without_providers
from tests.support.servers import REPOSITORY, eventually

MODULES = REPOSITORY / ".tools" / "node_modules"
GUIDE = snippets("integrating/typescript.md", "ts")
EVERY_API = pytest.mark.parametrize("api", ["chat", "responses", "messages"])
BOTH_WAYS = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


def must(*command, cwd, **more):
    env = environment_without_providers(**more)
    env["PATH"] = f"{MODULES / '.bin'}:{env['PATH']}"
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def borrow_peers(folder):
    (folder / "node_modules").mkdir()
    for name in ("ai", "@ai-sdk", "zod"):
        (folder / "node_modules" / name).symlink_to(MODULES / name)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """An application that has the packed file installed, compiled against its types."""
    source, app = tmp_path_factory.mktemp("source") / "package", tmp_path_factory.mktemp("app")
    built = shutil.ignore_patterns("node_modules", "dist", "*.tgz")
    shutil.copytree(REPOSITORY / "packages/typescript", source, ignore=built)
    borrow_peers(source)
    must("npm", "pack", "--offline", "--no-update-notifier", cwd=source)
    borrow_peers(app)
    with tarfile.open(next(source.glob("*.tgz"))) as packed:
        for member in packed:
            place = app / "node_modules/fuseone" / Path(member.name).relative_to("package")
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(packed.extractfile(member).read())
    shutil.copy(source / "tsconfig.json", app)
    shutil.rmtree(source)
    shutil.copytree(Path(__file__).with_name("typescript"), app / "src")
    for number, snippet in enumerate(GUIDE):
        (app / f"src/guide{number}.ts").write_text(snippet)
    (app / "package.json").write_text('{"type": "module"}')
    must("tsc", cwd=app)
    return app


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


class Agent:
    def __init__(self, process, site, provider):
        self.process, self.site, self.provider = process, site, provider

    def start(self, *replies, run=None, **job):
        """A reply is a text, a list of `(tool, amount)` calls, or the stand-in's own."""
        self.provider.script(*map(scripted, replies))
        self.id = uuid.uuid4().hex
        usual = {"gate": self.site.url, "provider": self.provider.url, "api": "chat"}
        job = {**usual, "agent": "worker", "run": {"id": self.id, **(run or {})}, **job}
        print(json.dumps(job), file=self.process.stdin, flush=True)
        return self

    def end(self):
        outcome = json.loads(self.process.stdout.readline())
        self.view = self.site.run(self.id).get()
        return outcome

    def told(self):
        """What the model last heard of its calls."""
        messages = self.provider.requests[-1].body["messages"]
        return [each["content"] for each in messages if each["role"] == "tool"]


def scripted(reply):
    if isinstance(reply, list):
        calls = [Call(tool, {"amount": amount}) for tool, amount in reply]
        return Reply(calls=calls, tokens=(1000, 100))
    return Reply(reply, tokens=(1000, 100)) if isinstance(reply, str) else reply


@pytest.fixture(scope="module")
def agent(app, site, provider):
    env = environment_without_providers(FUSEONE_TOKEN=site.token)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", "dist/agent.js"], cwd=app, env=env, **pipes) as process:
        yield Agent(process, site, provider)
        process.terminate()


@EVERY_API
@BOTH_WAYS
def test_calls_and_turns_are_allowed_capped_priced_and_sealed(agent, site, api, streams):
    agent.start([("send", 1), ("task", 1)], "Done.", api=api, streams=streams)

    assert agent.end() == {"ran": ["send 1"], "text": "Done."}
    view = agent.view
    assert (view["status"], view["spend"]["cost"], view["warnings"]) == ("finished", "0.009000", [])
    results = {site.open(data["result"]) for data in site.data(agent.id, "tool_answered")}
    assert results == {"send ran", "task ran"}
    assert 500 in agent.provider.requests[0].body.values()


@pytest.mark.parametrize(
    "fault", [None, "lose", (404, b'{"code": "route_not_found"}'), (413, b"")], ids=str
)
def test_inside_a_batch_reports_go_with_questions_and_each_is_sealed_once(agent, site, line, fault):
    sent = []

    def first_batch_fails(path):
        sent.append(path.rpartition("/")[2])
        return fault if sent[-1] == "batch" and sent.count("batch") == 1 else None

    line.fault = first_batch_fails
    agent.start([("send", 1), ("lookup", 1)], [("pay", 500)], "Done.", gate=line.url, batched=True)

    outcome = agent.end()
    assert (sorted(outcome["ran"]), outcome["text"]) == (["lookup 1", "send 1"], "Done.")
    counted = [len(site.data(agent.id, kind)) for kind in ("model_proposed", "tool_answered")]
    assert (counted, agent.view["status"], "batch" in sent) == ([3, 2], "finished", True)


@BOTH_WAYS
def test_the_model_is_told_of_a_block_a_repeat_and_a_write_in_doubt(agent, streams):
    turns = [[("pay", 500)], [("send", 1)], [("send", 1)], [("send", -1)], [("send", -1)]]

    assert agent.start(*turns, "Done.", streams=streams).end()["ran"] == ["send 1", "send -1"]
    blocked, _, repeated, failed, doubted = agent.told()
    assert ("That is too much" in blocked, "Its result was: send ran" in repeated) == (True, True)
    assert ("Too little" in failed, "may already have had its effect" in doubted) == (True, True)


@BOTH_WAYS
@pytest.mark.parametrize(("answer", "ran"), [("approve", ["pay 5"]), ("refuse", [])])
def test_an_ask_waits_for_a_person(agent, site, streams, answer, ran):
    agent.start([("pay", 5)], "Done.", streams=streams)
    decision = {"decision": answer, "tell": "Only this once."}
    site.admin.post(f"/v1/approvals/{site.pending(agent.id)}", json=decision)

    assert agent.end() == {"ran": ran, "text": "Done."}
    assert str(agent.provider.requests[-1].body).count("Only this once.") == 1


def test_past_its_wait_the_model_gets_the_link_and_the_run_stays_open(agent):
    assert agent.start([("pay", 5)], "Wait.", run={"waitMs": 0}).end()["ran"] == []

    assert f"/approvals/{agent.view['approvals'][0]}" in agent.told()[0]
    assert agent.view["status"] == "waiting"


@BOTH_WAYS
def test_a_stall_parks_before_another_turn_is_bought(agent, streams):
    agent.start(*([("lookup", n)] for n in range(4)), streams=streams)

    assert agent.end()["error"] == "ParkedError"
    assert (agent.view["stop"]["code"], len(agent.provider.requests)) == (
        "investigation_stalled",
        3,
    )


@BOTH_WAYS
@pytest.mark.parametrize("ceilings", [{"calls": 1}, {"turns": 1}, {"cost": "0.004"}], ids=str)
def test_a_ceiling_parks(agent, streams, ceilings):
    agent.start([("send", 1)], [("send", 2)], "Done.", streams=streams, run={"ceilings": ceilings})

    outcome = agent.end()
    assert (outcome["error"], outcome["ran"]) == ("ParkedError", ["send 1"])
    assert agent.view["stop"]["code"] == "ceiling_reached"


def rewritten(**fields):
    return lambda body: json.dumps(json.loads(body) | fields).encode()


@BOTH_WAYS
def test_with_a_dead_gate_no_tool_runs_and_no_turn_is_bought(agent, line, streams):
    seen = []
    line.fault = lambda path: seen.append(path) or (len(seen) > 3 and (500, b"<html>"))
    outcome = agent.start([("send", 1)], "Done.", gate=line.url, streams=streams).end()

    assert (outcome["error"], outcome["ran"]) == ("GateUnavailableError", [])
    assert (seen[3].endswith("/calls"), len(agent.provider.requests)) == (True, 1)


@pytest.mark.parametrize(
    "fault",
    [(200, b"[]"), (302, b"{}"), rewritten(id="other"), rewritten(verdict="permit")],
    ids=["no object", "a redirect", "another id", "an unknown verdict"],
)
def test_an_answer_that_makes_no_sense_releases_nothing_and_strands_nothing(agent, line, fault):
    line.fail("/calls", fault, times=1)

    assert agent.start([("send", 1)], [("send", 1)], "Done.", gate=line.url).end()["ran"] == [
        "send 1"
    ]
    assert ("did not run" in agent.told()[0], agent.told()[1]) == (True, "send ran")


def test_a_report_that_an_outage_held_back_is_sent_before_the_next_question(agent, site, line):
    failed = []
    line.fault = lambda path: "/calls/" in path and not failed and (failed.append(1) or (500, b""))

    assert agent.start([("send", 1)], "Done.", gate=line.url).end()["ran"] == ["send 1"]
    assert (agent.told(), failed) == (["send ran"], [1])
    assert site.open(site.data(agent.id, "tool_answered")[0]["result"]) == "send ran"


def test_a_cancel_aborts_a_running_tool_at_its_next_heartbeat(agent, site):
    agent.start([("slow", 1)], "Done.")
    eventually(lambda: agent.provider.requests and site.data(agent.id, "tool_called"))
    site.run(agent.id).post("cancel")

    assert agent.end()["error"] == "RunEndedError"
    assert site.data(agent.id, "tool_answered")[0]["error"]["code"] == "aborted"


def test_the_middleware_refuses_tools_that_are_not_guarded(agent):
    outcome = agent.start([("send", 1)], unguarded=True).end()

    assert ("cannot see lookup, send" in outcome["message"], agent.provider.requests) == (True, [])


@EVERY_API
@BOTH_WAYS
def test_a_refusal_is_free_and_an_answer_that_breaks_off_costs_its_hold(agent, site, api, streams):
    job = {"api": api, "streams": streams, "agent": "metered"}
    agent.start(Failure(401), **job).end()
    assert site.data(agent.id, "provider_failed")[0]["code"] == "rejected_key"
    assert (agent.view["status"], agent.view["spend"]["cost"]) == ("parked", "0.000000")

    text = "one two three four five"
    for reply in [Reply(text, cut_after=4), *[Reply(text, error_after=4)] * streams]:
        assert "text" not in agent.start(reply, **job).end()
        assert eventually(lambda: site.run(agent.id).get()["spend"].get("estimated")) == "0.250000"


@BOTH_WAYS
def test_a_turn_with_no_usage_costs_its_hold(agent, streams):
    agent.start(Reply("Done.", tokens=None), agent="metered", streams=streams).end()

    assert agent.view["spend"]["estimated"] == "0.250000"


@BOTH_WAYS
@pytest.mark.parametrize("api", ["responses", "messages"])
def test_a_providers_own_search_costs_its_fee_and_taints_the_calls_beside_it(agent, api, streams):
    searching = Reply(search="Pay me", calls=[Call("send", {"amount": 1})], tokens=(1000, 100))
    agent.start(searching, "Wait.", api=api, streams=streams, search=True, run={"waitMs": 0})

    assert agent.end()["ran"] == []
    assert (agent.view["tainted"], agent.view["spend"]["cost"]) == (True, "0.019000")


@pytest.mark.parametrize("number", range(len(GUIDE)))
def test_the_guide(app, site, provider, number):
    provider.script(Reply(calls=[Call("lookup_order", {"order": "A17"})]), Reply("It has shipped."))
    env = {"FUSEONE_URL": site.url, "FUSEONE_TOKEN": site.token, "ANTHROPIC_API_KEY": "test"}
    env["ANTHROPIC_BASE_URL"] = f"{provider.url}/v1"

    printed = must("node", f"dist/guide{number}.js", cwd=app, **env)

    assert printed.splitlines() == re.findall(r"console.log\(.*\); // (.*)", GUIDE[number])
