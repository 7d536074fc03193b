"""`fuseone otel`. What it sends is decoded with OpenTelemetry's own definitions."""

import gzip
import threading
from collections import Counter

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from fuseone.follower import feed, spans
from fuseone.follower.feed import Feed
from fuseone.follower.otlp import Receiver, export
from fuseone.follower.place import Bookmark
from fuseone.follower.retrying import Retrying
from fuseone.follower.spans import Tracer
from fuseone.trail.seal import from_time
from tests.support import stories
from tests.support.driving import Run, answer, ok
from tests.support.embedded import embedded
from tests.support.following import spans_in, stored_steps
from tests.support.receiver import receiving
from tests.support.servers import eventually

SECRET = "xyzzy"  # is in all content
TRACE, OUTER, INNER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7", "11f067aa0ba902b7"
OTHER_TRACE = "5" * 32


def within(http, trace, span):
    http.headers["traceparent"] = f"00-{trace}-{span}-01"


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(stories.PACK)) as site:
        bot = site.client("bot", "integrator")
        run = Run.start(bot, id="plain", input=SECRET, subjects=[SECRET], context={"c": SECRET})
        turn = run.ask_turn(id="t1")
        run.report_turn(turn, error={"code": "overloaded", "message": SECRET, "retrying": True})
        run.turn(usage=stories.USAGE | {"cache_write_tokens": 30}, output=SECRET)
        run.report(run.ask("lookup_order", {"q": SECRET}, id="c1"), result=SECRET)
        run.report(run.ask("fetch_page", id="c2"), error={"code": f"{SECRET} !"})
        run.ask(SECRET, id="c3")
        ok(answer(site.admin, run.ask("refund", {"amount": 5}, id="c4"), "refuse", note=SECRET))
        ok(Run.start(bot, "researcher", id="child", parent="plain").post("fail", reason=SECRET))
        ok(run.post("finish", answer=SECRET))

        within(bot, TRACE, OUTER)
        run = Run.start(bot, id="traced")
        run.report(run.ask("lookup_order", id="same"), result=1)
        within(bot, TRACE, INNER)
        run.report(run.ask("lookup_order", id="inner"), result=2)
        within(bot, OTHER_TRACE, INNER)
        run.report(run.ask("lookup_order", id="other"), result=3)
        del bot.headers["traceparent"]
        run.report(run.ask("lookup_order", id="none"), result=4)
        ok(run.post("finish"))
        yield site


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def otel(site, follow, receiver, tmp_path):
    """Runs the command, and returns it with the spans that it sent."""

    def run(**options):
        receiver.received.clear()
        flags = ["--cursor", tmp_path / "place", "--endpoint", receiver.url]
        ran = follow(site, "otel", *flags, **options)
        return ran, [span for _, body in receiver.received for span in spans_in(body)]

    return run


def attributes(of):
    values = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in of.attributes}
    assert len(values) == len(of.attributes)
    return values


def named(sent, name, run="plain", call=None):
    wanted = {"gen_ai.conversation.id": run} | ({"gen_ai.tool.call.id": call} if call else {})
    return [s for s in sent if s.name == name and attributes(s).items() >= wanted.items()]


def test_a_run_is_a_tree_of_turns_calls_and_decisions(site, otel):
    _, sent = otel()
    steps = stored_steps(site.installation.url)["plain"]
    [run], [child] = (
        named(sent, "invoke_agent support"),
        named(sent, "invoke_agent researcher", "child"),
    )

    assert Counter(s.name for s in sent if s.parent_span_id == run.span_id) == {
        "decide claude-sonnet-4-5": 2,
        "chat claude-sonnet-4-5": 2,
        **dict.fromkeys(["decide lookup_order", "execute_tool lookup_order"], 1),
        **dict.fromkeys(["decide fetch_page", "execute_tool fetch_page"], 1),
        **dict.fromkeys(["decide undeclared", "decide refund", "approval", child.name], 1),
    }
    assert (run.parent_span_id, child.trace_id) == (b"", run.trace_id)
    assert [run.start_time_unix_nano, run.end_time_unix_nano] == [
        from_time(step["at"]) * 10**6 for step in (steps[0], steps[-1])
    ]
    assert len({span.span_id for span in sent}) == len(sent)
    assert (child.status.code, run.status.code) == (Status.STATUS_CODE_ERROR, 0)


def test_spans_follow_the_conventions(otel):
    _, sent = otel()
    failed, turn = named(sent, "chat claude-sonnet-4-5")
    [asked], [approval] = named(sent, "decide refund"), named(sent, "approval")
    [call] = named(sent, "execute_tool fetch_page", call="c2")
    known = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}

    assert {k for s in sent for k in attributes(s) if not k.startswith("fuseone.")} - known == {
        "error.type"
    }
    assert (turn.kind, call.kind) == (Span.SPAN_KIND_CLIENT, Span.SPAN_KIND_INTERNAL)
    assert {k: v for k, v in attributes(turn).items() if k.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.agent.name": "support",
        "gen_ai.conversation.id": "plain",
        "gen_ai.request.model": "claude-sonnet-4-5",
        "gen_ai.response.model": "claude-sonnet-4-5",
        "gen_ai.usage.input_tokens": 14_030,
        "gen_ai.usage.cache_read.input_tokens": 10_000,
        "gen_ai.usage.cache_creation.input_tokens": 30,
        "gen_ai.usage.output_tokens": 200,
    }
    assert [attributes(each)["error.type"] for each in (failed, call)] == ["overloaded", "error"]
    assert attributes(asked)["fuseone.verdict"] == "ask"
    assert attributes(approval)["fuseone.answer"] == "refuse"


