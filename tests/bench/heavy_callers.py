"""The loads of `neighbours`. Each prepares, yields one round of its work, and then tidies up."""

import http.client
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from urllib.parse import urlencode

import psycopg

from fuseone.policy.model import MEMORY_SAVE
from fuseone.service.policies.publishing import publish_folder
from tests.bench.filling import ROOMY
from tests.support.servers import TEST_PACK
from tests.support.signing_in import signed_in

LARGEST = 16 * 2**20 - 1000
_MORE = """
---
tools:
  search:
    effect: read
    schema:
      properties: {filter: {$ref: "#/$defs/filter"}}
      $defs:
        filter:
          anyOf:
            - {type: object, required: [and], properties: {and: {items: {$ref: "#/$defs/filter"}}}}
            - {type: object, required: [or], properties: {or: {items: {$ref: "#/$defs/filter"}}}}
            - {type: object, required: [not], properties: {not: {$ref: "#/$defs/filter"}}}
            - {type: object, required: [equals], properties: {equals: {type: string}}}
  upload:
    effect: write
    schema: {properties: {owner: {}, path: {}, rows: {items: {type: object, required: [id]}}}}
    paths: {path: [/srv/uploads]}
  post: {effect: write}
  render: {effect: write}
  sift: {effect: write}
  store: {effect: write}
  contacts:
    effect: read
    stall: false
    records: {contact: {key: it.id}}
    vouches_for: [{field: email, kind: email}]
  shell:
    effect: destructive
    repeat: always
    shell: {argument: command, list: few, reads: [/srv], writes: [/srv]}
command_lists:
  few: {commands: {cat: read}}
agents:
  heavy: {tools: ["*"], unattended: write}
  recalling: {tools: ["*"], unattended: write, memory: true}
rules:
  no-root: {tools: [upload], when: args.owner == 'root', then: block}
  no-secrets: {tools: [post], when: "detects(args, 'secret')", then: block}
  too-long: {tools: [render], when: "args.text.replace(args.old, args.new).size() > 9", then: block}
  repeats: {tools: [sift], when: "args.ids.filter(id, id in args.seen).size() > 9", then: block}
limits:
  uploads: {tools: [upload], per: args.owner, max: 1000000, window: 1h}
"""
PACK = (TEST_PACK / "support.yaml").read_text() + _MORE
_numbers = count()


class Caller:
    """One kept connection, with as little of its own cost as Python allows."""

    def __init__(self, port, token):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=90)
        self.headers = {"authorization": f"Bearer {token}"}

    def send(self, method, path, body=None):
        """The status is 0 where the connection failed."""
        raw = json.dumps(body) if isinstance(body, dict) else body
        try:
            self.connection.request(method, path, raw, self.headers)
            response = self.connection.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException):
            self.connection.close()
            return 0, b""

    def post(self, path, body):
        status, answer = self.send("POST", path, body)
        assert status in (200, 201), (status, answer[:300])
        return answer

    def start(self, agent="heavy", **fields):
        """Gives the new run's path."""
        answer = self.post("/v1/runs", {"agent": agent, "ceilings": ROOMY, **fields})
        return f"/v1/runs/{json.loads(answer)['id']}"

    def call(self, run, tool, result):
        id = json.loads(self.post(f"{run}/calls", {"tool": tool}))["id"]
        self.post(f"{run}/calls/{id}/result", result)


class Site:
    def __init__(self, installation, server):
        self.installation, self.server = installation, server
        self.token = installation.token("neighbour", "admin")

    def caller(self):
        return Caller(self.server.port, self.token)


def rows(size):
    """Small records, which are slow to parse, of about that many bytes in all."""
    many = size // 70
    return [{"id": n, "email": f"kim{n}@example.com", "total": 10.25} for n in range(many)]


