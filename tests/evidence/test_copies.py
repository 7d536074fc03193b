"""Check 12: no column of a table that mirrors the steps can change unnoticed."""

import asyncio

import pytest

from fuseone.api.bodies import convert
from fuseone.gate import requests
from fuseone.service.access import sessions
from fuseone.service.access.tokens import NewToken, create_token
from fuseone.service.callers import OPERATOR
from fuseone.service.erasure import holds, orders
from fuseone.service.erasure.views import NewErasure, NewLegalHold
from fuseone.service.evidence.auditing import verify_database, verify_run
from fuseone.service.evidence.log import cover_all
from fuseone.service.evidence.rotation import rotate
from fuseone.service.jobs.daily_sums import merge_tallies
from fuseone.service.runs import calls
from fuseone.verifier.report import CannotCheckError, Check
from tests.evidence.trails import (
    as_owner,
    ask,
    call,
    exported,
    found,
    keys_of,
    offline,
    on_database,
    start,
)

# Each table, one of its rows, and the run that a fault in that row must name.
ROWS = {
    "steps": ("run_id = 'd' AND seq = 4", "d"),
    "contents": ("run_id = 'd' AND field = 'input'", "d"),
    "runs": ("id = 'd'", "d"),
    "facts": ("run_id = 'd' AND key = 'qpaid'", "d"),
    "claims": ("true", "d"),
    "notable": ("kind = 'provider_failed'", "d"),
    "notes": ("true", "d"),
    "subjects": ("run_id = 'd'", "d"),
    "unlogged": ("'a' = ANY(run_ids) AND 13 = ANY(seqs)", "a"),
    "leaves": ("run_id = 'b' AND seq = 9", None),
    "checkpoints": ("size = (SELECT min(size) FROM checkpoints)", None),
    "subtrees": ("true", None),
    "policies": ("true", "$installation"),
    "tokens": ("true", "$installation"),
    "sessions": ("true", "$installation"),
    "legal_holds": ("true", "$installation"),
    "budgets": ("true", None),
    "tallies": ("ctid = (SELECT min(ctid) FROM tallies WHERE amount > 0)", None),
    "untallied": ("ctid = (SELECT min(ctid) FROM untallied)", None),
}
NOT_FROM_STEPS = {("unlogged", "id"), ("tokens", "hash"), ("sessions", "hash")}
CHANGES = {
    "text": "coalesce({0}, '') || 'x'",
    "int4": "coalesce({0}, 0) + 1000",
    "int8": "coalesce({0}, 0) + 1000",
    "bool": "NOT {0}",
    "bytea": "set_byte({0}, length({0}) - 1, get_byte({0}, length({0}) - 1) # 1)",
    "date": "{0} + 1",
    "timestamptz": "coalesce({0}, now()) + interval '1 microsecond'",
    "_text": "'x'::text || {0}",
    "_int4": "1 || {0}",
    "_bytea": "'x'::bytea || {0}",
    "json": "'[]'",
    "jsonb": "'[1]'",
}


async def use_every_table(service):
    await start(service, "d", input="Where is my order?", subjects=["Ann@example.com"])
    await start(service, "d-child", parent="d")
    await call(service, "d", "send", id="paid", key="invoice-1")
    await ask(service, "d", "$fuseone.memory.save", {"likes": "tea"})
    turn = convert({"id": "t", "provider": "p", "model": "m"}, requests.AskTurn)
    await calls.ask(service, OPERATOR, "d", turn)
    failure = convert({"error": {"code": "busy", "message": "busy"}}, requests.TurnResult)
    await calls.report_turn(service, OPERATOR, "d", "t", failure)
    made = await create_token(service, OPERATOR, NewToken(name="ann", roles=("auditor",)))
    await service.ledger.refresh()
    await sessions.sign_in_with_token(service, made.token)
    await holds.place_hold(service, OPERATOR, NewLegalHold(subject="bob", reason="a lawsuit"))
    await asyncio.gather(*(start(service, f"filler-{number}") for number in range(50)))
    await cover_all(service)
    await merge_tallies(service)
    await call(service, "a", "look", {"order": "not logged yet"})


@pytest.fixture(scope="module")
def full(module_site):
    site = module_site
    site.operate(use_every_table)
    assert found(on_database(site)) == []
    return site


def damaged(site, table, statement):
    """The report after a statement, whose effect is then undone."""
    site.sql(f"CREATE TABLE saved AS SELECT * FROM {table}")
    try:
        as_owner(site, statement)
        return on_database(site)
    finally:
        restore = f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM saved"
        as_owner(site, f"DELETE FROM {table}; {restore}; DROP TABLE saved", strict=False)


