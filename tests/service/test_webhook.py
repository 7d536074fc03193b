import asyncio
import json
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import time

import httpx
import psycopg
import pytest

from fuseone.service.jobs.webhooks import announce_due
from fuseone.service.settings import SettingsError
from fuseone.service.webhook import Webhook
from tests.support.driving import Run
from tests.support.embedded import embedded
from tests.support.servers import REPOSITORY, eventually

OLD, NEW = (f"whsec_{b64encode(byte * 32).decode()}" for byte in (b"o", b"n"))
MARKER = "kim@example.com"


class Receiver(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/private-path"
        self.status, self.received = 204, []

    @property
    def events(self):
        return [json.loads(body) for _, body in self.received]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, body = self.server.status, self.rfile.read(int(self.headers["content-length"]))
        self.server.received.append((dict(self.headers), body))
        self.send_response(status)
        self.send_header("location", self.server.url)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture
def site(install, receiver, monkeypatch):
    monkeypatch.setenv("FUSEONE_WEBHOOK_URL", receiver.url)
    monkeypatch.setenv("FUSEONE_WEBHOOK_SECRET", f"{NEW} {OLD}\n")
    with embedded(install()) as site:
        yield site


def send(site, senders=1):
    async def sending(service):
        async with httpx.AsyncClient(verify=False) as http:
            webhook = Webhook.from_environment()
            await asyncio.gather(*(announce_due(service, webhook, http) for _ in range(senders)))

    site.do(sending)


def an_approval(http):
    run = Run.start(http, input=MARKER, subjects=[MARKER])
    return run.ask("refund", {"amount": 5, "to": MARKER})["approval"]


def test_approvals_and_parked_runs_are_announced_once_and_without_content(site, receiver):
    approval = an_approval(site.admin)
    parked = Run.start(site.admin, ceilings={"calls": 1})
    parked.call("lookup_order", {"who": MARKER})
    parked.ask("lookup_order")

    send(site)
    send(site)

    asked, stopped = sorted(receiver.events, key=lambda event: event["type"])
    assert (asked["type"], stopped["type"]) == ("approval_requested", "run_parked")
    assert asked["data"]["approval"] == approval
    assert (asked["data"]["tool"], asked["data"]["rules"]) == ("refund", ["autonomy"])
    assert asked["text"].endswith(f"call refund: http://127.0.0.1/approvals/{approval}")
    assert (stopped["data"]["run"], stopped["data"]["code"]) == (parked.id, "ceiling_reached")
    assert MARKER not in str(receiver.received)


def test_another_implementation_of_the_scheme_accepts_either_secret(site, receiver):
    from openai import InvalidWebhookSignatureError, OpenAI

    an_approval(site.admin)
    send(site)
    [(headers, body)] = receiver.received
    verify = OpenAI(api_key="unused", base_url=receiver.url).webhooks.verify_signature

    verify(body, headers, secret=OLD)
    verify(body, headers, secret=NEW)
    with pytest.raises(InvalidWebhookSignatureError):
        verify(body + b" ", headers, secret=NEW)


def test_the_manuals_receiver_accepts_only_what_was_signed(site, receiver):
    manual, names = (REPOSITORY / "docs/supervising/webhooks.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    an_approval(site.admin)
    send(site)
    [(headers, body)] = receiver.received

    assert names["is_genuine"](OLD, headers, body)
    assert not names["is_genuine"](OLD, headers, body + b" ")
    assert not names["is_genuine"](OLD, headers | {"webhook-id": "msg_other"}, body)


@pytest.mark.parametrize("status", [307, 404, 500])
def test_a_failure_is_tried_again_after_a_growing_pause_under_the_same_id(site, receiver, status):
    sql, receiver.status = site.installation.sql, status
    an_approval(site.admin)
    sql("UPDATE unannounced SET attempts = 8")

    send(site)
    send(site)

    [(failure, pause)] = sql("SELECT failure, due_at - now() FROM unannounced")
    assert (failure, len(receiver.received)) == (f"HTTP {status}", 1)
    assert 128 < pause.total_seconds() <= 256
    receiver.status = 200
    sql("UPDATE unannounced SET due_at = now()")
    send(site)
    first, second = receiver.received
    assert (first[0]["webhook-id"], first[1]) == (second[0]["webhook-id"], second[1])
    assert sql("SELECT * FROM unannounced") == []


def test_it_gives_up_after_three_days(site, receiver, monkeypatch):
    receiver.status = 500
    an_approval(site.admin)
    monkeypatch.setattr("fuseone.service.jobs.webhooks.time", lambda: time() + 3 * 86_400)

    send(site)

    assert site.installation.sql("SELECT * FROM unannounced") == []


def test_senders_that_race_share_the_events(site, receiver):
    approvals = [an_approval(site.admin) for _ in range(20)]

    send(site, senders=4)

    assert sorted(event["data"]["approval"] for event in receiver.events) == sorted(approvals)


def test_an_event_that_commits_after_a_later_one_is_not_passed_over(site, receiver):
    sql, early = site.installation.sql, an_approval(site.admin)
    sql("DELETE FROM unannounced")
    [row] = sql("DELETE FROM notable WHERE kind = 'approval_requested' RETURNING *")

    with psycopg.connect(site.installation.url) as slow:
        slow.execute("INSERT INTO notable VALUES (%s, %s, %s, %s, %s, %s)", row)
        later = an_approval(site.admin)
        send(site)
    send(site)

    assert [event["data"]["approval"] for event in receiver.events] == [later, early]


def test_an_event_outlives_the_server_that_failed_to_send_it(install, receiver):
    installation, receiver.status = install(), 503
    server = installation.serve(FUSEONE_WEBHOOK_URL=receiver.url, FUSEONE_WEBHOOK_SECRET=NEW)
    approval = an_approval(server.client(installation.token("bot", "integrator")))
    eventually(lambda: "webhook_failed" in server.log)

    server.kill()
    receiver.status, receiver.received = 200, []
    installation.sql("UPDATE unannounced SET due_at = now()")
    server.start()

    eventually(lambda: not installation.sql("SELECT 1 FROM unannounced"))
    assert receiver.events[-1]["data"]["approval"] == approval
    assert "private-path" not in server.log


@pytest.mark.parametrize(
    ("url", "secret", "named"),
    [
        ("127.0.0.1/hook", NEW, "URL"),
        ("http://127.0.0.1:x/", NEW, "URL"),
        ("http://127.0.0.1/", "", "SECRET"),
        ("http://127.0.0.1/", "whsec_c2hvcnQ=", "SECRET"),
        ("http://127.0.0.1/", "é" * 40, "SECRET"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, url, secret, named):
    monkeypatch.setenv("FUSEONE_WEBHOOK_URL", url)
    monkeypatch.setenv("FUSEONE_WEBHOOK_SECRET", secret)

    with pytest.raises(SettingsError, match=f"FUSEONE_WEBHOOK_{named}"):
        Webhook.from_environment()
