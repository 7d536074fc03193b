"""`fuseone erase`, `hold` and `access`, as their page in the manual uses them."""

import json

import pytest

from tests.support.embedded import command
from tests.support.erasing import erase, finished, input_of


@pytest.fixture
def fuseone(site):
    def run(*arguments, exit_code=0, input=None):
        result = command(site.installation, *arguments, input=input)
        assert result.exit_code == exit_code, result.output
        return result

    return run


def test_an_erasure_is_previewed_confirmed_and_proved(fuseone, http, ann, tmp_path):
    tagged, untagged = finished(http, subjects=[ann]), finished(http, input="To Jo@Example.org")
    order = ("erase", "--subject", ann, "--search", "jo@example.org")
    receipt = tmp_path / "receipt.jsonl"

    assert "This takes 2 runs and 3 items." in fuseone(*order).stdout
    fuseone(*order, "--reason", "Request 14.", "-o", receipt, input="n\n", exit_code=1)
    assert input_of(tagged) == "hello" and not receipt.exists()

    fuseone(*order, "--reason", "Request 14.", "-o", receipt, input="y\n")
    assert input_of(tagged) == input_of(untagged) == "erased"
    proof = fuseone("verify", receipt, "--key", fuseone("key", "public").stdout).stdout
    assert "it took 3 items and the keys of 2 runs" in proof


def test_a_hold_refuses_an_erasure_until_its_release(fuseone, http, ann):
    run = finished(http, subjects=[ann])
    placed = fuseone("hold", "place", "--subject", ann, "--reason", "Dispute 3.", "--json")
    hold = json.loads(placed.stdout)["id"]
    order = ("erase", "--run", run.id, "--reason", "Request 14.", "--yes")

    assert "the operator" in fuseone("hold", "list").stdout
    assert f"(hold {hold})" in fuseone(*order, exit_code=1).stderr
    assert input_of(run) == "hello"
    fuseone("hold", "release", hold)
    fuseone(*order)
    assert input_of(run) == "erased"


def test_the_preview_does_not_count_an_item_that_is_gone(fuseone, http):
    order = ("erase", "--content", f"{finished(http).id}.1.input")

    assert "0 runs and 1 item" in fuseone(*order, "--reason", "Asked.", "--yes").stdout
    assert "0 runs and 0 items" in fuseone(*order).stdout


def test_a_mistyped_subject_is_pointed_out(fuseone, http, ann):
    finished(http, subjects=[ann])
    access = ("access", "--reason", "Request 15.", "-o", "-")

    for each in (("erase",), access, ("hold", "place", "--reason", "Dispute 4.")):
        assert "check its spelling" in fuseone(*each, "--subject", f"x{ann}").stderr
    found = fuseone(*access, "--subject", ann)
    assert "Exported 1 run." in found.stderr and len(json.loads(found.stdout)["runs"]) == 1


def test_receipts_are_listed_saved_and_read_back_as_an_editor_saves_them(fuseone, http, tmp_path):
    erase(http, run=finished(http).id)

    assert " root " in fuseone("erase", "list").stdout
    fuseone("erase", "receipts", tmp_path)
    for path in tmp_path.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert "Nothing that was erased has come back" in fuseone("erase", "reapply", tmp_path).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--content", "order-7"), "RUN.STEP.FIELD"),
        (("--search", " jo "), "three characters"),
        (("--run", "a", "--reason", " "), "Give a --reason"),
        (("--run", "a", "--reason", "Asked.", "-o", "-"), "-o takes a file"),
        (("--run", "a", "--subject", "b"), "Give one of"),
    ],
)
def test_a_wrong_option_is_named(fuseone, arguments, message):
    assert message in fuseone("erase", *arguments, exit_code=2).stderr
