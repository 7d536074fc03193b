import re
from pathlib import Path

from fuseone.trail import seal  # noqa: F401  (importing it registers every kind)
from fuseone.trail.parts import KINDS
from fuseone.verifier.lines import Line
from fuseone.verifier.report import Check

DOCS = Path(__file__).parents[2] / "docs"


def undocumented(page, structs):
    """Each name must head a row of a table, and that row must name each of its fields."""
    rows = [
        row.split("|", 2)[1:] for row in (DOCS / page).read_text().splitlines() if row[:1] == "|"
    ]
    return [
        f"{name} {field}"
        for name, struct in structs.items()
        for field in (name, *struct.__struct_fields__)
        if not any(f"`{name}`" in head and f"`{field}`" in head + rest for head, rest in rows)
    ]


def test_every_kind_of_step_is_documented_with_its_fields():
    assert undocumented("auditing/seal-format.md", KINDS) == []


def test_every_line_of_a_bundle_is_documented_with_its_fields():
    lines = {line.__struct_config__.tag: line for line in Line.__subclasses__()}

    assert undocumented("auditing/export-format.md", lines) == []


def test_the_code_and_the_document_number_the_checks_alike():
    rows = re.findall(
        r"^\| (\d+)\. (\w+) \|", (DOCS / "auditing/export-format.md").read_text(), re.M
    )

    assert [(int(n), name.upper()) for n, name in rows] == [(each, each.name) for each in Check]
