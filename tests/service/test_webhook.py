import asyncio
import json
import re
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from time import time

import httpx
import psycopg
import pytest

from fuseone.service.jobs.webhooks import announce_due, route_events
from fuseone.service.settings import SettingsError
from fuseone.service.webhook import Webhook
from fuseone.store.queries.webhooks import discard_unwanted
from tests.support.driving import Run, answer, ok
from tests.support.embedded import embedded
from tests.support.receiver import receiving
from tests.support.servers import REPOSITORY, eventually

OLD, NEW = (f"whsec_{b64encode(byte * 32).decode()}" for byte in (b"o", b"n"))
MARKER = "kim@example.com"


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def site(install, receiver, monkeypatch):
    monkeypatch.setenv("FUSEONE_WEBHOOK_URL", receiver.url)
    monkeypatch.setenv("FUSEONE_WEBHOOK_SECRET", f"{NEW} {OLD}\n")
    with embedded(install()) as site:
        yield site


def routed(site):
    site.do(route_events, Webhook.from_environment())


def send(site, senders=1):
    async def sending(service):
        async with httpx.AsyncClient(verify=False) as http:
            webhooks = Webhook.from_environment()
            await asyncio.gather(*(route_events(service, webhooks) for _ in range(senders)))
            await asyncio.gather(*(announce_due(service, w, http) for w in webhooks * senders))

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
    routed(site)
    sql("UPDATE webhook_outbox SET attempts = 8")

    send(site)
    send(site)

    [(failure, pause)] = sql("SELECT failure, due_at - now() FROM webhook_outbox")
    assert (failure, len(receiver.received)) == (f"HTTP {status}", 1)
    assert 128 < pause.total_seconds() <= 256
    receiver.status = 200
    sql("UPDATE webhook_outbox SET due_at = now()")
    send(site)
    first, second = receiver.received
    assert (first[0]["webhook-id"], first[1]) == (second[0]["webhook-id"], second[1])
    assert sql("SELECT * FROM webhook_outbox") == []


def test_it_gives_up_after_three_days(site, receiver, monkeypatch):
    receiver.status = 500
    an_approval(site.admin)
    monkeypatch.setattr("fuseone.service.jobs.webhooks.time", lambda: time() + 3 * 86_400)

    send(site)

    assert site.installation.sql("SELECT * FROM webhook_outbox") == []


def test_senders_that_race_share_the_events(site, receiver):
    approvals = [an_approval(site.admin) for _ in range(20)]

    send(site, senders=4)

    assert sorted(event["data"]["approval"] for event in receiver.events) == sorted(approvals)


def test_an_event_that_commits_after_a_later_one_is_not_passed_over(site, receiver):
    sql, early = site.installation.sql, an_approval(site.admin)
    [row] = sql("DELETE FROM webhook_outbox RETURNING run_id, seq, at")

    with psycopg.connect(site.installation.url) as slow:
        slow.execute("INSERT INTO webhook_outbox VALUES (%s, %s, %s)", row)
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
    installation.sql("UPDATE webhook_outbox SET due_at = now()")
    server.start()

    eventually(lambda: not installation.sql("SELECT 1 FROM webhook_outbox"))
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


def configure(monkeypatch, **webhooks):
    entries = {name: {"secret": NEW, **entry} for name, entry in webhooks.items()}
    monkeypatch.setenv("FUSEONE_WEBHOOKS", json.dumps(entries))


def heard(receiver):
    events = sorted(
        receiver.events, key=lambda event: (event["data"]["run"], event["data"]["step"])
    )
    return [(e["type"], e["data"].get("status") or e["data"].get("code")) for e in events]


def test_a_named_webhook_hears_of_a_runs_whole_life_and_the_first_only_of_what_it_did(
    site, receiver, monkeypatch
):
    with receiving() as everything, receiving() as elsewhere:
        configure(
            monkeypatch,
            everything={"url": everything.url},
            elsewhere={"url": elsewhere.url, "agents": "another"},
        )
        run = Run.start(site.client("bot", "integrator"), id="a", ceilings={"calls": 1})
        ok(answer(site.admin, run.ask("refund", {"amount": 5}), "refuse", tell=MARKER, note=MARKER))
        run.call("lookup_order")
        run.ask("lookup_order")
        ok(run.through(site.admin).post("resume", ceilings={"calls": 5}, tell=MARKER))
        child = Run.start(run.http, id="b", parent="a")
        ok(run.post("sleep", child="b"))
        ok(child.post("fail", reason=MARKER))
        ok(run.post("finish", answer=MARKER))
        ok(Run.start(run.http, id="c").post("cancel"))

        send(site)

    assert heard(everything) == [
        ("approval_requested", None),
        ("approval_decided", "refused"),
        ("run_parked", "ceiling_reached"),
        ("run_resumed", None),
        ("run_woke", "child"),
        ("run_finished", None),
        ("run_failed", "agent_failed"),
        ("run_cancelled", "cancelled"),
    ]
    assert MARKER not in str(everything.received)
    assert heard(receiver) == [("approval_requested", None), ("run_parked", "ceiling_reached")]
    assert (heard(elsewhere), site.installation.sql("SELECT * FROM webhook_outbox")) == ([], [])