def asking(tool, arguments, site):
    """Each round differs, so that none is skipped as a repeat."""
    caller = site.caller()
    run, rest = caller.start(), json.dumps(arguments()).encode()[1:]
    start = b'{"tool":"%b","arguments":{"n":%%d,' % tool.encode()
    yield lambda: caller.post(f"{run}/calls", b"".join([start % next(_numbers), rest, b"}"]))


def nested_filter():
    wrong = {"equals": 7}
    for name in ("and", "or", "not") * 3 + ("and",):
        wrong = {name: wrong if name == "not" else [wrong]}
    return {"filter": wrong}


def notes(site):
    caller = site.caller()
    run = caller.start("recalling")
    for note in range(500):
        words = " ".join(f"w{note}x{n}" for n in range(1600))
        caller.post(f"{run}/calls", {"tool": MEMORY_SAVE.name, "arguments": {"note": words}})
    yield lambda: caller.start("recalling", input="What is known of w7x7?")


def large_input(site):
    caller = site.caller()
    body = json.dumps({"agent": "heavy", "input": rows(LARGEST)}).encode()
    yield lambda: caller.post("/v1/runs", body)


def large_results(size, site):
    caller, body = site.caller(), json.dumps({"result": rows(size)}).encode()
    yield partial(caller.call, caller.start(), "contacts", body)


def large_answer(site):
    """A repeated write is given the first one's result."""
    caller = site.caller()
    run = caller.start()
    caller.call(run, "store", {"result": "x" * LARGEST})
    yield lambda: caller.post(f"{run}/calls", {"tool": "store"})


def long_history(site):
    caller, items = site.caller(), range(100_000)
    turn = {"agent": "heavy", "provider": "anthropic", "model": "claude-sonnet-4-5"}
    turn["history"] = [f"{'mt'[n % 2 and n < 99_999]}{n:024}" for n in items]
    turn["contents"] = [{"text": f"Line {n} of the talk."} for n in items]
    rest = json.dumps(turn).encode()[1:]
    yield lambda: caller.post("/v1/conversations/turns", b'{"id":"t%d",%b' % (next(_numbers), rest))


def many_subjects(site):
    """A run is tagged with 20,000, and a child inherits them."""
    caller = site.caller()

    def tag():
        run = caller.start()
        for _ in range(20):
            subjects = [f"person-{next(_numbers)}" for _ in range(1000)]
            caller.post(f"{run}/calls", {"tool": "job_status", "subjects": subjects})
        caller.start(parent=run.rpartition("/")[2])

    yield tag


def opened_value(site):
    """An auditor opens an object of a million members in the console."""
    run = site.caller().start(input={f"k{n}": 1 for n in range(10**6)}).rpartition("/")[2]
    auditor, path = signed_in(site.server, "aud", "auditor"), f"/content/{run}.1.input"
    yield lambda: auditor.post(path, data={"reason": "A check."}).raise_for_status()


def large_export(site):
    caller = site.caller()
    run = caller.start(input="x" * LARGEST).rpartition("/")[2]
    yield lambda: caller.post("/v1/exports", {"run": run, "content": True, "reason": "A check."})


def aliased_pack(site):
    """An author has the editor check a pack of 101 KB that repeats one long text."""
    text = f"tools: {{a: {{effect: read, schema: {{enum: [&a {'x' * 60_000}{', *a' * 10_000}]}}}}}}"
    author = signed_in(site.server, "ana", "author")
    form = urlencode({"file:pack.yaml": text})
    headers = {"content-type": "application/x-www-form-urlencoded"}
    yield lambda: author.post("/policies/edit/check", content=form, headers=headers)


def policy_versions(site):
    caller, runs = site.caller(), []
    for version in range(40):
        site.installation.write_pack(f"{PACK}# {version}\n")
        site.installation.operate(publish_folder)
        runs.append(caller.start())
    yield lambda: [caller.post(f"{run}/calls", {"tool": "job_status"}) for run in runs]