@pytest.mark.parametrize("table", ROWS)
def test_a_change_to_any_one_column_or_a_lost_row_is_caught(full, table):
    row, run = ROWS[table]
    query = "SELECT column_name, udt_name FROM information_schema.columns WHERE table_name = %s"
    statements = [
        f"UPDATE {table} SET {column} = {CHANGES[kind].format(column)} WHERE {row}"
        for column, kind in full.sql(query, table)
        if (table, column) not in NOT_FROM_STEPS
    ]
    if table != "sessions":
        statements.append(f"DELETE FROM {table} WHERE {row}")
    for statement in statements:
        report = damaged(full, table, statement)

        assert not report.intact, statement
        assert run is None or run in [fault.run for fault in report.faults], statement


def test_steps_that_wait_to_be_logged_are_said_not_to_be_proved(full):
    assert "newest steps of 1 chain" in on_database(full).unproved[0]


def test_an_inherited_subject_must_come_from_the_parent(full):
    report = damaged(full, "subjects", "UPDATE subjects SET subject = 'x' WHERE run_id = 'd-child'")

    assert found(report) == [(Check.COPIES, "d-child", 1)]


def test_content_that_no_step_brought_is_named(full):
    report = damaged(full, "contents", "INSERT INTO contents VALUES ('a', 99, 'result', 'x')")

    assert found(report) == [(Check.CONTENT, "a", 99)]


def test_damage_to_the_installations_own_row_is_a_fault_and_not_a_wrong_key(full):
    for change in ("key = key || 'x'", "state = 'x'"):
        report = damaged(full, "runs", f"UPDATE runs SET {change} WHERE id = '$installation'")

        assert [fault.run for fault in report.faults] == ["$installation"]


def test_an_empty_database_cannot_be_checked(original, new_database):
    with pytest.raises(CannotCheckError, match="no installation"):
        asyncio.run(verify_database(new_database(), keys_of(original)))


def test_one_run_is_verified_with_the_checkpoint_that_covers_it(full):
    def check(run):
        return full.operate(lambda service: verify_run(service, OPERATOR, run))

    sound = check("a")
    as_owner(full, "UPDATE runs SET tainted = true WHERE id = 'a'")
    broken, other = check("a"), check("b")
    as_owner(full, "UPDATE runs SET tainted = false WHERE id = 'a'")

    assert (sound.intact, sound.steps, sound.logged_steps) == (True, 13, 9)
    assert sound.checkpoint in [note for (note,) in full.sql("SELECT note FROM checkpoints")]
    assert (broken.intact, other.intact) == (False, True)
    assert "runs.tainted" in broken.fault


def test_erased_content_is_no_fault_unless_it_is_still_stored(site):
    [item] = site.sql("SELECT * FROM contents WHERE run_id = 'a' AND seq = 5")

    async def erase(service):
        await orders.erase(service, OPERATOR, NewErasure(content="a.5.result", reason="asked"))
        await orders.erase(service, OPERATOR, NewErasure(run="b", reason="asked"))
        return await exported(service, content=True, reason="audit")

    bundle = site.operate(erase)

    for report in (on_database(site), offline(site, bundle)):
        assert (found(report), report.erased_items) == ([], 5)
    site.sql("INSERT INTO contents VALUES (%s, %s, %s, %s)", *item)
    assert found(on_database(site)) == [(Check.CONTENT, "a", 5)]


def test_nothing_is_a_false_alarm_while_the_service_writes_erases_logs_and_rotates(site):
    async def write(service, name, done):
        number = 0
        while not done.is_set():
            number += 1
            await start(service, id := f"{name}-{number}", subjects=[id])
            await call(service, id, "send", {"n": number}, key=id)
            await (cover_all if name == "x" else merge_tallies)(service)
            await orders.erase(service, OPERATOR, NewErasure(subject=id, reason="asked"))
        return number

    async def check(service, done):
        reports = []
        for use in ("wrapping", "signing", "wrapping"):
            rotating = asyncio.create_task(rotate(service, OPERATOR, use))
            reports.append(await verify_database(site.url, keys_of(site)))
            reports.append(offline(site, await exported(service, content=True, reason="audit")))
            await rotating
        done.set()
        return reports

    async def race(service):
        done = asyncio.Event()
        return await asyncio.gather(check(service, done), *(write(service, n, done) for n in "xy"))

    reports, *written = site.operate(race)

    assert [found(report) for report in reports] == [[]] * 6
    assert min(written) > 1


@pytest.mark.parametrize(
    ("table", "row", "run"),
    [
        ("derived_runs", "('a', 'd', 'recipient')", "d"),
        ("derived_runs", "('a', 'd', 'successor')", "d"),
        ("subject_traces", "('x', 'no-such-run', 'child')", "no-such-run"),
        ("histories", "('x', 'no-such-run', 1, 'request')", "no-such-run"),
    ],
)
def test_a_link_that_no_step_gives_is_caught(full, table, row, run):
    report = damaged(full, table, f"INSERT INTO {table} VALUES {row}")

    assert [fault[:2] for fault in found(report)] == [(Check.COPIES, run)]
