"""A hold protects what an erasure would take, and an erasure takes the service's own copies."""

import json
from base64 import encodebytes, urlsafe_b64encode
from datetime import UTC, datetime, timedelta

import pytest

from fuseone.service.erasure.retention import sweep
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command, embedded
from tests.support.erasing import (
    PACK,
    assert_verifies,
    erase,
    finished,
    hold,
    input_of,
    opening,
    preview,
    release,
)

SAVE = "$fuseone.memory.save"
BRIEF = '  brief: {tools: ["*"], unattended: write, memory: true, retention_days: 1}\n'


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK + BRIEF)) as site:
        yield site
        assert_verifies(site.installation)


@pytest.fixture
def http(site):
    return site.admin


@pytest.fixture
def ann(request):
    return f"{request.node.name}@example.com"


def expire(site):
    """Erases every ended run of the agent `brief`."""
    site.do(sweep, datetime.now(UTC) + timedelta(days=2))


def end(*runs):
    for run in runs:
        ok(run.post("finish"))


def tag(run, subject):
    ok(run.post("messages", content="hi", subjects=[subject]))


def status_of(http, *refs):
    return [opening(http, ref).status_code for ref in refs]


def lookup_by_a_new_run(http, agent, words):
    run = Run.start(http, agent, input=words)
    return run, run.steps("tool_answered")[0]["data"]["result"]["ref"]


def reached_without_a_tag(http, subject, why, agent):
    """An ended run of `agent` that belongs to the subject, and the one that has the tag."""
    if why == "parent":
        run = Run.start(http, agent, input="hello")
        tagged = finished(http, parent=run.id, subjects=[subject])
        run.call("lookup", result="what the child found")
        end(run)
        return run, tagged
    if why == "recipient":
        tagged, run = (Run.start(http, agent, input="hello") for _ in range(2))
        tagged.report(tagged.ask("send", key=subject), result="sent to Ann")
        assert run.ask("send", key=subject)["result"] == "sent to Ann"
    else:
        tagged = Run.start(http)
        run = Run.start(http, agent, parent=tagged.id, input="hello")
    tag(tagged, subject)
    end(run, tagged)
    return run, tagged


@pytest.mark.parametrize("why", ["child", "parent", "recipient"])
def test_a_hold_on_a_subject_covers_every_run_that_its_erasure_would_take(site, http, ann, why):
    run, _ = reached_without_a_tag(http, ann, why, "brief")
    placed = hold(http, subject=ann)

    expire(site)

    assert input_of(run) == "hello"
    for target in ({"run": run.id}, {"content": f"{run.id}.1.input"}):
        assert ok(erase(http, **target), 409)["holds"] == [placed["id"]]
    assert placed["runs"] == len(preview(http, subject=ann)["runs"]) == 2
    release(http, placed)
    expire(site)
    assert input_of(run) == "erased"


def test_a_hold_covers_a_child_whose_own_subject_is_erased(http, ann):
    parent = Run.start(http)
    child = Run.start(http, parent=parent.id, input="hello", subjects=[f"other-{ann}"])
    tag(parent, ann)
    ok(erase(http, content=parent.steps("message_received")[0]["data"]["content"]["ref"]))
    placed = hold(http, subject=ann)

    assert ok(erase(http, run=child.id), 409)["holds"] == [placed["id"]]
    assert ok(erase(http, subject=f"other-{ann}"), 409)["holds"] == [placed["id"]]


@pytest.mark.parametrize("held", ["subject", "run"])
def test_a_hold_covers_the_copies_of_its_notes_and_no_more_of_their_runs(site, http, ann, held):
    word = f"walnuts_{held}"
    saver = Run.start(http, "brief")
    saver.ask(SAVE, {"text": word})
    tag(saver, ann)
    stranger, copy = lookup_by_a_new_run(http, "brief", word)
    end(saver, stranger)
    placed = hold(http, **{held: ann if held == "subject" else saver.id})

    expire(site)

    assert word in opening(http, copy).text
    assert [erase(http, **t).status_code for t in ({"content": copy}, {"run": stranger.id})] == [
        409
    ] * 2
    ok(erase(http, content=f"{stranger.id}.1.input"))
    release(http, placed)


def test_a_result_that_was_handed_to_a_sibling_takes_that_sibling(http, ann):
    parent = Run.start(http)
    hers = Run.start(http, parent=parent.id, subjects=[ann])
    handed, apart = (Run.start(http, parent=parent.id, input="hello") for _ in range(2))
    hers.call("send", result="Ann's address")
    assert handed.ask("send")["result"] == "Ann's address"

    assert set(ok(erase(http, subject=ann))["runs"]) == {hers.id, handed.id}
    assert input_of(apart) == "hello"


@pytest.mark.parametrize("why", ["child", "parent", "recipient"])
def test_a_subject_still_reaches_a_run_after_the_tagged_one_is_gone(http, ann, why):
    run, tagged = reached_without_a_tag(http, ann, why, "support")
    ok(erase(http, run=tagged.id))

    placed = hold(http, subject=ann)

    assert erase(http, run=run.id).status_code == 409
    release(http, placed)
    assert [(each["id"], each["why"]) for each in preview(http, subject=ann)["runs"]] == [
        (run.id, why)
    ]
    ok(erase(http, subject=ann))
    assert (input_of(run), preview(http, subject=ann)["runs"]) == ("erased", [])


