"""What goes to the provider and comes back: fields, keys, other routes, failures."""

import gzip
import json
import threading

import pytest

from fuseone.gateway import app
from fuseone.gateway.settings import Provider
from tests.gateway.site import KEY
from tests.gateway.talking import HTTP, PATHS, events_of
from tests.support.driving import ok
from tests.support.provider import Call, Failure, Reply
from tests.support.provider_formats import FORMATS
from tests.support.servers import eventually

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])


def failure_in(site, run):
    return eventually(lambda: site.run(run).steps("provider_failed"))[0]["data"]


@both_ways
def test_a_request_is_changed_only_to_ask_a_stream_for_its_usage(site, talk, api, stream):
    chat = talk(api, headers={"anthropic-beta": "new-thing"}, novel={"a": [1.5, 10**30, None]})
    chat.say([{"type": "text", "text": "Héllo", "cache_control": {"type": "ephemeral"}}])
    chat.url += "?beta=true"

    response = chat.post(stream=stream)

    [sent] = site.provider.requests
    usage = {"stream_options": {"include_usage": True}} if stream and api == "chat" else {}
    assert sent.body == chat.body(stream=stream) | usage
    assert sent.path == f"{PATHS[api]}?beta=true"
    assert (sent.headers["anthropic-beta"], sent.headers["authorization"]) == (
        "new-thing",
        f"Bearer {KEY}",
    )
    assert ("usage" in response.text) is not bool(usage)
    assert site.run(response.headers["FuseOne-Run"]).get()["spend"]["cost"] == "0.000600"


def test_an_answer_comes_back_as_it_was(talk, script, api, monkeypatch):
    reply = Reply("Hi.", [Call("look")], thinking="Hm.", extra={"novel": 1}, headers={"x-id": "7"})
    whole = FORMATS[api].whole(reply, {"model": "m"})
    monkeypatch.setattr(FORMATS[api], "whole", lambda *_: json.loads(json.dumps(whole)))
    script(reply, reply)

    response = talk(api).post()
    assert (response.json(), response.headers["x-id"]) == (whole, "7")

    streamed = events_of(talk(api).post(stream=True).text)
    original = list(FORMATS[api].events(reply, {"model": "m"}))
    assert streamed[1:3] == original[1:3]
    assert '"novel": 1' in json.dumps(streamed)


def test_text_is_passed_on_before_the_provider_has_finished(talk, script, api):
    rest = threading.Event()
    script(Reply("Early and late.", until=rest, pause_after=5 if api == "responses" else 3))
    with talk(api).streaming() as response:
        lines = response.iter_lines()
        next(line for line in lines if "Early" in line)
        rest.set()
        assert any("late" in line for line in lines)


@pytest.mark.parametrize(
    ("api", "given", "sent"),
    [
        ("chat", {}, {"max_completion_tokens": 2000}),
        ("chat", {"max_tokens": 9000}, {"max_tokens": 2000}),
        ("chat", {"max_tokens": 10}, {"max_tokens": 10}),
        ("responses", {}, {"max_output_tokens": 2000}),
        (
            "messages",
            {"max_tokens": 9000, "thinking": {"budget_tokens": 8000}},
            {"max_tokens": 2000, "thinking": {"budget_tokens": 1999}},
        ),
    ],
)
def test_the_policys_cap_on_output_is_applied(site, talk, api, given, sent):
    site.gateway.restart(agent="capped")
    chat = talk(api)
    chat.post(**given)

    assert site.provider.requests[0].body == chat.body(**sent)


@both_ways
def test_a_providers_error_is_passed_on_and_recorded_without_the_key(
    site, talk, script, api, stream
):
    script(Failure(429, f"Slow down, {KEY}.", {"retry-after": "3"}))

    response = talk(api).post(stream=stream)

    assert (response.status_code, response.headers["retry-after"]) == (429, "3")
    assert response.json() == FORMATS[api].error(429, "Slow down, [key].")
    failed = failure_in(site, response.headers["FuseOne-Run"])
    assert (failed["code"], failed.get("cost_micros")) == ("rate_limited", None)
    assert "Slow down, [key]." in site.opened(failed["message"])


