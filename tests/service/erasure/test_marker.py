"""A marker goes through every free-text field, and is then looked for everywhere."""

import json
import re
import subprocess
from types import SimpleNamespace

import pytest
from msgspec import inspect

from fuseone.api.routes import all_routes
from fuseone.store.postgres_cluster import postgres_binaries
from fuseone.trail.values import Json
from tests.support.driving import Run, answer, ok
from tests.support.erasing import assert_verifies, opening
from tests.support.servers import eventually

MARKER = "zq marker 7731"
PACK = """
tools:
  lookup: {effect: read}
  send: {effect: write, if_vouched: {targets: {to: email}}}
  write_file: {effect: write, paths: {path: [$workspace]}}
  refund: {effect: financial}
agents:
  support: {tools: ["*"], unattended: write, memory: true, stages: [{name: one}, {name: two}]}
"""
REFS = "SELECT run_id || '.' || seq || '.' || field FROM contents"
# Names of principals and groups are shown to people, and the others must be dates.
NOT_CONTENT = {
    "NewToken.groups",
    "NewToken.name",
    "Extent.from",
    "Extent.to",
    "NewExport.from",
    "NewExport.to",
    "NewReport.from",
    "NewReport.to",
}


def free_text(kind, path):
    """The paths of the fields that take a sentence, as a value or as a key."""
    match kind:
        case inspect.StructType():
            for field in kind.fields:
                yield from free_text(field.type, f"{path}.{field.encode_name}")
        case inspect.UnionType():
            for each in kind.types:
                yield from free_text(each, path)
        case inspect.Metadata():
            yield from free_text(kind.type, path)
        case inspect.CollectionType():
            yield from free_text(kind.item_type, path)
        case inspect.DictType():
            yield from free_text(kind.key_type, path)
            yield from free_text(kind.value_type, path)
        case inspect.StrType() if re.search(kind.pattern or "", MARKER):
            yield path
        case inspect.CustomType() if kind.cls is Json:
            yield path


def marked(value, path):
    if MARKER in json.dumps(value):
        yield path
    if isinstance(value, list):
        for each in value:
            yield from marked(each, path)
    elif isinstance(value, dict):
        for key, each in value.items():
            by_id = key in ("call_results", "turn_results")
            yield from marked(list(each.values()) if by_id else each, f"{path}.{key}")


def drive(http, admin):
    """Every run here is about the subject MARKER."""
    about, path = {"subjects": [MARKER]}, f"/srv/{MARKER}"
    grants = [{"tool": "send", "equal": {"to": MARKER}}]
    run = Run.start(http, input=MARKER, workspace=path, grants=grants, context={MARKER: 1}, **about)
    steered = run.through(admin)
    ok(run.post("grants", grants=grants))
    ok(run.post("messages", content=f"Write to 7731@example.com, {MARKER}", **about))
    run.ask("$fuseone.memory.save", {"note": MARKER})
    run.ask("$fuseone.memory.find", {"query": MARKER})
    run.report(run.ask("lookup", {MARKER: MARKER}, **about), result={MARKER: MARKER}, **about)
    error = {"code": MARKER, "message": MARKER}
    run.report(run.ask("send", {"to": MARKER}, id="lost", key=MARKER), error=error)
    ok(steered.post("calls/lost/outcome", happened=True, note=MARKER))
    local = {"base": path, "resolved": {MARKER: [path], "path": [f"{path}/a"]}}
    local |= {"folders": {"plans": [path]}, "links": {path: path}, "listings": {path: [MARKER]}}
    run.ask("write_file", {"path": "a"}, local=local)
    run.ask(MARKER.replace(" ", "_"))  # a tool that the model made up
    ok(answer(admin, run.ask("refund", {"for": MARKER}), note=MARKER, tell=MARKER))
    ok(steered.post("roots", path=path))
    turn = run.ask_turn(prompt={"tools": {MARKER: {"sent_bytes": 1}}})
    usage = {"input_tokens": 1, "output_tokens": 1, "note": MARKER}
    run.report_turn(turn, action="call", usage=usage, usage_format="anthropic", output=MARKER)
    run.report_turn(run.ask_turn(), error=error)
    ok(steered.post("resume", note=MARKER, tell=MARKER))
    batch(run, about, local)
    ok(run.post("stages/one", note=MARKER))
    ok(steered.post("corrections", step=1, note=MARKER), 201)
    ok(admin.post(f"/v1/content/{run.id}.1.input/open", json={"reason": MARKER}))
    assert run.post("calls", tool=MARKER, **{MARKER: 1}).status_code == 422
    ok(Run(http, ok(run.post("successor", workspace=path), 201)["id"]).post("fail", reason=MARKER))
    ok(Run.start(http, **about).post("cancel", reason=MARKER))
    ok(Run.start(http, **about).post("finish", answer=MARKER))


