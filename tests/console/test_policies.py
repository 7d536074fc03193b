import io
import re
import zipfile
from html import unescape

import pytest
from playwright.sync_api import expect

from fuseone import shipped
from fuseone.policy.loading import compile_pack, pack_digest
from fuseone.service.callers import OPERATOR
from fuseone.service.jobs.daily_sums import merge_tallies
from fuseone.service.policies.pack_folder import is_writable
from fuseone.service.policies.publishing import publish, publish_folder
from tests.support.browsing import tab, violations
from tests.support.driving import Run
from tests.support.embedded import embedded
from tests.support.signing_in import embedded_session, link_for, stranger

PACK = """\
tools:
  refund: {effect: financial}
  payroll: {effect: financial}
agents:
  support: {tools: [refund], unattended: financial}
  wages: {tools: [payroll]}
rules:
  large-refund: {tools: [refund], when: args.amount > 100, then: block, reason: <b>Too much</b>}
  watch: {tools: [refund], when: args.amount > 40, then: ask, mode: monitor}
  pay-day: {agents: [wages], tools: [payroll], then: ask}
rates: {currency: EUR}
"""
TESTS = """\
agent: support
tests:
  small refunds pass: {steps: [{call: refund, arguments: {amount: 20}}]}
"""
STRICTER = PACK.replace("> 100", "> 45")


def record_history(http):
    run = Run.start(http, id="r1")
    for amount in (10, 50, 500):
        run.ask("refund", {"amount": amount})


@pytest.fixture(scope="module")
def site(install_for_module):
    """No job runs in it, so nothing publishes the folder behind a test's back."""
    with embedded(install_for_module(PACK)) as site:
        record_history(site.admin)
        site.do(merge_tallies)
        yield site


@pytest.fixture(scope="module")
def author(site):
    return embedded_session(site, "Pat Lind", "author")


@pytest.fixture
def folder(site):
    folder = site.installation.policies
    folder.chmod(0o755)
    for path in folder.iterdir():
        path.unlink()
    (folder / "pack.yaml").write_text(PACK)
    (folder / "pack_test.yaml").write_text(TESTS)
    site.do(publish_folder)
    return folder


def digest(text):
    return pack_digest({"pack.yaml": text})


def in_force(site):
    return site.service.ledger.latest.digest


def draft_on(response):
    """The editor's form as a browser would send it, with its line breaks as CRLF."""
    bases = re.findall(r'name="(base:[^"]+)" value="(\w*)"', response.text)
    texts = re.findall(r'name="(file:[^"]+)"[^>]*>\n(.*?)</textarea>', response.text, re.DOTALL)
    return dict(bases) | {name: unescape(text).replace("\n", "\r\n") for name, text in texts}


def edited(author, text):
    return draft_on(author.get("/policies/edit")) | {"file:pack.yaml": text}


def press(author, action, draft, **more):
    return author.post("/policies/edit", data=draft | more | {"action": action})


def row(response, rule):
    return re.search(rf'<tr id="rule-{rule}">.*?</tr>', response.text, re.DOTALL)[0]


def test_each_rule_and_check_has_an_anchor_and_its_counts(author):
    page = author.get(f"/policies/{digest(PACK)}")

    assert "1 block" in row(page, "large-refund")
    assert "would ask" in row(page, "watch")
    assert "&lt;b&gt;Too much" in row(page, "large-refund")
    assert "2 allow" in row(page, "autonomy")
    assert "None" in row(page, "pay-day")
    assert 'id="pack.yaml:8">  large-refund' in page.text


def test_a_token_for_one_agent_sees_only_that_agents_part(site):
    http = embedded_session(site, "bot", "admin", agents=("wages",))

    page = http.get(f"/policies/{digest(PACK)}").text

    assert "pay-day" in page
    assert "refund" not in page
    assert "2 allow" not in page


@pytest.mark.parametrize("tail", ["0" * 64, "%00", "changes?from=x", "changes?to=" + "0" * 64])
def test_an_unknown_version_is_not_found(author, tail):
    assert author.get(f"/policies/{tail}").status_code == 404


