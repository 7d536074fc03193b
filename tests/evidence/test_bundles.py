"""Bundles of each scope, and what someone can do to the file on its way to the auditor."""

import json
import random
import re
from io import BytesIO
from time import time_ns

import pytest

from fuseone.gate.errors import InvalidError
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence import exports
from fuseone.service.evidence.log import cover_all
from fuseone.service.policies.publishing import publish_folder
from fuseone.store.log import growth
from fuseone.trail.seal import to_time
from fuseone.trail.signing import Signer, sign
from fuseone.verifier.bundle import verify_bundle
from fuseone.verifier.notes import Checkpoint
from fuseone.verifier.report import CannotCheckError, Check
from tests.evidence.trails import PACK, call, exported, found, keys_of, logged_run, offline, start

DAY_NS = 86_400 * 10**9
ODD = [
    "a\0b",
    "x\ud835",
    "é\n😀",
    {"digest": "0" * 64, "ref": "odd.1.input", "size": 1},
    "x" * 40_000,
]


def day(back):
    return to_time((time_ns() - back * DAY_NS) // 10**6)[:10]


@pytest.fixture(scope="module")
def made(install_for_module):
    """`early` is logged 9 days ago, `within` 5, `late` today; `across` on all three."""
    site, bundles = install_for_module(PACK), {}

    async def make(service):
        await publish_folder(service)
        await start(service, "across")
        for id, back in (("early", 9), ("within", 5), ("spacer", 2), ("late", 0)):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(growth, "time_ns", lambda back=back: time_ns() - back * DAY_NS)
                await call(service, "across", "look", {"on": id})
                bundles[f"after {id}"] = await logged_run(service, id)
        await start(service, "odd", input=ODD)
        await start(service, "tiny", input="hello")
        period = {"from": day(6), "to": day(4)}
        for name, fields in {
            "everything": {"content": True, "reason": "audit"},
            "period": period,
            "period since": period | {"since": bundles["after late"].size},
            "unfinished": {"from": day(0), "to": day(-3)},
            "run": {"run": "within"},
            "tiny": {"run": "tiny", "content": True, "reason": "audit"},
        }.items():
            bundles[name] = await exported(service, **fields)
        bundles["receipt"] = await exports.receipt(service, [("early", 8), ("tiny", 1)])

    site.operate(make)
    return site, bundles


@pytest.fixture(scope="module")
def bundles(made):
    return made[1]


@pytest.fixture(scope="module")
def check(made):
    keys = keys_of(made[0]).verifier_keys
    return lambda bundle, since=None: verify_bundle(BytesIO(bundle), keys, since)


def lines_of(bundle, type):
    return [line for line in map(json.loads, bundle.splitlines()) if line["type"] == type]


def without(bundle, *marks):
    lines = bundle.splitlines(keepends=True)
    kept = [line for line in lines if not any(mark in line for mark in marks)]
    assert len(kept) < len(lines)
    steps = sum(line.startswith(b'{"type":"step"') for line in kept)
    return b"".join(kept[:-1]) + b'{"type":"end","steps":%d}\n' % steps


def test_each_scope_says_what_it_proves_and_what_it_cannot(bundles, check):
    whole, run, receipt = (check(bundles[name]) for name in ("everything", "run", "receipt"))

    assert (whole.intact, run.intact, receipt.intact) == (True, True, True)
    assert "It is complete" in " ".join(whole.proved)
    assert "It is complete" not in " ".join(run.proved + receipt.proved)
    assert "no other history of this run" in " ".join(run.unproved)
    assert "--since" in " ".join(whole.unproved)
    assert [step["body"]["seq"] for step in lines_of(bundles["receipt"], "step")] == [
        8,
        9,
        1,
        2,
        3,
        4,
        5,
    ]


def test_content_is_there_only_when_asked_for_and_comes_back_exactly(bundles):
    items = {item["ref"]: item["text"] for item in lines_of(bundles["everything"], "content")}

    assert json.loads(items["odd.1.input"]) == ODD
    assert b"result 0" not in bundles["run"] + bundles["period"] + bundles["receipt"]
    assert b"content_key" not in bundles["run"] + bundles["period"] + bundles["receipt"]


def test_a_large_item_leaves_in_pieces_that_make_one_exact_line(install, monkeypatch):
    monkeypatch.setattr("fuseone.store.log.bundles._CHUNK_BYTES", 1000)
    site = install(PACK)

    async def story(service):
        await publish_folder(service)
        await start(service, "large", input=ODD * 3)
        request = exports.NewExport(content=True, reason="audit")
        return [chunk async for chunk in (await exports.export(service, OPERATOR, request)).chunks]

    chunks = site.operate(story)
    items = {item["ref"]: item["text"] for item in lines_of(b"".join(chunks), "content")}

    assert json.loads(items["large.1.input"]) == ODD * 3
    assert max(map(len, chunks)) < 10_000
    assert offline(site, b"".join(chunks)).intact


def test_a_period_holds_its_runs_whole_with_those_that_straddle_it(bundles, check):
    period = bundles["period"]
    runs = {run["id"] for run in lines_of(period, "run")}
    across = [step for step in lines_of(period, "step") if step["body"]["run"] == "across"]

    assert check(period).intact
    assert {"across", "within"} <= runs
    assert not {"early", "late"} & runs
    assert len(across) == 17
    assert lines_of(period, "policy")[0]["files"] == {"pack.yaml": PACK}
    assert f"from {day(6)}T00:00:00.000Z up to {day(3)}T00:00" in check(period).proved[1]


def test_a_period_that_is_not_over_says_so(bundles, check):
    assert "it was not over" in check(bundles["unfinished"]).unproved[0]


def test_a_run_left_out_of_a_period_is_named(bundles, check):
    thinned = without(bundles["period"], b'"run":"within"', b'"id":"within"')

    assert found(check(thinned)) == [(Check.HEADS, "within", 1)]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("period", f'"start":"{day(6)}', f'"start":"{day(30)}'),
        ("period", '"scope":"period"', '"scope":"everything"'),
        ("run", '"run":"within"}', '"run":"within","start":"2020-01-01T00:00:00.000Z"}'),
    ],
)
def test_a_bundle_cannot_claim_more_than_its_sealed_export(bundles, check, name, old, new):
    claiming = bundles[name].replace(old.encode(), new.encode(), 1)

    assert [fault.check for fault in check(claiming).faults] == [Check.SCOPE]


