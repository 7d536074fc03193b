"""What ./dev decides before it installs anything."""

import runpy
import shutil

import pytest

from tests.support.servers import REPOSITORY


@pytest.fixture(scope="module")
def dev():
    return runpy.run_path(str(REPOSITORY / "dev"))


def test_an_install_is_repeated_only_after_a_failure_or_a_change(dev, tmp_path):
    stamp, installed = tmp_path / "stamp", []
    with pytest.raises(SystemExit, match="this failed: false"):
        dev["once"](stamp, "first lock", lambda: dev["must"]("false"))
    for lock in ("first lock", "first lock", "second lock"):
        dev["once"](stamp, lock, lambda lock=lock: installed.append(lock))
    assert installed == ["first lock", "second lock"]


def test_tools_that_cannot_be_installed_are_named_and_only_ci_stops(dev, monkeypatch, capsys):
    wanted = ({"/no/*/such-file": "some-library"}, {"opa": "opa=1.17"})
    monkeypatch.setattr(shutil, "which", lambda _name: None)  # no package manager either
    monkeypatch.delenv("CI", raising=False)
    dev["need_tools"](*wanted)
    said = capsys.readouterr().err
    assert "some-library" in said and "opa=1.17" in said and "micromamba" in said

    monkeypatch.setenv("CI", "true")
    with pytest.raises(SystemExit, match="CI runs with every tool"):
        dev["need_tools"](*wanted)


def test_a_misspelt_benchmark_is_answered_with_the_real_ones(dev):
    with pytest.raises(SystemExit, match=r"'falts'. There are: .*faults.*gate"):
        dev["bench"](["falts"])


def test_every_test_file_is_in_exactly_one_group(dev):
    paths = [REPOSITORY / path for group in dev["grouped_tests"]() for path in group]

    assert all(path.exists() for path in paths)
    for file in REPOSITORY.glob("tests/**/test_*.py"):
        assert sum(map(file.is_relative_to, paths)) == 1, file


def test_a_failure_is_reported_with_its_output_and_stops_no_other_command(dev, capsys):
    failing = ["sh", "-c", "echo bro''ken >&2; exit 1"]

    assert dev["failures"]([[failing, ["printf", "%s", "la", "ter"]], [["true"]]]) == [failing]
    printed = capsys.readouterr().out
    assert "broken" in printed and "later" in printed