def test_erasing_a_memory_agents_input_takes_the_query_made_of_it(http):
    run = Run.start(http, "recaller", input={"text": "my card ends in 4242"})
    refs = [f"{run.id}.1.input", f"{run.id}.2.arguments"]
    assert "4242" in opening(http, refs[1]).text

    assert preview(http, content=refs[0])["refs"] == refs
    assert ok(erase(http, content=refs[0]))["refs"] == refs
    assert status_of(http, *refs) == [410, 410]


@pytest.mark.parametrize("erased", ["output", "answer"])
def test_a_finishing_turns_output_and_the_answer_go_together(http, erased):
    run = Run.start(http, input="hello")
    run.turn("reply", output="One moment.")
    run.turn("finish", output="Ann lives at 4 Elm Road.")
    earlier, output = (step["data"]["output"]["ref"] for step in run.steps("model_proposed"))
    refs = {"output": output, "answer": run.steps("run_finished")[0]["data"]["answer"]["ref"]}

    ok(erase(http, content=refs[erased]))

    assert status_of(http, *refs.values(), earlier) == [410, 410, 200]


def test_erasing_an_approvals_arguments_takes_those_of_the_call_asked_again(site, http):
    run = Run.start(site.client("bot", "integrator"))
    asked = run.ask("refund", {"to": "Ann"})
    ok(answer(http, asked))
    allowed, other = run.ask("refund", {"to": "Ann"}), run.ask("refund", {"to": "Bob"})
    refs = [f"{run.id}.{each['step']}.arguments" for each in (asked, allowed, other)]

    ok(erase(http, content=refs[0]))

    assert (allowed["verdict"], status_of(http, *refs)) == ("allow", [410, 410, 200])


def test_retention_takes_a_notes_copies_each_when_no_hold_covers_it(site, http):
    saver = Run.start(http, "brief")
    saver.ask(SAVE, {"text": "plays oboe"})
    (free, first), (kept, second) = (lookup_by_a_new_run(http, "brief", "oboe") for _ in range(2))
    end(saver)
    placed = hold(http, run=kept.id)

    expire(site)

    assert ok(opening(http, first), 410)["ground"] == "retention"
    assert (status_of(http, second), input_of(free)) == ([200], "oboe")
    release(http, placed)
    expire(site)
    assert status_of(http, second) == [410]


@pytest.mark.parametrize(
    ("stored", "value"),
    [
        ("https://crm.example/?email=kim%40example.com", "kim@example.com"),
        ("/login?next=%2Fu%3Femail%3Dkim%2540example.com", "kim@example.com"),
        ("mailto:kim%2Bshop%40example.com", "kim+shop@example.com"),
        ("/find?name=Zo%C3%AB+Park", "Zoë Park"),
        ("<td>kim&#64;example&period;com</td>", "kim@example.com"),
        ("<p>Ms O&#x27;Neil &amp; son</p>", "O'Neil & son"),
        ("Dear Zo=C3=AB Pa=\r\nrk,", "Zoë Park"),
        (urlsafe_b64encode(b"To: kim@example.com??>").decode().rstrip("="), "kim@example.com"),
        (
            encodebytes(b"word " * 10 + b"kim@example.com wrote" + b" more" * 20).decode(),
            "kim@example.com",
        ),
    ],
)
def test_a_search_reads_the_encodings_that_tools_give(http, stored, value):
    run = Run.start(http, input={"body": stored})

    found = ok(http.post("/v1/content/search", json={"value": value}))

    assert run.id in [each["run"] for each in found["runs"]]


def test_an_encoded_longer_address_is_counted_as_passed_over(http):
    Run.start(http, input="?to=jo%2Elee%40example.org")

    found = ok(http.post("/v1/content/search", json={"value": "lee@example.org"}))

    assert (found["runs"], found["passed_over"]) == ([], 1)


@pytest.mark.parametrize("by", ["request", "retention"])
def test_the_reason_for_an_opening_outlives_its_run_until_it_is_erased_itself(site, http, by):
    auditor = site.client("eve", "auditor", agents=("brief",))
    run = finished(http, "brief")
    ok(auditor.post(f"/v1/content/{run.id}.1.input/open", json={"reason": "Complaint 88."}))
    reason = run.steps("content_opened")[0]["data"]["reason"]["ref"]

    ok(erase(http, run=run.id)) if by == "request" else expire(site)

    assert input_of(run) == "erased"
    assert ok(opening(auditor, reason))["value"] == "Complaint 88."
    assert "erased" not in http.get(f"/content/{reason}").text.partition("<main")[2].lower()
    ok(erase(http, content=reason))
    assert status_of(http, reason) == [410]
    assert ok(http.post("/v1/content/search", json={"value": "Complaint 88"}))["runs"] == []


def test_an_access_request_has_no_reason_that_staff_gave_for_opening(site, http, ann, tmp_path):
    run = finished(http, subjects=[ann])
    ok(http.post(f"/v1/content/{run.id}.1.input/open", json={"reason": "Suspected of fraud."}))

    command(site.installation, "access", "--subject", ann, "--reason", "r", "-o", tmp_path / "a")

    [exported] = json.loads((tmp_path / "a").read_text())["runs"]
    assert [item["value"] for item in exported["items"]] == ["hello", [ann]]
