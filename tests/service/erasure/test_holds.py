import pytest

from fuseone.service.runs.subjects import subject_digest
from tests.support.driving import Run, ok
from tests.support.erasing import erase, finished, hold, input_of, opening, preview, release


@pytest.mark.parametrize("held", ["subject", "run"])
@pytest.mark.parametrize("erased", ["subject", "run", "content"])
def test_a_hold_refuses_every_kind_of_erasure_until_its_release(http, ann, held, erased):
    run = Run.start(http, input="hello", subjects=[ann])
    names = {"subject": ann, "run": run.id, "content": f"{run.id}.1.input"}
    placed, target = hold(http, **{held: names[held]}), {erased: names[erased]}

    refusal = ok(erase(http, **target), 409)

    assert (refusal["code"], refusal["holds"]) == ("legal_hold", [placed["id"]])
    assert "legal hold" in refusal["detail"]
    assert preview(http, **target)["holds"] == [placed["id"]]
    assert (input_of(run), run.get()["status"]) == ("hello", "running")
    release(http, placed)
    ok(erase(http, **target))
    assert input_of(run) == "erased"


def test_a_hold_on_one_person_refuses_the_whole_erasure_of_another_in_that_run(http, ann):
    placed = hold(http, subject="Bob")
    alone = finished(http, subjects=[ann])
    finished(http, subjects=[ann, "bob"])

    assert ok(erase(http, subject=ann), 409)["holds"] == [placed["id"]]
    assert input_of(alone) == "hello"


def test_holds_are_listed_by_subject_and_released_once(http, ann):
    finished(http, subjects=[ann])
    placed = hold(http, subject=ann)

    def listed(**query):
        return ok(http.get("/v1/legal-holds", params={"subject": ann, **query}))["holds"]

    assert (listed(), placed["runs"]) == ([placed], 1)
    released = release(http, placed)
    assert released["released_at"]
    assert release(http, placed) == released
    assert (listed(), listed(released=True)) == ([], [released])


def test_a_released_holds_subject_and_reasons_go_with_the_subject(site, http, ann):
    placed = hold(http, subject=ann)
    assert ok(opening(http, placed["subject"]))["value"]["subject"] == ann
    assert erase(http, content=placed["subject"]).status_code == 409
    release(http, placed, reason="Settled.")

    refs = ok(erase(http, subject=ann))["refs"]

    assert [opening(http, ref).status_code for ref in refs] == [410] * 3
    assert {placed["subject"], placed["reason"]} < set(refs)
    digests = site.installation.sql(
        "SELECT subject FROM legal_holds UNION SELECT subject FROM erasures"
    )
    assert (subject_digest(site.service.keys, ann),) not in digests


def test_the_sealed_digest_of_a_holds_subject_cannot_confirm_a_guess(http, ann):
    first, _ = hold(http, subject=ann), hold(http, subject=ann)

    steps = ok(http.get("/v1/installation/steps", params={"after": int(first["id"]) - 1}))["steps"]

    assert len({step["data"]["subject"]["digest"] for step in steps}) == 2


def test_a_hold_needs_one_target_that_still_has_content(http):
    run = finished(http)
    ok(erase(http, run=run.id))

    codes = [
        http.post("/v1/legal-holds", json={"reason": "r", **target}).json()["code"]
        for target in ({}, {"run": run.id, "subject": "a"}, {"run": "absent"}, {"run": run.id})
    ]

    assert codes == ["invalid_hold", "invalid_hold", "run_not_found", "run_erased"]