@pytest.mark.parametrize(
    ("breaking", "stream", "code"),
    [
        ({"cut_after": 6}, True, "connection_lost"),
        ({"cut_after": 1}, False, "connection_lost"),
        ({"error_after": 6}, True, "stream_error"),
    ],
)
def test_a_broken_answer_gives_no_call_and_is_paid_for(
    site, talk, script, api, breaking, stream, code
):
    script(Reply("Some words.", [Call("send", {"x": "MARK"})], **breaking))

    response = talk(api).post(stream=stream)

    last = events_of(response.text)[-1] if stream else response.json()
    assert last.get("error") or last["type"] == "error"
    assert "MARK" not in response.text
    run = response.headers["FuseOne-Run"]
    failed = failure_in(site, run)
    assert failed["code"] == code and failed["cost_micros"] > 0
    assert site.decisions(run) == []


def test_a_client_that_hangs_up_stops_the_provider_and_pays(site, talk, script, api):
    script(Reply("Never finished.", until=threading.Event(), pause_after=2))
    with talk(api).streaming() as response:
        run = response.headers["FuseOne-Run"]

    failed = failure_in(site, run)
    assert failed["code"] == "client_hung_up" and failed["cost_micros"] > 0
    assert eventually(lambda: site.provider.requests[0].hung_up)
    assert site.run(run).get()["spend"]["held"] == "0.000000"


def test_an_answer_with_no_usage_is_not_free(site, talk, script, api):
    script(Reply("Hi.", tokens=None))

    assert float(site.run(talk(api).send().run).get()["spend"]["cost"]) > 0


def test_a_long_turn_is_kept_open_until_its_run_is_cancelled(site, talk, script):
    site.gateway.restart(agent="hasty")
    script(Reply("Never finished.", until=threading.Event(), pause_after=2))
    with talk().streaming() as response:
        run = site.run(response.headers["FuseOne-Run"])
        eventually(lambda: run.steps("deadline_extended") or run.steps("outcome_unknown"))
        ok(run.post("cancel"))
        last = events_of(response.read().decode())[-1]

    assert last["error"]["code"] in ("cancelled", "deadline_passed")
    assert eventually(lambda: site.provider.requests[0].hung_up)


def test_an_unreachable_provider_costs_nothing(site, talk, dead_url):
    site.gateway.restart(providers={"openai": Provider("openai", dead_url)})

    response = talk().post()

    assert (response.status_code, response.headers["x-should-retry"]) == (502, "true")
    assert "cost_micros" not in failure_in(site, response.headers["FuseOne-Run"])


def test_a_redirect_is_not_followed_or_passed_on(site, talk, script):
    script(Failure(307, headers={"location": f"{site.provider.url}/v1/chat/completions"}))

    response = talk().post()

    assert (response.status_code, len(site.provider.requests)) == (502, 1)
    assert "location" not in response.headers


def test_a_held_key_goes_out_only_for_a_good_token(site, talk, api):
    site.gateway.restart(token=None, held_key="sk-held-by-the-gateway")
    header = "x-api-key" if api == "messages" else "authorization"

    def post(key, path=None):
        chat = talk(api)
        chat.headers = {header: key if api == "messages" else f"Bearer {key}"}
        return HTTP.get(site.gateway.url + path, headers=chat.headers) if path else chat.post()

    for key in (KEY, "fo_made_up"):
        assert [post(key, path).status_code for path in (None, "/v1/models")] == [401] * 2
    assert site.provider.requests == site.provider.other_requests == []

    assert [post(site.token, path).status_code for path in (None, "/v1/models")] == [200] * 2
    [sent] = site.provider.requests
    assert sent.headers[header].endswith("sk-held-by-the-gateway")
    assert site.token not in str(sent.headers)


