"""What only a browser shows: double clicks, live pages, Back, the clipboard, and secure cookies."""

import shutil
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import stories
from tests.support.browsing import PHONE, tab
from tests.support.driving import Run, ok
from tests.support.servers import eventually, free_port
from tests.support.signing_in import link_for, signed_in, stranger

expect.set_options(timeout=20_000)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_slow_double_click_answers_one_request_and_the_keyboard_goes_on(browser, console):
    runs = [Run.start(console.shop, "thrifty") for _ in range(2)]
    for run in runs:
        run.turn(usage=stories.USAGE)
        assert run.ask_turn()["verdict"] == "ask"  # with no arguments, so Approve shows at once
    mail = stories.waiting(console.shop)

    with tab(browser, console.people["approver"]) as page:
        page.goto(f"/approvals/{runs[0].get()['approvals'][0]}?back=queue")
        # The next page is held in its first moment, however slow this machine is.
        page.add_init_script(
            "addEventListener('DOMContentLoaded', () => {"
            " document.body.offsetTop; document.getAnimations().forEach(each => each.pause()) })"
        )
        button(page, "Approve").click()
        expect(page.locator("h1")).to_contain_text(runs[1].id)
        box = button(page, "Approve").bounding_box()
        page.mouse.click(box["x"] + 10, box["y"] + 10)
        page.evaluate("document.getAnimations().forEach(each => each.finish())")
        button(page, "Refuse").click()
        expect(page.locator("h1")).to_contain_text(mail.id)
        expect(button(page, "Show the exact arguments")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator(".members")).to_contain_text("Details attached.")

    assert [run.steps("approval_decided")[0]["data"]["decision"] for run in runs] == [
        "approve",
        "refuse",
    ]


def test_a_double_click_and_a_reload_make_one_token_whose_secret_is_seen(browser, console):
    with tab(browser, console.people["admin"]) as page:
        page.goto("/audit/tokens")
        page.get_by_label("Principal's name").fill("only-once")
        page.get_by_label("auditor").check()
        button(page, "Make token").dblclick(delay=30)
        expect(page.locator(".verbatim")).to_contain_text("fo_")
        page.reload()
        expect(page.get_by_role("status").first).to_contain_text("shown only once")

    assert [each["name"] for each in ok(console.admin.get("/v1/tokens"))["tokens"]].count(
        "only-once"
    ) == 1


def test_a_live_page_outlasts_its_run_and_says_when_it_holds_a_change_back(browser, console):
    run = Run.start(console.shop)

    with tab(browser, console.people["admin"]) as page:
        page.clock.install()
        page.goto(f"/runs/{run.id}")
        ok(run.post("finish"))
        page.clock.run_for(3000)
        expect(page.locator(".lead")).to_contain_text("Finished")

        page.goto("/runtime")
        page.get_by_label("Reason").focus()
        Run.start(console.shop)
        page.clock.run_for(5000)
        expect(page.locator("#stale")).to_be_visible()
        button(page, "Show what changed").click()
        expect(page.locator("#stale")).to_be_hidden()


def test_after_back_the_filters_agree_with_the_list(browser, console):
    with tab(browser, console.people["auditor"]) as page:
        page.goto("/runs")
        page.get_by_label("Status").select_option("failed")
        page.get_by_label("Run id or subject").fill("none")
        button(page, "Filter").click()
        expect(page.get_by_text("No run matches")).to_be_visible()
        page.go_back()
        expect(page.get_by_label("Status")).to_have_value("")
        expect(page.get_by_label("Run id or subject")).to_have_value("")


def test_a_draft_outlives_its_session_and_its_version_copies_whole(browser, console):
    author = signed_in(console.server, "ola", "author")

    with tab(browser, author) as page:
        page.goto("/policies/edit")
        area = page.get_by_label("pack.yaml")
        text = area.input_value() + "\n# Kept.\n"
        author.post("/sign-out")
        area.fill(text)
        expect(page.locator("#signed-out")).to_be_visible()
        button(page, "Save and put in force").click()
        expect(page.locator("h1")).to_have_text("Your session has ended")
        link = link_for(console.installation, "ola", "author")
        page.context.request.post("/sign-in", form={"secret": link})
        button(page, "Send it again").click()
        page.get_by_role("button", name="Send it as").dblclick()
        expect(page.get_by_role("status").first).to_contain_text("Saved.")
        page.get_by_role("link", name="Its files").click()
        page.locator(".numbered").select_text()
        assert page.evaluate("String(getSelection())").strip() == text.strip()