def locked_run(site):
    """Another database session holds a run's row, and that run's agent goes on asking."""
    caller = site.caller()
    run = caller.start()
    caller.connection.timeout = 0.5
    caller.connection.close()
    with psycopg.connect(site.installation.url) as session:
        session.execute("SELECT FROM runs WHERE id = %s FOR UPDATE", [run.rpartition("/")[2]])
        yield lambda: caller.send("POST", f"{run}/calls", {"tool": "job_status"})


def half_sent_headers(site):
    """With no token. Each sends one more byte a second."""
    with ExitStack() as stack:
        address = ("127.0.0.1", site.server.port)
        sockets = [stack.enter_context(socket.create_connection(address)) for _ in range(1050)]
        for each in sockets:
            each.sendall(b"POST /v1/runs HTTP/1.1\r\nHost: x\r\nX-Slow: ")

        def drip():
            for each in sockets:
                with suppress(OSError):
                    each.send(b"a")
                time.sleep(1 / len(sockets))

        yield drip


def pooled_connection(site):
    """A balancer sends a list, a page and decisions down one connection."""
    caller = site.caller()
    run = caller.start()

    def mixed():
        for path in ("/v1/halts", "/runs"):
            assert caller.send("GET", path)[0] == 200
            for _ in range(20):
                caller.post(f"{run}/calls", {"tool": "job_status"})

    yield mixed


def administration(site):
    """A sign-in, an export, and 20 tokens at once."""
    caller, crowd = site.caller(), [site.caller() for _ in range(20)]
    run = caller.start().rpartition("/")[2]
    form = Caller(site.server.port, "")
    form.headers = {"content-type": "application/x-www-form-urlencoded"}

    def make_token(caller):
        caller.post("/v1/tokens", {"name": f"bot-{next(_numbers)}", "roles": ["integrator"]})

    def administer():
        assert form.send("POST", "/sign-in", urlencode({"secret": site.token}))[0] == 303
        caller.post("/v1/exports", {"run": run})
        list(pool.map(make_token, crowd))

    with ThreadPoolExecutor(len(crowd)) as pool:
        yield administer


def cost_readers(site):
    """32 of them, who ask again as soon as they are answered."""
    command = ["wrk", "-t1", "-c32", "-d1h", "--timeout", "60s", f"{site.server.url}/cost"]
    command += ["-H", f"authorization: Bearer {site.token}"]
    assert site.caller().send("GET", "/cost")[0] == 200
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as readers:
        yield lambda: time.sleep(0.2)
        readers.terminate()


LOADS = {
    "recursive-schema": partial(asking, "search", nested_filter),
    "large-arguments": partial(
        asking, "upload", lambda: {"owner": "kim", "path": "/srv/uploads/a", "rows": rows(LARGEST)}
    ),
    "detects": partial(asking, "post", lambda: {"text": "It ships today. " * (LARGEST // 16)}),
    "shell-line": partial(asking, "shell", lambda: {"command": "cat /srv/a/b | " * 99 + "cat"}),
    "cel-replace": partial(
        asking, "render", lambda: {"text": "a" * 30_000, "old": "a", "new": "b" * 30_000}
    ),
    "cel-loops": partial(asking, "sift", lambda: {"ids": [1] * 9000, "seen": [0] * 9000 + [1]}),
    "many-values": partial(asking, "store", lambda: {"values": [1.0] * 12_000}),
    "notes": notes,
    "large-input": large_input,
    "records": partial(large_results, 600_000),
    "large-result": partial(large_results, LARGEST),
    "large-answer": large_answer,
    "long-history": long_history,
    "many-subjects": many_subjects,
    "opened-value": opened_value,
    "large-export": large_export,
    "aliased-pack": aliased_pack,
    "half-sent-headers": half_sent_headers,
    "pooled-connection": pooled_connection,
    "administration": administration,
    "locked-run": locked_run,
    "policy-versions": policy_versions,
    "cost-readers": cost_readers,
}