def test_a_fuseone_token_is_never_passed_to_a_provider(site, talk):
    assert talk(headers={"authorization": f"Bearer {site.token}"}).post().status_code == 401
    assert site.provider.requests == []


@pytest.mark.parametrize(
    ("request_line", "passes"),
    [
        ("GET /v1/models", True),
        ("GET /v1/models/gpt-5", True),
        ("POST /v1/messages/count_tokens", True),
        ("POST /v1/embeddings", True),
        ("POST /v1/completions", False),
        ("POST /v1/batches", False),
        ("POST /v1/messages/batches", False),
        ("POST /v1/responses/compact", False),
        ("GET /v1/responses/resp_1", False),
        ("GET /v1/chat/completions", False),
        ("POST /v1/chat/completions/", False),
        ("GET /v1/models/%2e%2e/responses/resp_1", False),
    ],
)
def test_other_routes_pass_only_if_they_cannot_generate(site, request_line, passes):
    method, path = request_line.split()

    response = HTTP.request(method, site.gateway.url + path, content=b"{}")

    assert response.status_code == (200 if passes else 404)
    reached = site.provider.other_requests + site.provider.requests
    assert [each.path for each in reached] == [path] * passes


@pytest.mark.parametrize(
    ("api", "body", "said"),
    [
        ("chat", b"{", "not a JSON object"),
        ("chat", b"[" * 100_000, "not a JSON object"),
        ("chat", {"messages": []}, "names no `model`"),
        ("chat", {"model": "m", "messages": "hi"}, "not in the shape"),
        ("messages", {"model": "m", "messages": [{"role": "user"}]}, "not in the shape"),
        ("responses", {"model": "m", "input": [1]}, "not in the shape"),
        ("responses", {"model": "m", "input": "hi", "background": True}, "`background`"),
        ("chat", {"model": "m", "messages": [], "n": 2, "tools": [{}]}, "`n` must be 1"),
    ],
    ids=range(8),
)
def test_a_request_that_cannot_be_gated_is_refused_with_its_cause(site, api, body, said):
    content = body if isinstance(body, bytes) else json.dumps(body)

    response = HTTP.post(site.gateway.url + PATHS[api], content=content)

    assert response.status_code == 400 and said in response.json()["error"]["message"]
    assert site.provider.requests == []


@pytest.mark.parametrize("header", ["FuseOne-Run", "FuseOne-Context", "FuseOne-Subjects"])
def test_a_bad_header_is_named(talk, header):
    response = talk(headers={header: "not / right"}).post()

    assert response.status_code == 400 and header in response.json()["error"]["message"]


def test_a_compressed_request_and_a_very_large_result_go_through(site, talk, script):
    script(Reply(calls=[Call("look")]))
    chat = talk().send().results("many words " * 400_000)
    packed = gzip.compress(json.dumps(chat.body()).encode(), 1)

    response = HTTP.post(chat.url, content=packed, headers={"content-encoding": "gzip"})

    assert response.headers["FuseOne-Run"] == chat.run and response.status_code == 200
    assert len(site.provider.requests[1].raw) > 4_400_000
    assert site.run(chat.run).steps("tool_answered")[0]["data"]["truncated"]


def test_a_provider_can_be_reached_through_a_proxy(site, talk, dead_url):
    site.gateway.restart(
        providers={"openai": Provider("openai", dead_url, proxy=site.provider.url)}
    )

    assert talk().send().text == "Done."
    assert site.provider.requests[0].path == f"{dead_url}/chat/completions"


def test_a_stream_that_outlasts_a_shutdown_is_recorded(site, talk, script, monkeypatch):
    monkeypatch.setattr(app, "DRAIN_S", 0.2)
    site.gateway.restart()
    script(Reply("Never finished.", until=threading.Event(), pause_after=2))
    with talk().streaming() as response:
        site.gateway.restart()

        [failed] = site.run(response.headers["FuseOne-Run"]).steps("provider_failed")
    assert failed["data"]["cost_micros"] > 0
