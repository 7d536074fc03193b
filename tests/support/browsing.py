"""The system's Chromium, and axe-core to judge what it shows."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import REPOSITORY

AXE = REPOSITORY / ".tools/node_modules/axe-core/axe.min.js"
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}
# The first is the same engine without the browser's own windows, and starts much faster.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    assert program, "the console's tests need chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@contextmanager
def tab(browser, session, **options):
    """A page signed in as the httpx client `session` is. Any error of a script or of the
    content security policy fails the block."""
    url, faults = str(session.base_url), []
    context = browser.new_context(base_url=url, **options)
    context.set_default_timeout(20_000)
    cookies = [
        {"name": name, "value": value, "url": url} for name, value in session.cookies.items()
    ]
    context.add_cookies(cookies)
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    try:
        yield page
    finally:
        context.close()
    assert faults == []


def violations(page, rules=None):
    """What axe-core finds serious or critical on the page, under all its rules or those named."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    options = {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {})
    found = page.evaluate("options => axe.run(options).then(each => each.violations)", options)
    return [
        (each["id"], [node["html"][:200] for node in each["nodes"][:3]])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]
