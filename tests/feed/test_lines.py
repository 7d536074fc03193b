"""`fuseone feed`. The fault harness kills a real one throughout its rounds."""

import json

import pytest

from fuseone.follower import feed
from fuseone.follower.place import bookmark_at
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence.log import record_restore
from tests.support.driving import Run
from tests.support.embedded import command, embedded
from tests.support.following import by_chain, copy_of, stored_steps
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module()) as site:
        Run.start(site.admin).call("lookup_order")
        yield site


def steps_in(*texts):
    return by_chain(json.loads(line) for text in texts for line in text.splitlines())


def test_it_prints_each_step_as_a_line_and_keeps_its_place(site, follow, tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "PAGE_STEPS", 3)
    first = follow(site, "feed", "--cursor", tmp_path / "place").stdout
    Run.start(site.admin)
    second = follow(site, "feed", "--cursor", tmp_path / "place").stdout

    assert steps_in(first, second) == stored_steps(site.installation.url)
    assert len(second.splitlines()) == 1


def test_from_now_counts_only_while_no_place_is_saved(site, follow, tmp_path):
    options = ["--cursor", tmp_path / "place", "--from-now"]

    assert follow(site, "feed", *options).stdout == ""
    run = Run.start(site.admin)
    assert steps_in(follow(site, "feed", *options).stdout) == {run.id: run.steps()}


@pytest.mark.parametrize("share", [0, 0.01, 0.6, 1])
def test_a_crash_before_the_place_is_saved_repeats_nothing(
    site, follow, tmp_path, monkeypatch, share
):
    file, place = tmp_path / "steps", tmp_path / "steps.cursor"
    follow(site, "feed", "-o", file)
    saved, size = place.read_bytes(), file.stat().st_size
    Run.start(site.admin).call("lookup_order")
    follow(site, "feed", "-o", file)
    whole = file.read_bytes()
    place.write_bytes(saved)
    file.write_bytes(whole[: size + int((len(whole) - size) * share)])
    monkeypatch.setattr(feed, "PAGE_STEPS", 2)

    follow(site, "feed", "-o", file)

    assert file.read_bytes() == whole
    assert steps_in(whole) == stored_steps(site.installation.url)


@pytest.mark.parametrize("rotation", ["renamed", "truncated"])
def test_a_rotated_file_is_begun_again_at_the_next_step(site, follow, tmp_path, rotation):
    file = tmp_path / "steps"
    follow(site, "feed", "-o", file)
    old = file.read_text()
    file.rename(tmp_path / "steps.1") if rotation == "renamed" else file.write_text("")
    Run.start(site.admin)

    follow(site, "feed", "-o", file)

    assert steps_in(old, file.read_text()) == stored_steps(site.installation.url)


def test_what_someone_else_wrote_in_the_file_is_kept(site, follow, tmp_path):
    file = tmp_path / "steps"
    file.write_text("a note")

    follow(site, "feed", "-o", file)

    note, rest = file.read_text().split("\n", 1)
    assert (note, steps_in(rest)) == ("a note", stored_steps(site.installation.url))


def test_a_cursor_file_that_an_editor_saved_still_reads(site, follow, tmp_path):
    place = tmp_path / "place"
    follow(site, "feed", "--cursor", place)
    place.write_bytes(b"\xef\xbb\xbf" + place.read_bytes().replace(b"\n", b"\r\n\r\n"))

    assert follow(site, "feed", "--cursor", place).stdout == ""


def test_what_it_cannot_go_on_with_is_named(site, follow, tmp_path):
    other, place = tmp_path / "notes.txt", tmp_path / "place"
    other.write_text("Mine.")
    author = site.client("ann", "author")

    assert "not a cursor's file" in follow(site, "feed", "--cursor", other, exit_code=1).stderr
    assert other.read_text() == "Mine."
    assert "No such file" in follow(site, "feed", "-o", tmp_path / "no/x", exit_code=1).stderr
    assert "two files" in follow(site, "feed", "-o", other, "--cursor", other, exit_code=2).stderr
    assert "takes the role" in follow(site, "feed", http=author, exit_code=1).stderr
    with bookmark_at(place, ""):
        assert "Another follower" in follow(site, "feed", "--cursor", place, exit_code=1).stderr


@pytest.mark.parametrize(
    ("url", "token", "said"),
    [("http://127.0.0.1:{}", "t", "gave no answer"), ("gate", "t", "malformed"), ("", "", "TOKEN")],
)
def test_a_service_that_it_cannot_ask_is_named(site, monkeypatch, url, token, said):
    monkeypatch.setitem(site.installation.env, "FUSEONE_URL", url.format(free_port()))
    monkeypatch.setitem(site.installation.env, "FUSEONE_TOKEN", token)

    ran = command(site.installation, "feed", "--once")

    assert (ran.exit_code, said in ran.stderr) == (1, True)


def test_it_stops_at_a_restore_until_told_to_go_on(site, follow, install, tmp_path):
    file = tmp_path / "steps"
    follow(site, "feed", "-o", file)
    backup = copy_of(site.installation, install)
    Run.start(site.admin, id="lost")
    follow(site, "feed", "-o", file)
    backup.operate(lambda service: record_restore(service, OPERATOR, "The disk failed."))

    with embedded(backup) as restored:
        assert "--accept-restore" in follow(restored, "feed", "-o", file, exit_code=1).stderr
        follow(restored, "feed", "-o", file, "--accept-restore")

    followed = steps_in(file.read_text())
    assert followed.pop("lost")
    assert followed == stored_steps(backup.url)