def test_live_checks_give_the_instruction_warnings(author, folder):
    text = PACK.replace(
        "[refund], unattended", "[refund], instruction: Call `payroll`., unattended"
    )

    answer = author.post("/policies/edit/check", data=edited(author, text))

    assert "0 errors, 1 warning" in answer.text
    assert "payroll" in answer.text


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("\ntools: [</textarea>\n", 422),
        (PACK.replace("> 100", "> 5"), 422),  # a test fails
        (PACK.replace("EUR", "USD"), 409),  # runs are on record in euros
    ],
    ids=["broken", "failing", "currency"],
)
def test_a_refused_save_changes_nothing_and_keeps_the_draft(site, author, folder, text, status):
    response = press(author, "save", edited(author, text))

    assert response.status_code == status
    assert draft_on(response)["file:pack.yaml"] == text.replace("\n", "\r\n")
    assert {path.read_text() for path in folder.iterdir()} == {PACK, TESTS}
    assert in_force(site) == digest(PACK)


def test_a_failing_test_can_be_overruled(site, author, folder):
    text = PACK.replace("> 100", "> 5")

    assert press(author, "save", edited(author, text), despite_tests="on").status_code == 303
    assert in_force(site) == digest(text)


def test_someone_elses_change_is_never_overwritten(author, folder):
    draft, theirs = edited(author, STRICTER), PACK.replace("> 100", "> 200")
    (folder / "pack.yaml").write_text(theirs)

    refused = press(author, "save", draft)
    again = press(author, "save", draft_on(refused))

    assert (refused.status_code, again.status_code) == (409, 409)
    assert "&gt; 200" in refused.text
    assert (folder / "pack.yaml").read_text() == theirs


def test_their_change_to_another_file_joins_the_draft_before_it_is_saved(author, folder):
    draft = edited(author, STRICTER)
    (folder / "pack_test.yaml").write_text(f"# theirs\n{TESTS}")

    refused = press(author, "save", draft)

    assert refused.status_code == 409
    assert press(author, "save", draft_on(refused)).status_code == 303
    assert {path.read_text() for path in folder.iterdir()} == {STRICTER, f"# theirs\n{TESTS}"}


def test_a_folder_that_another_replica_has_left_behind_is_not_saved(site, author, folder):
    draft, elsewhere = edited(author, STRICTER), compile_pack({"pack.yaml": f"{PACK}# more\n"})
    site.do(publish, OPERATOR, elsewhere)

    assert "holds an earlier version" in press(author, "save", draft).text
    assert in_force(site) == elsewhere.digest


def test_saving_keeps_line_endings_and_modes_and_adds_and_removes_files(author, folder):
    path = folder / "pack.yaml"
    path.write_text(PACK, newline="\r\n")
    path.chmod(0o640)
    draft = draft_on(press(author, "add", edited(author, STRICTER), new_file="more.yml"))

    press(author, "save", draft | {"file:more.yml": "retention_days: 9", "file:pack_test.yaml": ""})

    assert sorted(each.name for each in folder.iterdir()) == ["more.yml", "pack.yaml"]
    assert path.read_bytes() == STRICTER.replace("\n", "\r\n").encode()
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["../out.yaml", "a\\b.yaml", ".hidden.yaml", "notes.txt"])
def test_a_draft_can_name_only_a_file_of_the_pack(author, folder, name):
    response = press(author, "save", edited(author, STRICTER) | {f"file:{name}": "# text"})

    assert response.status_code == 422
    assert not (folder / name).exists()


def test_a_read_only_folder_offers_the_draft_as_a_download(author, folder):
    folder.chmod(0o555)
    draft = edited(author, STRICTER)

    assert 'value="save"' not in author.get("/policies/edit").text
    assert press(author, "save", draft).status_code == 409
    archive = zipfile.ZipFile(io.BytesIO(press(author, "download", draft).content))
    assert {name: archive.read(name).decode() for name in archive.namelist()} == {
        "pack.yaml": STRICTER,
        "pack_test.yaml": TESTS,
    }


def test_a_broken_folder_is_reported_and_can_be_mended_in_the_editor(site, author, folder):
    (folder / "pack.yaml").write_text("tools: [")
    site.service.policy_error = "pack.yaml:1:9: not valid YAML"

    assert "pack.yaml:1:9" in author.get("/policies").text
    assert press(author, "save", edited(author, STRICTER)).status_code == 303
    assert in_force(site) == digest(STRICTER)


