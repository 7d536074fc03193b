import asyncio
from contextlib import closing

import psycopg
import pytest
import uvloop

from fuseone.gate.commands.starting import start
from fuseone.gate.errors import UnavailableError
from fuseone.gate.requests import AskCall, StartRun
from fuseone.service.callers import OPERATOR
from fuseone.service.core import open_service, world_of
from fuseone.service.policies.publishing import publish_folder
from fuseone.service.runs.calls import ask
from fuseone.service.runs.lifecycle import start_run
from fuseone.store.database import SILENCE_LIMIT_S
from fuseone.trail.values import Json
from tests.faults.relay import Relay
from tests.support.servers import eventually


def test_one_requests_bad_row_does_not_fail_its_neighbours(install):
    installation = install()

    async def start_ten(service):
        await publish_folder(service)

        def starting(number):
            async def operation(work):
                run = work.create(f"r{number}")
                start(run, StartRun(agent="support"), await world_of(work, OPERATOR, run))
                if number == 4:
                    work.more.append(("subjects", {"run_id": "r4", "subject": None}))

            return service.ledger.change(f"r{number}", "test", operation)

        return await asyncio.gather(*map(starting, range(10)), return_exceptions=True)

    outcomes = installation.operate(start_ten)

    assert isinstance(outcomes.pop(4), psycopg.errors.NotNullViolation)
    assert outcomes == [None] * 9
    written = installation.sql("SELECT run_id FROM steps WHERE run_id LIKE 'r%'")
    assert sorted(written) == [(f"r{number}",) for number in range(10) if number != 4]


def test_requests_that_come_together_share_a_commit(install):
    installation = install()

    async def start_many(service):
        await publish_folder(service)
        await asyncio.gather(
            *(start_run(service, OPERATOR, StartRun(agent="support")) for _ in range(50))
        )

    installation.operate(start_many)

    [(commits,)] = installation.sql(
        "SELECT count(DISTINCT xmin::text) FROM runs WHERE agent = 'support'"
    )
    assert commits <= 2


async def mail(service, run, text):
    request = AskCall(tool="send_email", arguments=Json.of(text))
    return (await ask(service, OPERATOR, run, request)).verdict


def test_a_commit_that_fails_after_its_statement_has_answered_is_a_failure(install):
    installation = install()

    async def story(service):
        await publish_folder(service)
        await start_run(service, OPERATOR, StartRun(agent="support", id="r"))
        installation.sql(
            "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON steps INITIALLY DEFERRED"
            " FOR EACH ROW EXECUTE FUNCTION refuse_change()"
        )
        with pytest.raises((psycopg.Error, UnavailableError)):
            await mail(service, "r", "hello")
        installation.sql("DROP TRIGGER at_commit ON steps")
        return await mail(service, "r", "hello")

    assert installation.operate(story) == "allow"


def test_a_batch_larger_than_the_sockets_buffer_is_written_and_a_lost_connection_replaced(install):
    installation, runs = install(), [f"r{number}" for number in range(16)]

    async def story(service):
        await publish_folder(service)
        for run in runs:
            await start_run(service, OPERATOR, StartRun(agent="support", id=run))
        verdicts = await asyncio.gather(*(mail(service, run, "x" * 250_000) for run in runs))
        backend = service.ledger.appender._channel.connection.info.backend_pid
        installation.sql("SELECT pg_terminate_backend(%s, 5000)", backend)
        await asyncio.sleep(0.01)
        return [*verdicts, await mail(service, "r0", "again")]

    assert installation.operate(story) == ["allow"] * 17
    assert installation.sql("SELECT count(*) FROM contents WHERE length(ciphertext) > 1e5") == [
        (16,)
    ]


def test_a_commit_whose_connection_is_reset_after_a_warning_fails_and_the_next_succeeds(install):
    installation = install()

    async def story(relay):
        async with open_service(installation.settings, relay.url) as service:
            await publish_folder(service)
            await start_run(service, OPERATOR, StartRun(agent="support", id="r"))
            met, asking = relay.interrupt("reset"), asyncio.create_task(mail(service, "r", "hello"))
            await asyncio.to_thread(met.wait)
            relay.release.set()
            relay.over.wait()  # so that the event loop learns of both at once
            with pytest.raises(UnavailableError):
                await asyncio.wait_for(asking, SILENCE_LIMIT_S / 2)
            return await mail(service, "r", "hello")

    with closing(Relay(installation.url)) as relay:
        assert uvloop.run(story(relay)) == "allow"


@pytest.mark.parametrize("runs", [1, 3, 12])
def test_plans_made_on_nearly_empty_tables_do_not_scan_them_once_they_are_large(install, runs):
    installation = install()

    async def write(service, text):
        assert await mail(service, "r0", text) == "allow"

    async def grow(service):
        await publish_folder(service)
        for number in range(runs):
            await start_run(service, OPERATOR, StartRun(agent="support", id=f"r{number}"))
        await write(service, "first")
        installation.sql("ALTER TABLE runs SET (autovacuum_enabled = off)")
        installation.sql("ALTER TABLE facts SET (autovacuum_enabled = off); ANALYZE")
        await write(service, "planned")
        installation.sql(
            "INSERT INTO runs SELECT n, agent, policy, started_at, key, seq, seal, state, status,"
            " stop_code, waits_for, tainted, cost_micros, active_at, tags"
            " FROM runs, generate_series(1, 5000) AS n WHERE id = 'r0';"
            "INSERT INTO facts SELECT n, 'q', NULL, '' FROM generate_series(1, 5000) AS n"
        )
        await write(service, "last")

    installation.operate(grow)

    reads = "SELECT sum(idx_tup_read), sum(idx_scan) FROM pg_stat_user_indexes"
    others = "SELECT FROM pg_stat_activity WHERE datname = current_database() OFFSET 1"
    eventually(lambda: not installation.sql(others))  # a session reports its counts as it ends
    [(rows, scans)] = installation.sql(reads)
    assert scans > 10 and rows < 1000