def test_a_whole_export_cannot_drop_its_range(made, check):
    async def stripped(service):
        bundle = await exported(service)
        record = await exports.receipt(
            service,
            [("$installation", 1), ("$installation", json.loads(bundle.splitlines()[0])["export"])],
        )
        return b"\n".join(
            [
                bundle.splitlines()[0],
                *record.splitlines()[1:-1],
                *bundle.splitlines()[-2:-1],
                record.splitlines()[-1],
            ]
        )

    [fault] = check(made[0].operate(stripped)).faults

    assert (fault.check, fault.problem) == (Check.SCOPE, "leaves are missing: the range stops at 0")


def test_a_run_cut_back_to_an_earlier_head_is_caught(made, bundles, check):
    async def earlier(service):
        bundle = await exported(service, run="early")
        return bundle, await exports.receipt(service, [("early", 5)])

    bundle, receipt = made[0].operate(earlier)
    last_proof = next(line for line in bundle.splitlines() if b"head early" in line)
    tail = (b'"run":"early","seq":%d}' % seq for seq in range(6, 10))
    cut = without(bundle.replace(last_proof, receipt.splitlines()[1]), *tail)

    assert found(check(cut)) == [(Check.SCOPE, "early", 6)]


def test_changed_or_withheld_content_and_policies_are_named(bundles, check):
    whole = bundles["everything"]
    changed = whole.replace(b"result 1 of late", b"result 2 of late")

    assert found(check(changed)) == [(Check.CONTENT, "late", 9)]
    assert found(check(without(whole, b'"content","ref":"late.5.'))) == [(Check.CONTENT, "late", 5)]
    assert found(check(whole.replace(b"cost: 0.01", b"cost: 0.02"))) == [
        (Check.POLICY, "$installation", 2)
    ]
    assert found(check(without(bundles["run"], b'"type":"policy"'))) == [
        (Check.POLICY, "within", 1)
    ]


def test_a_bundle_signed_with_a_key_of_its_own_is_not_believed(bundles, check):
    real = Checkpoint.parse(lines_of(bundles["run"], "bundle")[0]["checkpoint"])
    forged = sign([Signer(real.origin, bytes(32))], real.size, real.root)
    bundle = bundles["run"].replace(real.note.split()[-1].encode(), forged.split()[-1].encode())

    assert found(check(bundle)) == [(Check.SIGNATURE, None, None)]