def test_a_sleeper_and_an_expiry_are_announced_while_another_receiver_hangs(install, receiver):
    pack = "tools: {pay: {effect: write}}\nagents: {support: {tools: [pay], approval_expiry: 1s}}"
    installation = install(pack)
    with receiving() as hanging:
        hanging.answering.clear()
        entries = {
            "hanging": {"url": hanging.url, "secret": NEW},
            "wake": {
                "url": receiver.url,
                "secret": OLD,
                "events": ["run_woke", "approval_decided"],
            },
        }
        server = installation.serve(FUSEONE_WEBHOOKS=json.dumps(entries))
        run = Run.start(server.client(installation.token("bot", "integrator")))
        run.ask("pay")
        ok(run.post("sleep", until=(datetime.now(UTC) + timedelta(seconds=2)).isoformat()))

        eventually(lambda: len(receiver.received) == 2)

        assert heard(receiver) == [("approval_decided", "expired"), ("run_woke", "time")]
        assert len(hanging.received) == 1 and "webhook_failed" not in server.log


def test_events_for_a_webhook_that_is_gone_are_dropped_in_the_end(site):
    an_approval(site.admin)
    routed(site)
    an_approval(site.admin)
    sql = site.installation.sql
    sql("UPDATE webhook_outbox SET at = now() - interval '2 h'")

    def discard(webhooks, routed_s):
        site.wait_for(discard_unwanted(site.service.reports, webhooks, 3600, routed_s))
        return sorted(name for (name,) in sql("SELECT webhook FROM webhook_outbox"))

    assert discard(["other"], 86_400) == ["", "$default"]
    assert discard([], 86_400) == ["$default"]
    assert discard(["other"], 3600) == []


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"url": "nowhere"}, r"WEBHOOKS\.a\.url"),
        ({"secret": "short"}, r"WEBHOOKS\.a\.secret"),
        ({"events": ["run_ended"]}, "has 'run_ended'.*run_finished"),
        ({"groups": "finance, legal"}, "the group 'finance, legal'"),
        ({"agent": "support"}, "unknown field `agent`"),
    ],
)
def test_a_wrong_entry_is_named(monkeypatch, entry, named):
    configure(monkeypatch, a={"url": "http://127.0.0.1/", **entry})

    with pytest.raises(SettingsError, match=named):
        Webhook.from_environment()


def test_a_question_that_the_callers_own_user_answers_is_not_announced(
    install, receiver, monkeypatch
):
    monkeypatch.setenv("FUSEONE_WEBHOOK_URL", receiver.url)
    monkeypatch.setenv("FUSEONE_WEBHOOK_SECRET", NEW)
    pack = """
    tools: {edit: {effect: write}, deploy: {effect: write}}
    agents: {own: {tools: "*", self_approval: true}, supervised: {tools: "*"}}
    rules: {two: {tools: deploy, then: ask, quorum: 2}}
    """
    cases = [("own", "edit", False), ("supervised", "edit", True), ("own", "deploy", True)]
    with embedded(install(pack)) as site:
        assert Run.start(site.admin, "own").ask("edit", prompts=True)["prompted"]
        asked = [Run.start(site.admin, agent).ask(tool, prompts=p) for agent, tool, p in cases]
        send(site)

    assert [each.get("prompted", False) for each in asked] == [False] * 3
    assert len(receiver.events) == 3


@pytest.mark.parametrize("is_routed", [False, True])
def test_a_damaged_step_is_not_announced_and_holds_up_no_other(site, receiver, is_routed):
    *harmed, sound = (an_approval(site.admin) for _ in range(3))
    if is_routed:
        routed(site)
    for back, approval in enumerate(harmed):  # the request itself, and the decision behind it
        run, _, seq = approval.rpartition(".")
        site.installation.sql(
            "SET session_replication_role = replica;"
            f"UPDATE steps SET body = 'junk' WHERE run_id = '{run}' AND seq = {seq} - {back}"
        )

    send(site)

    assert [event["data"]["approval"] for event in receiver.events] == [sound]
    assert site.installation.sql("SELECT 1 FROM webhook_outbox") == []
    assert len(site.installation.sql("SELECT 1 FROM broken_runs")) == 2
