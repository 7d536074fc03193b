"""Every code that the Gate can give is explained, in the product and in the manual."""

import re

from fuseone.api.routes import all_routes
from fuseone.gate.checks.registry import CHECKS, REASONS
from fuseone.gate.explain import STOPS, WARNINGS
from tests.support.servers import REPOSITORY

DOCS = REPOSITORY / "docs"


def test_the_manual_has_every_stop_code_and_warning():
    rows = set(
        re.findall(r"^\| `(\w+)`", (DOCS / "supervising/stops.md").read_text(), re.MULTILINE)
    )

    assert rows == {*STOPS, *WARNINGS}


def test_no_two_checks_word_the_same_code():
    assert sum(len(check.reasons) for check in CHECKS) == len(REASONS)


def test_the_manual_has_every_route():
    manual = re.sub(r"{\w+}", "{}", "".join(page.read_text() for page in DOCS.rglob("*.md")))

    assert [
        route.path for route in all_routes() if re.sub(r"{\w+}", "{}", route.path) not in manual
    ] == []