def test_an_earlier_version_is_downloaded_and_restored_and_only_one_is_in_force(
    site, author, folder
):
    more = {
        "file:more.yaml": "rules: {never: {tools: [refund], then: block}}",
        "base:more.yaml": "",
    }
    assert press(author, "save", edited(author, STRICTER) | more, despite_tests="on").is_redirect

    archive = zipfile.ZipFile(io.BytesIO(author.get(f"/policies/{digest(PACK)}/download").content))
    assert {name: archive.read(name).decode() for name in archive.namelist()} == {"pack.yaml": PACK}
    draft = draft_on(author.get(f"/policies/edit?restore={digest(PACK)}"))
    assert in_force(site) != digest(PACK)
    press(author, "save", draft)

    assert in_force(site) == digest(PACK)
    assert sorted(path.name for path in folder.iterdir()) == ["pack.yaml", "pack_test.yaml"]
    assert author.get("/policies/versions").text.count(">in force<") == 1


def test_a_preview_says_why_it_shows_no_replay_and_where_a_rule_fails(author, folder):
    broken = press(author, "replay", edited(author, PACK.replace("[payroll], then", "[x], then")))
    failing = press(author, "replay", edited(author, PACK.replace("amount > 100", "total > 100")))

    assert "history was not replayed" in broken.text
    assert "would be blocked with <code>rule_error" in failing.text
    assert "The rule could not be evaluated" in failing.text


def test_a_tool_that_only_open_runs_still_use_is_halted_from_runtime(site, author, folder):
    admin, run = embedded_session(site, "Root", "admin"), Run.start(site.admin, "wages")
    (folder / "pack.yaml").write_text(PACK.replace("payroll", "salary"))
    site.do(publish_folder)

    assert "The tool payroll (open runs only)" in admin.get("/runtime").text
    admin.post("/runtime/halts", data={"target": "tool payroll"})

    assert run.ask("payroll")["code"] == "halted"


def test_a_shipped_pack_is_never_written(folder):
    assert is_writable(folder) and not is_writable(shipped.POLICIES / "starter")


def test_an_author_edits_previews_and_saves_a_rule(browser, install):
    server = install(PACK).serve()
    folder, bot = (
        server.installation.policies,
        server.client(server.installation.token("bot", "integrator")),
    )
    (folder / "pack_test.yaml").write_text(TESTS)
    record_history(bot)

    with tab(browser, stranger(server)) as page:
        page.goto("/policies/edit")
        page.goto(f"{page.url}#{link_for(server.installation, 'Ola', 'author').split('#')[1]}")
        expect(page.get_by_text("This link works once")).to_be_visible()
        assert violations(page) == []
        page.keyboard.press("Enter")

        area = page.get_by_label("pack.yaml", exact=True)
        area.fill(PACK.replace("[refund], when", "[refnud], when", 1))
        page.get_by_text("the closest declared tool is 'refund'").wait_for(timeout=90_000)
        page.get_by_role("link", name="pack.yaml:8:26").press("Enter")
        assert area.evaluate("area => area.value.substr(area.selectionStart, 6)") == "refnud"

        area.fill(STRICTER)
        page.get_by_role("button", name="Preview replay").press("Enter", timeout=90_000)
        page.get_by_role("heading", name="Replay: 1 verdict would change").wait_for(timeout=90_000)
        expect(page.get_by_role("region", name="Changes by large-refund table")).to_contain_text(
            "r1"
        )
        expect(page.get_by_role("heading", name="Tests: 1 passed, 0 failed")).to_be_visible()
        assert violations(page) == []
        assert (folder / "pack.yaml").read_text() == PACK

        page.get_by_role("button", name="Save and put in force").press("Enter")
        page.get_by_text(f"Version {digest(STRICTER)[:12]} is in force").wait_for()
        assert violations(page) == []
        page.get_by_role("link", name="Versions").click()
        expect(page.get_by_role("row").nth(1)).to_contain_text("Ola")
        page.get_by_role("link", name="From the one before").first.click()
        expect(page.locator("ins")).to_contain_text("args.amount > 45")
        assert violations(page) == []

    assert (folder / "pack.yaml").read_text() == STRICTER
    assert Run.start(bot).ask("refund", {"amount": 46})["rule"] == "large-refund"