def batch(run, about, local):
    questions = [
        {"id": "read", "tool": "lookup", "arguments": {"for": MARKER}, "key": MARKER, **about},
        {"id": "failing", "tool": "lookup"},
        {"tool": "write_file", "arguments": {"path": "a"}, "local": local},
        {"tool": MARKER},
    ]
    turn = {"provider": "anthropic", "model": "m", "prompt": {"tools": {MARKER: {"sent_bytes": 1}}}}
    error = {"error": {"code": MARKER, "message": MARKER, "retrying": True}}
    usage = {"input_tokens": 1, "output_tokens": 1, "note": MARKER}
    said = {"action": "call", "usage": usage, "usage_format": "anthropic", "output": MARKER}
    ok(run.post("batch", calls=questions, turn=turn | {"id": "t1"}))
    results = {
        "read": {"result": MARKER, **about},
        "failing": {"error": {"code": MARKER, "message": MARKER}},
    }
    second = turn | {"id": "t2"}
    ok(run.post("batch", call_results=results, turn_results={"t1": said}, turn=second))
    assert ok(run.post("batch", turn_results={"t2": error}))["answers"] == [{"status": 200}]


def converse(http):
    """As the model gateway would: a conversation, and a branch of it that names no subject."""
    about, said = {"subjects": [MARKER], "context": {"who": MARKER}}, [{"text": MARKER}]
    turn = {"agent": "support", "provider": "anthropic", "model": "m"}
    prompt = {"tools": {MARKER: {"sent_bytes": 1}}}
    asked = turn | about | {"id": "talk", "history": ["m1"], "contents": said, "prompt": prompt}
    begun = ok(http.post("/v1/conversations/turns", json=asked))
    run, usage = Run(http, begun["run"]), {"input_tokens": 1, "output_tokens": 1, "note": MARKER}
    call = {"id": "c", "name": "1", "tool": "lookup", "arguments": json.dumps({"for": MARKER})}
    given = about | {"output": MARKER, "outside": MARKER, "tools": MARKER, "tools_digest": "1"}
    given |= {"history": ["m1"], "answer": ["c1"], "position": begun["position"]}
    result = {"action": "call", "usage": usage, "output": MARKER}
    ok(run.post("turns/talk/answer", result=result, calls=[call], **given))
    failed = {"error": {"code": MARKER, "message": MARKER, "retrying": True}}
    wrong = call | {"id": "d", "tool": MARKER}
    ok(run.post(f"turns/{run.ask_turn()['id']}/answer", result=failed, calls=[wrong]))
    ok(run.post("finish"))
    other = turn | {"id": "branch", "history": ["m2", "c1", "m3"], "contents": said * 3}
    assert ok(http.post("/v1/conversations/turns", json=other))["run"] == "branch"


def administer(admin):
    subject, reason = {"subject": MARKER}, {"reason": MARKER}
    halt = ok(admin.post("/v1/halts", json={"scope": "tool", "name": "send", **reason}), 201)
    ok(admin.post(f"/v1/halts/{halt['id']}/lift"))
    hold = ok(admin.post("/v1/legal-holds", json=subject | reason), 201)
    ok(admin.post(f"/v1/legal-holds/{hold['id']}/release", json=reason))
    assert ok(admin.post("/v1/content/search", json={"value": MARKER}))["runs"]
    ok(admin.post("/v1/erasures/preview", json=subject))
    assert MARKER in admin.post("/v1/subjects/export", json=subject | reason).text
    assert MARKER in admin.post("/v1/exports", json={"content": True, **reason}).text
    admin.post("/v1/exports/decisions", json=reason).raise_for_status()
    assert MARKER in admin.post("/v1/exports/report", json=reason).text


