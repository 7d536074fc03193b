"""What the database's owner can do to history. Each attack is put to both forms of `verify`."""

import json

import pytest

from fuseone.service.evidence.log import cover_all
from fuseone.store.log.tree import BrokenLogError
from fuseone.verifier.report import Check
from tests.evidence.trails import (
    as_owner,
    call,
    export,
    found,
    logged_run,
    offline,
    on_database,
    recompute,
    sealed,
    start,
)

STEP = "run_id = 'b' AND seq"


def both_find(site, check, run, step, words, since=None):
    reports = [on_database(site, since)]
    reports.append(offline(site, export(site, content=True, reason="audit"), since))
    for report in reports:
        assert found(report) == [(check, run, step)]
        assert words in str(report.faults[0])


def test_an_untouched_trail_is_intact(site):
    since = site.operate(cover_all)
    database, bundle = on_database(site, since), offline(site, export(site), since)

    assert (database.intact, database.runs, database.steps) == (True, 4, 29)
    assert (bundle.intact, bundle.runs, bundle.steps) == (True, 4, 30)


def test_a_changed_step(site):
    edit = "convert_to(replace(convert_from(body, 'UTF8'), 'allow', 'block'), 'UTF8')"
    as_owner(site, f"UPDATE steps SET body = {edit} WHERE {STEP} = 2")

    both_find(site, Check.SEAL, "b", 2, "was changed")


def test_a_changed_step_that_is_sealed_again(site):
    recompute(site, "b", 3, 3)

    both_find(site, Check.CHAIN, "b", 3, "sealed again")


def test_a_dropped_step(site):
    as_owner(site, f"DELETE FROM steps WHERE {STEP} = 3")

    both_find(site, Check.CHAIN, "b", 3, "dropped")


def test_reordered_steps(site):
    swap = "(SELECT body, seal FROM steps AS o WHERE run_id = 'b' AND o.seq = 7 - steps.seq)"
    as_owner(site, f"UPDATE steps SET (body, seal) = {swap} WHERE {STEP} IN (3, 4)")

    both_find(site, Check.CHAIN, "b", 3, "reordered")


def test_a_step_inserted_in_the_middle(site):
    as_owner(
        site,
        f"UPDATE steps SET seq = -seq - 1 WHERE {STEP} >= 4",
        f"UPDATE steps SET seq = -seq WHERE {STEP} < 0",
        f"INSERT INTO steps SELECT run_id, 4, body, seal FROM steps WHERE {STEP} = 3",
    )

    both_find(site, Check.CHAIN, "b", 4, "inserted")


def test_a_step_inserted_at_the_end(site):
    [(body, seal)] = site.sql(f"SELECT body, seal FROM steps WHERE {STEP} = 9")
    step = json.loads(body) | {"seq": 10, "prev": seal.hex(), "kind": "run_finished", "data": {}}
    as_owner(site, ("INSERT INTO steps VALUES ('b', 10, %s, %s)", sealed(step)))

    both_find(site, Check.COVERAGE, "b", 10, "inserted")


def test_a_cut_tail(site):
    as_owner(site, f"DELETE FROM steps WHERE {STEP} > 5")

    both_find(site, Check.HEADS, "b", 6, "tail was cut")
    assert found(offline(site, export(site, run="b"))) == [(Check.HEADS, "b", 6)]


def test_a_last_step_removed_before_it_is_logged(site):
    site.operate(lambda service: call(service, "b", "look", {"order": "new"}))
    as_owner(site, f"DELETE FROM steps WHERE {STEP} = 13")

    both_find(site, Check.HEADS, "b", 13, "tail was cut")


def test_a_deleted_run(site):
    tables = ("steps", "contents", "facts")
    rows = [f"DELETE FROM {table} WHERE run_id = 'b'" for table in tables]
    as_owner(site, "DELETE FROM runs WHERE id = 'b'", *rows)

    both_find(site, Check.HEADS, "b", 1, "deleted")


def test_a_recomputed_chain(site):
    seal = recompute(site, "b", 7)
    as_owner(site, ("UPDATE runs SET seal = %s WHERE id = 'b'", [seal]))

    both_find(site, Check.HEADS, "b", 9, "recomputed")


def test_a_chain_logged_a_second_time_in_another_form(site):
    seal = recompute(site, "b", 2)
    site.sql("INSERT INTO unlogged (run_ids, seqs, seals) VALUES ('{b}', '{9}', %s)", [seal])
    site.operate(cover_all)

    both_find(site, Check.HEADS, "b", 5, "logged twice")
    assert found(offline(site, export(site, run="b"))) == [(Check.HEADS, "b", 5)]


def test_leaves_rewritten_to_fit_a_recomputed_chain(site):
    seal = recompute(site, "b", 7)
    as_owner(site, (f"UPDATE leaves SET seal = %s WHERE {STEP} = 9", [seal]))

    assert (Check.TREE, None, None) in found(on_database(site))
    with pytest.raises(BrokenLogError, match="not the one that was last signed"):
        export(site)


def test_content_missing_with_no_erasure(site):
    as_owner(site, f"DELETE FROM contents WHERE {STEP} = 5")

    both_find(site, Check.CONTENT, "b", 5, "b.5.result is missing")


def test_a_changed_policy(site):
    as_owner(site, "UPDATE policies SET sources = replace(sources::text, 'write', 'read')::jsonb")

    assert found(on_database(site)) == [(Check.POLICY, "$installation", 2)]


def test_each_broken_run_is_named(site):
    as_owner(site, "UPDATE steps SET seal = seal || '\\x00' WHERE run_id IN ('a', 'c') AND seq > 3")

    for report in (on_database(site), offline(site, export(site))):
        assert [f for f in found(report) if f[2] <= 4] == [
            (Check.SEAL, "a", 4),
            (Check.SEAL, "c", 4),
        ]


def test_one_fault_of_a_run_hides_no_other(site):
    as_owner(
        site,
        f"UPDATE steps SET seal = sha256(seal) WHERE {STEP} IN (2, 3)",
        f"DELETE FROM steps WHERE {STEP} IN (5, 9)",
    )
    recompute(site, "b", 7, 7)

    for report in (on_database(site), offline(site, export(site))):
        assert [step for _, _, step in found(report)] == [2, 3, 5, 7, 9]


def test_a_rollback_shows_only_against_a_kept_checkpoint(site, copy_of):
    backup = copy_of(site)
    since = site.operate(lambda service: logged_run(service, "d"))

    assert on_database(backup).intact
    both_find(backup, Check.SINCE, None, None, "rolled back: it has", since)


def test_a_history_rewritten_by_the_holder_of_the_key(site, copy_of):
    fork = copy_of(site)
    site.operate(lambda service: start(service, "d"))
    since = site.operate(cover_all)
    fork.operate(lambda service: logged_run(service, "e"))

    assert on_database(fork).intact
    both_find(fork, Check.SINCE, None, None, "rewritten", since)
    one_run = offline(fork, export(fork, run="a", since=since.size), since)
    assert found(one_run) == [(Check.SINCE, None, None)]