def test_a_kept_checkpoint_is_compared_wherever_the_bundle_can_show_it(bundles, check):
    early, within, late = (bundles[f"after {id}"] for id in ("early", "within", "late"))

    assert check(bundles["everything"], early).intact
    assert check(bundles["period"], within).intact
    assert check(bundles["period since"], late).intact
    with pytest.raises(CannotCheckError, match="export --since"):
        check(bundles["period"], late)
    with pytest.raises(CannotCheckError, match="not signed"):
        check(bundles["everything"], Checkpoint.parse(sign([Signer("x", bytes(32))], 1, bytes(32))))


def passes(check, bundle):
    try:
        return check(bundle).intact
    except CannotCheckError:
        return False


@pytest.mark.parametrize("name", ["tiny", "receipt"])
def test_changing_any_byte_is_caught(bundles, check, name):
    bundle = bundles[name]
    assert passes(check, bundle)
    for place, byte in enumerate(bundle):
        changed = bundle[:place] + bytes([byte ^ 1 << place % 7]) + bundle[place + 1 :]
        assert not passes(check, changed), bundle[max(place - 40, 0) : place + 1]


def test_changing_any_byte_of_a_range_or_its_proof_is_caught(bundles, check):
    bundle = bundles["period"]
    for place in range(bundle.index(b'{"type":"range"'), bundle.index(b'{"type":"inclusion"')):
        changed = bundle[:place] + bytes([bundle[place] ^ 1]) + bundle[place + 1 :]
        assert not passes(check, changed), bundle[place - 40 : place + 1]


def test_a_fuzzed_bundle_gives_a_verdict_and_never_a_traceback(bundles, check):
    chance, refused = random.Random(8), 0
    junk = [
        b"null",
        b"-1",
        b"0",
        b"1e400",
        b"9" * 30,
        b"[" * 5000,
        b'""',
        b'"\\ud835"',
        b"\xff",
        b"{}",
        b"[]",
    ]
    for _ in range(600):
        lines = bundles[chance.choice(["period", "tiny", "receipt"])].splitlines(keepends=True)
        here, there = chance.randrange(min(len(lines), 12)), chance.randrange(len(lines))
        value = chance.choice(list(re.finditer(rb'(?<=[:\[,])("[^"]*"|\d+)', lines[here])))
        spoiled = lines[here][: value.start()] + chance.choice(junk) + lines[here][value.end() :]
        lines[here] = chance.choice([spoiled, spoiled, b"", lines[there], lines[here][:-9]])
        refused += not passes(check, b"".join(lines))
    assert refused > 550


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "not a bundle"),
        (b"\x1f\x8b\x08", "not a bundle"),
        (b'{"type":"bundle","format":2,"new":1}', "upgrade fuseone"),
    ],
)
def test_what_is_no_bundle_of_this_format_cannot_be_checked(check, text, cause):
    with pytest.raises(CannotCheckError, match=cause):
        check(text)


def test_a_download_that_broke_off_says_so(bundles, check):
    cut = bundles["run"][: bundles["run"].rindex(b'{"type":"end"')]

    assert "cut short" in str(check(cut).faults[0])


def test_line_ends_and_a_byte_order_mark_make_no_difference(bundles, check):
    assert check(b"\xef\xbb\xbf" + bundles["everything"].replace(b"\n", b"\r\n") + b"\r\n").intact


def test_a_request_that_makes_no_sense_is_refused_and_seals_nothing(made):
    async def refused(service):
        before = await cover_all(service)
        for fields, cause in [
            ({"from": "01/02/2027"}, "a day such as"),
            ({"to": "2027-01-02T10:00"}, "with its zone"),
            ({"to": "9999-12-31"}, "a day such as"),
            ({"from": day(1), "to": day(2)}, "before"),
            ({"from": day(-2)}, "future"),
            ({"from": day(1), "run": "early"}, "not both"),
            ({"content": True}, "reason"),
        ]:
            with pytest.raises(InvalidError, match=cause):
                await exported(service, **fields)
        return before, await cover_all(service)

    before, after = made[0].operate(refused)

    assert before == after