def reject_a_policy(admin, installation):
    ok(admin.post("/v1/policies/approval", json={"required": True}))
    installation.write_pack(f"{PACK}# edited")
    proposed = eventually(lambda: ok(admin.get("/v1/policies/proposal")).get("proposal"))
    answer = {"policy": proposed["policy"], "decision": "reject", "note": MARKER}
    ok(admin.post("/v1/policies/proposal", json=answer))


@pytest.fixture(scope="module")
def site(install_for_module):
    installation, sent = install_for_module(PACK), []
    servers = installation.serve(), installation.serve()
    http = servers[0].client(installation.token("bot", "integrator"))
    token = installation.token("root", "admin")
    admin, elsewhere = (server.client(token) for server in servers)
    for client in (http, admin):
        client.event_hooks["request"] = [sent.append]
    drive(http, admin)
    converse(http)
    administer(admin)
    reject_a_policy(admin, installation)
    refs = [ref for (ref,) in installation.sql(REFS)]
    before = [opening(elsewhere, ref).text for ref in refs]  # which fills that replica's cache
    dump = dumped(installation)

    ok(admin.post("/v1/erasures", json={"subject": MARKER, "reason": MARKER}))
    # Reasons given to the installation's own acts belong to no subject, and go one by one.
    for found in ok(admin.post("/v1/content/search", json={"value": MARKER}))["runs"]:
        assert found["run"] == "$installation"
        for ref in found["refs"]:
            ok(admin.post("/v1/erasures", json={"content": ref, "reason": "It names a person."}))
    return SimpleNamespace(**locals())


def dumped(installation):
    command = [postgres_binaries() / "pg_dump", installation.url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def holds_marker(text):
    """A dump shows bytes in hexadecimal."""
    return any(each in text for each in ("zq marker", "zq_marker", b"zq marker".hex()))


def test_it_went_through_every_field_that_takes_free_text(site):
    fields, covered = set(), set()
    for route in filter(lambda route: route.body, all_routes()):
        name, pattern = route.body.__name__, re.sub(r"{\w+}", "[^/]+", route.path)
        fields |= set(free_text(inspect.type_info(route.body), name))
        for request in site.sent:
            if request.content and re.fullmatch(pattern, request.url.path):
                covered |= set(marked(json.loads(request.content), name))

    assert len(fields) > 30
    assert fields - covered == NOT_CONTENT


def test_it_is_in_no_dump_and_no_log(site, tmp_path_factory):
    [of_postgres] = tmp_path_factory.getbasetemp().glob("postgres[0-9]/postgres.log")
    logs = [of_postgres.read_text(), *(server.log for server in site.servers)]

    assert b'"kind":"run_started"'.hex() in site.dump
    assert not holds_marker(site.dump)
    assert not holds_marker(dumped(site.installation))
    assert not any(map(holds_marker, logs))


def test_after_erasure_no_route_screen_or_export_of_any_replica_gives_it_back(site):
    http = site.elsewhere
    runs = [run["id"] for run in ok(http.get("/v1/runs"))["runs"]]
    paths = [
        route.path for route in all_routes() if route.method == "GET" and "{" not in route.path
    ]
    paths += ["/runs", "/approvals", "/audit", "/audit/openings", "/audit/erasures", "/audit/holds"]
    paths += [f"{each}{run}" for run in runs for each in ("/runs/", "/v1/runs/")]
    paths += [f"/v1/runs/{run}/steps" for run in runs]
    answers = [http.get(path) for path in paths]
    answers += [opening(http, ref) for ref in site.refs]
    answers += [http.post("/v1/exports", json={"content": True})]
    answers += [http.post(f"/v1/exports/{form}", json={}) for form in ("decisions", "report")]
    fresh = Run.start(http, input="marker")

    assert sum(map(holds_marker, site.before)) > 25
    assert [each.url.path for each in answers if holds_marker(each.text)] == []
    assert fresh.ask("$fuseone.memory.find", {"query": "zq 7731"})["result"] == {"notes": []}
    assert fresh.ask("send", key=MARKER)["verdict"] == "skip"
    assert ok(http.post("/v1/content/search", json={"value": MARKER}))["runs"] == []
    assert site.installation.sql("SELECT 1 FROM histories") == []
    assert_verifies(site.installation)