def test_a_run_ticked_in_a_search_is_erased_on_a_phone(browser, console):
    Run.start(console.shop, input="hi", subjects=["sam@example.com"])
    untagged = Run.start(console.shop, input="cc sam@example.com")

    with tab(browser, console.people["admin"], **PHONE) as page:
        page.goto("/audit/erasures")
        page.get_by_label("Subject").fill("sam@example.com")
        button(page, "Preview").tap()
        button(page, "Search").tap()
        page.get_by_label(untagged.id).check(timeout=60_000)
        page.get_by_label("Reason").fill("Ticket 9")
        button(page, "Erase for good").tap()
        expect(page.get_by_role("status").first).to_contain_text("Erased.")

    assert untagged.steps("content_erased")


def test_nothing_is_off_the_edge_of_a_phone(browser, console):
    stories.waiting(console.shop, id="a-run-with-quite-a-long-name-2291")
    console.admin.post(
        "/v1/legal-holds", json={"run": "a-run-with-quite-a-long-name-2291", "reason": "x"}
    )
    console.admin.post("/v1/halts", json={"scope": "tool", "name": "read_payroll"})
    beyond = """[...document.querySelectorAll("a, button, summary, td, input, select")]
        .filter(each => each.checkVisibility())
        .filter(each => each.getBoundingClientRect().right > innerWidth + 1)
        .map(each => each.innerText)"""

    with tab(browser, console.people["admin"], **PHONE) as page:
        for path in (
            "runs",
            "approvals",
            "cost",
            "runtime",
            "policies",
            "policies/versions",
            "audit/holds",
            "audit/erasures",
            "audit/tokens",
            "audit/sessions",
            "audit/openings",
        ):
            page.goto(f"/{path}")
            assert page.evaluate(beyond) == [], path


@pytest.mark.skipif(not shutil.which("haproxy"), reason="it needs haproxy on PATH")
def test_signing_in_and_acting_over_https_behind_a_proxy(browser, console, tmp_path):
    url, pem = f"https://127.0.0.1:{(port := free_port())}", tmp_path / "own.pem"
    server = console.installation.serve(FUSEONE_PUBLIC_URL=url)
    certify = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run(
        [*certify, "-keyout", f"{pem}.key", "-out", pem], check=True, capture_output=True
    )
    (tmp_path / "haproxy.cfg").write_text(
        f"listen console\n mode http\n bind 127.0.0.1:{port} ssl crt {pem}\n"
        f" http-request set-header Host behind\n server gate 127.0.0.1:{server.port}\n"
    )
    run, secret = (
        Run.start(console.shop),
        link_for(console.installation, "kay", "admin").split("#")[1],
    )

    def is_up():
        try:
            return httpx.get(f"{url}/readyz", verify=False).is_success
        except httpx.TransportError:
            return False

    with (
        subprocess.Popen(["haproxy", "-q", "-db", "-f", tmp_path / "haproxy.cfg"]) as proxy,
        tab(browser, stranger(server), ignore_https_errors=True) as page,
    ):
        try:
            eventually(is_up)
            page.goto(f"{url}/runs/{run.id}")
            page.get_by_label("Sign-in link or token").fill(secret)
            button(page, "Sign in").click()
            page.get_by_text("Cancel the run", exact=True).click()
            button(page, "Cancel this run").click()
            expect(page.get_by_role("status").first).to_contain_text("cancelled")
            cookies = {each["name"]: each["secure"] for each in page.context.cookies()}
            assert (page.url, cookies) == (f"{url}/runs/{run.id}", {"__Host-fuseone_session": True})
        finally:
            proxy.kill()