def test_it_sends_no_content_and_no_field_that_otlp_lacks(otel, receiver):
    otel()
    [(headers, body)] = receiver.received
    request = ExportTraceServiceRequest.FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()

    assert SECRET.encode() not in body
    assert request.ByteSize() == size
    assert httpx.Headers(headers)["content-type"] == "application/x-protobuf"


def test_spans_join_the_callers_trace(otel):
    _, sent = otel()
    [run] = named(sent, "invoke_agent support", "traced")
    own = run.span_id.hex()

    def place(span):
        return span.trace_id.hex(), span.parent_span_id.hex(), [k.span_id.hex() for k in span.links]

    assert place(run) == (TRACE, OUTER, [])
    for name in ("decide lookup_order", "execute_tool lookup_order"):
        assert [place(span) for span in named(sent, name, "traced")] == [
            (TRACE, own, []),
            (TRACE, INNER, [own]),
            (OTHER_TRACE, INNER, [own]),
            (TRACE, own, []),
        ]


def test_a_departments_exporter_sends_its_own_runs(site, otel):
    _, sent = otel(http=site.client("eve", "auditor", agents=("researcher",)))

    assert [(span.name, span.parent_span_id) for span in sent] == [("invoke_agent researcher", b"")]


def test_a_restart_after_any_step_gives_the_same_spans(otel, tmp_path, monkeypatch):
    _, whole = otel()
    (tmp_path / "place").unlink()
    monkeypatch.setattr(spans, "MAX_RUNS", 0)
    monkeypatch.setattr(feed, "PAGE_STEPS", 20)

    assert otel()[1] == whole


@pytest.mark.parametrize("status", [401, 404, 307, 503])
def test_spans_that_were_not_taken_are_sent_the_next_time(otel, receiver, status):
    receiver.status = status
    ran, refused = otel(exit_code=1)
    receiver.status = 200

    assert f"HTTP {status}" in ran.stderr and "private-path" not in ran.stderr
    assert otel()[1] == refused != []
    assert otel()[1] == []


def test_it_outlasts_an_outage_splits_large_batches_and_reports_discards(site, otel):
    _, whole = otel()
    troubles, taken, warnings = [httpx.ConnectError("down"), 429, 500], [], []
    partial = ExportTraceServiceResponse()
    partial.partial_success.rejected_spans, partial.partial_success.error_message = 2, "too old"

    def receive(request):
        if troubles and isinstance(trouble := troubles.pop(0), Exception):
            raise trouble
        if len(warnings) < 3:
            return httpx.Response(trouble)
        if len(sent := spans_in(request.content)) > 5:
            return httpx.Response(413)
        taken.extend(sent)
        return httpx.Response(200, content=partial.SerializeToString())

    retrying = Retrying(warnings.append)
    source, http = Feed(site.admin, retrying), httpx.Client(transport=httpx.MockTransport(receive))
    receiver = Receiver(http, "http://receiver.invalid", {}, retrying)
    export(source.pages("", follow=False), Bookmark(None, ""), Tracer(source.history), receiver)

    assert taken == whole
    assert "discarded 2 of" in warnings[-1] and "too old" in warnings[-1]


def test_it_takes_opentelemetrys_variables(site, follow, receiver, tmp_path, monkeypatch):
    for name, value in {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic%20a2V5==, x-team=risk",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "GZIP",
        "OTEL_RESOURCE_ATTRIBUTES": "region=eu",
        "OTEL_SERVICE_NAME": "gate",
    }.items():
        monkeypatch.setitem(site.installation.env, name, value)

    follow(site, "otel", "--cursor", tmp_path / "place")

    [(headers, body)] = receiver.received
    [sent] = ExportTraceServiceRequest.FromString(gzip.decompress(body)).resource_spans
    assert (headers["Authorization"], headers["x-team"]) == ("Basic a2V5==", "risk")
    assert attributes(sent.resource) == {"service.name": "gate", "region": "eu"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENDPOINT", ""),
        ("ENDPOINT", "collector:4318"),
        ("PROTOCOL", "grpc"),
        ("HEADERS", SECRET),
        ("HEADERS", f"a={SECRET}%0Ab"),
        ("COMPRESSION", "zip"),
    ],
)
def test_a_mistyped_variable_is_named(site, follow, receiver, tmp_path, monkeypatch, name, value):
    monkeypatch.setitem(site.installation.env, "OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    monkeypatch.setitem(site.installation.env, f"OTEL_EXPORTER_OTLP_{name}", value)

    said = follow(site, "otel", "--cursor", tmp_path / "place", exit_code=1).stderr

    assert f"OTEL_EXPORTER_OTLP_{name}" in said and SECRET not in said


def test_the_gate_decides_while_the_receiver_hangs(install, receiver, tmp_path):
    installation = install()
    server, token = installation.serve(), installation.token("root", "admin")
    run = Run.start(server.client(token))
    run.call("job_status")
    receiver.answering.clear()

    def export_once():
        flags = ["--once", "--cursor", tmp_path / "place", "--endpoint", receiver.url]
        installation.run("otel", *flags, FUSEONE_URL=server.url, FUSEONE_TOKEN=token)

    exporting = threading.Thread(target=export_once)
    exporting.start()
    eventually(lambda: receiver.received, 60)
    run.call("job_status")
    assert exporting.is_alive()
    receiver.answering.set()
    exporting.join()
    export_once()

    names = [span.name for _, body in receiver.received for span in spans_in(body)]
    assert names == ["decide job_status", "execute_tool job_status"] * 2
