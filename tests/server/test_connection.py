"""Whichever way a request takes through HTTP, its answer is the same."""

import json
import socket
import time
from http.client import parse_headers
from pathlib import Path

import pytest

from tests.support.driving import Run


@pytest.fixture(scope="module")
def site(install_for_module):
    installation = install_for_module()
    server = installation.serve()
    server.token = installation.token("bot", "integrator")
    return server


class Wire:
    def __init__(self, server):
        self.server = server
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.run = Run.start(server.client(server.token))

    def head(self, line, *headers):
        lines = [f"{line} HTTP/1.1", "Host: x", f"Authorization: Bearer {self.server.token}"]
        return "\r\n".join([*lines, *headers, "", ""]).encode()

    def ask(self, id, *headers):
        body = json.dumps({"id": id, "tool": "job_status"}).encode()
        line = f"POST /v1/runs/{self.run.id}/calls"
        return self.head(line, f"Content-Length: {len(body)}", *headers) + body

    def answer(self):
        status, headers = int(self.file.readline().split()[1]), parse_headers(self.file)
        return status, headers, self.file.read(int(headers.get("content-length", 0)))

    def asked(self):
        return [step["data"]["id"] for step in self.run.steps("gate_decided")]


@pytest.fixture
def wire(site):
    wire = Wire(site)
    with wire.socket, wire.file:
        yield wire


def fast(wire, request):
    """Whether it took the fast path, which alone writes the date after the other headers."""
    wire.socket.sendall(request)
    return wire.answer()[1].keys()[-1] == "date"


def test_an_answer_is_the_same_on_either_path(wire):
    def answer(request):
        wire.socket.sendall(request)
        status, headers, body = wire.answer()
        return status, {name: headers[name] for name in headers if name != "date"}, body

    good = wire.ask("a")
    answer(good)
    requests = [good, good.replace(b"/runs/", b"/runs/no"), good.replace(b'"tool"', b'"toil"')]
    requests.append(good.replace(b"Bearer ", b"Bearer x"))
    quick = list(map(answer, requests))
    usual = [answer(each.replace(b"Host:", b"Via: a\r\nVia: b\r\nHost:")) for each in requests]

    assert [status for status, _, _ in quick] == [200, 404, 422, 401]
    assert usual == quick


def test_decisions_take_the_fast_path_again_after_any_other_request(wire):
    large = json.dumps({"tool": "job_status", "arguments": {"x": "x" * 200_000}}).encode()
    post = wire.head(f"POST /v1/runs/{wire.run.id}/calls", f"Content-Length: {len(large)}")

    for number, other in enumerate(
        [wire.head("GET /runs"), wire.head("GET /v1/halts"), post + large]
    ):
        assert not fast(wire, other)
        assert fast(wire, wire.ask(f"a{number}"))


@pytest.mark.parametrize(
    ("path", "is_fast"),
    [
        ("conversations/turns", True),
        ("runs/r/turns/t/answer", True),
        ("runs/r/calls/c/answer", False),
    ],
)
def test_the_model_gateways_routes_take_the_fast_path(wire, path, is_fast):
    assert fast(wire, wire.head(f"POST /v1/{path}", "Content-Length: 2") + b"{}") == is_fast


def test_the_rest_of_a_refused_body_is_never_read_as_a_request(wire):
    inner = wire.ask("smuggled")
    wire.socket.sendall(wire.head("POST /v1/nothing", f"Content-Length: {len(inner)}"))
    assert wire.answer()[0] == 404

    wire.socket.sendall(inner + wire.ask("a"))

    assert json.loads(wire.answer()[2])["id"] == "a"
    assert wire.asked() == ["a"]


@pytest.mark.parametrize("path", ["/v1/runs/", "/v1/runs//steps", "/v1/runs/a%2Fsteps"])
def test_an_empty_id_or_a_slash_in_one_reaches_no_other_route(wire, path):
    wire.socket.sendall(wire.head(f"GET {path}"))

    assert json.loads(wire.answer()[2])["code"] == "route_not_found"


def test_requests_sent_ahead_are_answered_in_order_whichever_way_each_goes(wire):
    requests = [wire.ask("a"), wire.ask("b"), wire.ask("c", "Via: a", "Via: b"), wire.ask("d")]

    wire.socket.sendall(b"".join(requests))

    assert [json.loads(wire.answer()[2])["id"] for _ in requests] == ["a", "b", "c", "d"]
    assert wire.asked() == ["a", "b", "c", "d"]


@pytest.mark.parametrize("cut", [3, 40, -34, -33, -1])
def test_a_request_may_arrive_in_pieces(wire, cut):
    wire.socket.sendall(wire.ask("a")[:cut])
    time.sleep(0.05)
    assert wire.asked() == []
    wire.socket.sendall(wire.ask("a")[cut:] + wire.ask("b"))

    assert [json.loads(wire.answer()[2])["id"] for _ in "ab"] == ["a", "b"]


@pytest.mark.parametrize("header", ["Content-Length: 0", "Content-Length : 0", "X: a\nb"])
def test_a_request_whose_end_is_in_doubt_is_refused(wire, header):
    wire.socket.sendall(wire.ask("a", header))

    assert wire.answer()[0] == 400
    assert wire.asked() == []


def test_a_body_may_come_in_chunks(wire):
    head = wire.head(f"POST /v1/runs/{wire.run.id}/calls", "Transfer-Encoding: chunked")

    wire.socket.sendall(head + b'8\r\n{"tool":\r\nd\r\n"job_status"}\r\n0\r\n\r\n')

    assert json.loads(wire.answer()[2])["verdict"] == "allow"


def test_a_caller_that_expects_to_be_told_to_go_on_is_told(wire):
    head, _, body = wire.ask("a", "Expect: 100-continue").partition(b"\r\n\r\n")

    wire.socket.sendall(head + b"\r\n\r\n")
    assert wire.answer()[0] == 100
    wire.socket.sendall(body)

    assert wire.answer()[0] == 200


def test_an_offer_of_http_2_is_passed_over_and_the_body_is_kept(wire):
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")

    wire.socket.sendall(wire.ask("a", *offer) + wire.head("GET /v1/health") + wire.ask("b", *offer))

    assert [wire.answer()[0] for _ in range(3)] == [200] * 3
    assert wire.asked() == ["a", "b"]


def test_a_health_check_may_ask_for_the_head_alone(site):
    assert site.client("none").head("/readyz").status_code == 200


def test_a_connection_is_closed_when_its_caller_asks(wire):
    wire.socket.sendall(wire.ask("a", "Connection: close"))

    assert wire.answer()[0] == 200
    assert wire.file.read() == b""


def test_a_caller_that_reads_no_answers_is_served_no_further_until_it_does(wire):
    wire.run.call("send_email", result="x" * 2**20)
    bodies = [json.dumps({"id": f"again-{n}", "tool": "send_email"}) for n in range(100, 160)]
    head = wire.head(f"POST /v1/runs/{wire.run.id}/calls", f"Content-Length: {len(bodies[0])}")
    room = int(Path("/proc/sys/net/ipv4/tcp_wmem").read_text().split()[2]) + 2**23

    wire.socket.sendall(b"".join(head + body.encode() for body in bodies))
    time.sleep(1)

    assert len(wire.asked()) < room / 2**20 < len(bodies)
    assert {json.loads(wire.answer()[2])["code"] for _ in bodies} == {"already_done"}
