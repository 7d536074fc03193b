"""Making trails, bundles and damage without a server, which is quicker."""

import asyncio
import json
from io import BytesIO

import msgspec
import psycopg
from blake3 import blake3

from fuseone.api.bodies import convert
from fuseone.gate import requests
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence import exports
from fuseone.service.evidence.auditing import verify_database
from fuseone.service.evidence.log import cover_all
from fuseone.service.runs import calls, lifecycle
from fuseone.store.keys import Keys
from fuseone.verifier.bundle import verify_bundle

PACK = """
tools:
  look: {effect: read, stall: false}
  fetch: {effect: read, external: true}
  send: {effect: write, cost: 0.01}
agents:
  support:
    tools: [look, fetch, send]
    unattended: write
    memory: true
    budgets: {month: 1000}
rates: {currency: EUR}
"""


async def start(service, id, **fields):
    request = convert({"agent": "support", "id": id, **fields}, requests.StartRun)
    await lifecycle.start_run(service, OPERATOR, request)


async def ask(service, run, tool, arguments=None, **fields):
    request = convert({"tool": tool, "arguments": arguments or {}, **fields}, requests.AskCall)
    return await calls.ask(service, OPERATOR, run, request)


async def call(service, run, tool, arguments=None, result="done", **fields):
    decision = await ask(service, run, tool, arguments, **fields)
    assert decision.verdict == "allow", decision
    report = convert({"result": result}, requests.CallResult)
    await calls.report_call(service, OPERATOR, run, decision.id, report)


async def logged_run(service, id):
    """Nine steps, of which the log names the fifth and the ninth."""
    await start(service, id)
    for number in range(2):
        await call(service, id, "look", {"order": number}, result=f"result {number} of {id}")
        checkpoint = await cover_all(service)
    return checkpoint


async def exported(service, **fields):
    made = await exports.export(service, OPERATOR, msgspec.convert(fields, exports.NewExport))
    return b"".join([chunk async for chunk in made.chunks])


def export(site, **fields):
    return site.operate(lambda service: exported(service, **fields))


def keys_of(site):
    return Keys(site.settings.keys)


def offline(site, bundle, since=None):
    return verify_bundle(BytesIO(bundle), keys_of(site).verifier_keys, since)


def on_database(site, since=None):
    return asyncio.run(verify_database(site.url, keys_of(site), since))


def found(report):
    return [(fault.check, fault.run, fault.step) for fault in report.faults]


def as_owner(site, *statements, strict=True):
    """Runs SQL with the guards against change switched off. A statement may bring parameters."""
    with psycopg.connect(site.url) as connection:
        connection.execute("SET session_replication_role = replica")
        for statement in statements:
            cursor = connection.execute(*[statement] if isinstance(statement, str) else statement)
            assert cursor.rowcount or not strict, statement


def recompute(site, run, first, last=9):
    """Changes the actor of steps and seals them again, as a careful forger would."""
    query = "SELECT seq, body FROM steps WHERE run_id = %s AND seq BETWEEN %s AND %s ORDER BY seq"
    seal, statements = None, []
    for seq, body in site.sql(query, run, first, last):
        step = json.loads(body) | {"actor": "somebody"} | ({"prev": seal.hex()} if seal else {})
        body, seal = sealed(step)
        update = "UPDATE steps SET body = %s, seal = %s WHERE run_id = %s AND seq = %s"
        statements.append((update, [body, seal, run, seq]))
    as_owner(site, *statements)
    return seal


def sealed(step):
    body = json.dumps(step, sort_keys=True, separators=(",", ":")).encode()
    return body, blake3(b"fuseone.step.v1\n" + body).digest()
