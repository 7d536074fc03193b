import re
from importlib.resources import files

from fuseone.gate.requests import StartRun
from fuseone.service.callers import OPERATOR
from fuseone.service.erasure import orders
from fuseone.service.erasure.progress import erase_all_unheld
from fuseone.service.erasure.views import NewErasure
from fuseone.service.runs import lifecycle, memory
from fuseone.trail.values import Json
from tests.support.driving import Run, ok
from tests.support.erasing import erase, finished, input_of, opening, preview

SAVE, FIND = "$fuseone.memory.save", "$fuseone.memory.find"


def successor_of(run):
    return Run(run.http, ok(run.post("successor"), 201)["id"])


def reasons(http, subject):
    return {each["id"]: each["why"] for each in preview(http, subject=subject)["runs"]}


def found_by_a_new_run(http, words, **fields):
    """Returns the run, and the ref of what its opening lookup found."""
    run = Run.start(http, "recaller", input=words, **fields)
    return run, run.steps("tool_answered")[0]["data"]["result"]["ref"]


def test_children_and_successors_go_even_if_they_began_before_the_tag(http, ann):
    first = Run.start(http)
    child = Run.start(http, parent=first.id, input="hello")
    next_child = successor_of(child)
    ok(first.post("messages", content="hi", subjects=[ann]))

    assert reasons(http, ann) == {first.id: "tagged", child.id: "child", next_child.id: "child"}
    later = successor_of(first)
    assert set(ok(erase(http, subject=ann))["runs"]) == {
        first.id,
        child.id,
        next_child.id,
        later.id,
    }
    assert input_of(child) == "erased"


def test_a_predecessor_that_never_knew_the_subject_stays(http, ann):
    old = Run.start(http, input="hello")
    new = successor_of(old)
    ok(new.post("messages", content="hi", subjects=[ann]))

    assert preview(http, subject=ann)["related"] == [old.id]
    assert ok(erase(http, subject=ann))["runs"] == [new.id]
    assert input_of(old) == "hello"


def test_a_parent_that_stored_nothing_after_its_child_began_stays(http, ann):
    parent = Run.start(http, input="hello")
    child = finished(http, parent=parent.id, subjects=[ann])
    assert input_of(parent) == "hello"  # an opening's reason is not the parent's own content

    assert ok(erase(http, subject=ann))["runs"] == [child.id]
    assert (input_of(parent), parent.get()["status"]) == ("hello", "running")


def test_a_parent_that_may_hold_a_childs_result_goes_but_its_other_children_stay(http, ann):
    parent = Run.start(http)
    child = finished(http, parent=parent.id, subjects=[ann])
    sibling = finished(http, parent=parent.id, subjects=["another customer"])
    parent.call("lookup", result="what the child found")
    later = successor_of(parent)

    assert reasons(http, ann) == {child.id: "tagged", parent.id: "parent", later.id: "parent"}
    assert preview(http, subject=ann)["related"] == [sibling.id]
    assert set(ok(erase(http, subject=ann))["runs"]) == {child.id, parent.id, later.id}
    assert input_of(sibling) == "hello"


def test_erasing_one_run_cancels_its_open_child_and_leaves_it_its_content(http):
    parent = Run.start(http)
    child = Run.start(http, parent=parent.id, input="hello")

    assert ok(erase(http, run=parent.id))["runs"] == [parent.id]
    assert (child.get()["status"], input_of(child)) == ("cancelled", "hello")


def test_a_run_that_was_handed_a_result_under_a_key_goes_too(http, ann):
    first, second, third = (Run.start(http) for _ in range(3))
    first.report(first.ask("send", key="invoice-9"), result="sent to Ann", subjects=[ann])
    assert second.ask("send", key="invoice-9")["result"] == "sent to Ann"

    assert set(ok(erase(http, subject=ann))["runs"]) == {first.id, second.id}
    again = third.ask("send", key="invoice-9")
    assert (again["code"], again["result_erased"]) == ("already_done", True)


def test_the_migration_finds_the_results_that_were_handed_on_before_it(site, http):
    first, second = Run.start(http, id="a.1.b"), Run.start(http)
    first.report(first.ask("send", key="invoice-10"), result="sent")
    for run in (first, second, second):
        run.ask("send", key="invoice-10")
    sql, migration = site.installation.sql, files("fuseone.store") / "migrations/versions/0002"
    written = set(sql("DELETE FROM derived_runs RETURNING *"))

    sql(re.search("INSERT INTO derived_runs[^;]+", (migration / "3_erasure.sql").read_text())[0])

    assert (first.id, second.id, "recipient") in written
    assert set(sql("SELECT * FROM derived_runs")) >= written
    assert sql("SELECT run_id FROM derived_runs WHERE source = %s", first.id) == [(second.id,)]


def test_a_subjects_notes_are_never_found_again(http, ann):
    Run.start(http, "recaller", subjects=[ann]).ask(SAVE, {"text": "prefers teal"})
    _, before = found_by_a_new_run(http, "teal", subjects=[ann])
    assert "prefers teal" in opening(http, before).text

    ok(erase(http, subject=ann))

    _, after = found_by_a_new_run(http, "teal", subjects=[ann])
    assert opening(http, before).status_code == 410
    assert ok(opening(http, after))["value"] == {"notes": []}


def test_a_note_saved_before_the_tag_is_erased_from_a_strangers_lookup(http, ann):
    saver = Run.start(http, "recaller")
    saver.ask(SAVE, {"text": "allergic to walnuts"})
    ok(saver.post("messages", content="hi", subjects=[ann]))
    stranger, copy = found_by_a_new_run(http, "walnuts")
    seen = preview(http, subject=ann)

    receipt = ok(erase(http, subject=ann))

    assert (seen["refs"], seen["related"]) == ([copy], [stranger.id])
    assert (receipt["runs"], receipt["refs"]) == ([saver.id], [copy])
    assert (opening(http, copy).status_code, input_of(stranger)) == (410, "walnuts")


def test_erasing_one_note_takes_its_copies_and_leaves_the_other_notes(http):
    saver = Run.start(http, "recaller")
    note = f"{saver.id}.{saver.ask(SAVE, {'text': 'plays oboe'})['step']}.arguments"
    saver.ask(SAVE, {"text": "keeps bees"})
    (_, copy), (_, other) = found_by_a_new_run(http, "oboe"), found_by_a_new_run(http, "bees")

    assert set(ok(erase(http, content=note))["refs"]) == {note, copy}
    assert "keeps bees" in opening(http, other).text
    assert Run.start(http, "recaller").ask(FIND, {"q": "oboe"})["result"] == {"notes": []}


def test_a_lookup_that_read_a_note_just_before_its_erasure_keeps_no_copy(site, http, monkeypatch):
    saver = Run.start(http, "recaller")
    saver.ask(SAVE, {"text": "owns a lighthouse"})
    erasure = site.do(orders.order_erasure, OPERATOR, NewErasure(run=saver.id, reason="r"))
    read_notes = memory._notes

    async def erased_meanwhile(*arguments):
        notes = await read_notes(*arguments)
        await erase_all_unheld(site.service, OPERATOR.id, erasure)
        return notes

    monkeypatch.setattr(memory, "_notes", erased_meanwhile)
    start = StartRun(agent="recaller", input=Json.of("lighthouse"))

    view, _ = site.do(lifecycle.start_run, OPERATOR, start)

    assert bytes(view.memory) == b'{"notes":[]}'
