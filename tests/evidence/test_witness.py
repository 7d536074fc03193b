"""The witness, against the real routes of an installation and of its restored backups."""

import json

import httpx
import pytest
from click.testing import CliRunner

from fuseone.cli.commands import witness
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence.log import cover_all, record_restore
from fuseone.verifier.notes import WITNESS_KEY, VerifierKey, read_checkpoint
from tests.evidence.trails import keys_of, logged_run
from tests.support.embedded import application_of


@pytest.fixture
def look(site, tmp_path, monkeypatch):
    """`look(site)` runs `fuseone witness --once`, always in one folder."""
    headers = {"authorization": f"Bearer {site.token('eve', 'auditor')}"}
    key = str(keys_of(site).verifier_keys[0])
    site.operate(cover_all)

    def run(followed, *flags, failing=None):
        async def serve(service, request):
            async with httpx.AsyncClient(
                transport=httpx.ASGITransport(application_of(service))
            ) as http:
                answer = await http.get(request.url, headers=headers)
            return httpx.Response(answer.status_code, content=answer.content)

        def answer(request):
            if request.url.path == failing:
                return httpx.Response(503)
            return followed.operate(lambda service: serve(service, request))

        http = httpx.Client(base_url="http://gate.test", transport=httpx.MockTransport(answer))
        monkeypatch.setattr(witness, "_client", lambda url: http)
        arguments = [str(tmp_path), "--key", key, "--once", *flags]
        return CliRunner().invoke(witness.command, arguments, catch_exceptions=False)

    return run


def grow(site, id):
    return site.operate(lambda service: logged_run(service, id))


def declare(site):
    site.operate(lambda service: record_restore(service, OPERATOR, "the disk failed"))


def test_each_checkpoint_is_kept_and_cosigned(site, look, tmp_path):
    first = look(site, "--name", "audit.example")
    latest = grow(site, "d")

    assert [first.exit_code, look(site).exit_code, look(site).exit_code] == [0, 0, 0]
    kept = read_checkpoint(tmp_path / "latest.txt")
    assert kept.note.startswith(latest.note)
    assert kept.cosigned_at(VerifierKey.parse(first.stdout.split()[2], WITNESS_KEY))
    assert len((tmp_path / "history.jsonl").read_text().splitlines()) == 2
    assert look(site, failing="/v1/checkpoint").exit_code == 2


def test_a_rollback_and_a_fork_are_refused_with_both_checkpoints_as_proof(
    site, copy_of, look, tmp_path
):
    backup = copy_of(site)
    true = grow(site, "d")
    look(site)

    rollback = look(backup, "--accept-restore", failing="/v1/log/restores")
    grow(backup, "e")
    false = grow(backup, "f")
    fork = look(backup)

    assert (rollback.exit_code, fork.exit_code) == (1, 1)
    assert "ROLLBACK" in rollback.stdout
    assert "FORK" in fork.stdout
    [proof] = tmp_path.glob(f"conflict-{true.size}-{false.size}-*")
    pair = [read_checkpoint(proof / name) for name in ("kept.txt", "offered.txt")]
    assert [each.root for each in pair] == [true.root, false.root]
    assert all(each.signed_by(keys_of(site).verifier_keys) for each in pair)
    assert read_checkpoint(tmp_path / "latest.txt").root == true.root


def test_a_restore_on_record_is_told_apart_and_excuses_only_itself(site, copy_of, look, tmp_path):
    look(site)
    backup = copy_of(site)
    grow(site, "d")
    lost = grow(site, "e")
    look(site)
    declare(backup)
    second_backup = copy_of(backup)
    grow(backup, "f")

    stopped, accepted = look(backup), look(backup, "--accept-restore")

    assert (stopped.exit_code, accepted.exit_code, look(backup).exit_code) == (3, 0, 0)
    assert "RESTORE" in stopped.stdout
    [kept] = tmp_path.glob("conflict-*/lost.jsonl")
    assert json.loads(kept.read_text()).startswith(lost.note)
    assert look(second_backup, "--accept-restore").exit_code == 1


def test_a_restore_does_not_excuse_a_fork_before_the_point_that_it_states(site, copy_of, look):
    fork = copy_of(site)
    grow(site, "d")
    look(site)
    grow(site, "e")
    look(site)
    grow(fork, "x")
    declare(fork)

    assert look(fork, "--accept-restore").exit_code == 1
