"""The author's guide and the reference, against the product."""

import json
import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from fuseone.cli.commands.policy import command
from fuseone.gate.policy_tests import cases
from fuseone.policy import keys
from fuseone.policy.compiling import RESERVED_NAMES
from fuseone.policy.conditions import VARIABLES
from fuseone.policy.loading import check_pack

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "policies/reference.md").read_text()


def test_the_guides_commands_print_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide = (DOCS / "policies/guide.md").read_text()
    blocks = re.findall(r"```(yaml|console)\n[#$] (.*?)\n(.*?)```", guide, re.DOTALL)
    assert len(blocks) == guide.count("```yaml") + guide.count("```console") > 0
    for kind, first, rest in blocks:
        if kind == "yaml":
            Path(first).parent.mkdir(exist_ok=True)
            Path(first).write_text(f"# {first}\n{rest}")
        else:
            output = CliRunner().invoke(command, shlex.split(first)[2:]).output
            assert re.fullmatch(re.escape(rest).replace(re.escape("..."), ".*"), output), output


def test_the_reference_names_every_key_and_variable():
    tables = [
        keys.PACK,
        keys.TOOL,
        keys.AGENT,
        keys.STAGE,
        keys.RULE,
        keys.LIMIT,
        keys.RATES,
        keys.RATE,
    ]
    tables += [keys.CEILINGS, keys.BUDGETS, keys.CONTINUATIONS, VARIABLES, RESERVED_NAMES]
    tables += [cases.FILE, cases.CASE, cases.EXPECT, cases.RUN, *cases.MOVES.values()]
    named = set(re.findall(r"`([\w.]+)[`:]", REFERENCE))
    assert {key for table in tables for key in table} - named == set()


def test_the_references_conditions_compile():
    table = REFERENCE.partition("| To say | Write |")[2].partition("\n\n")[0]
    rules = {
        f"r{number}": {"then": "ask", "when": source}
        for number, source in enumerate(re.findall(r"\| `(.*)` \|", table))
    }
    tools = {
        "lookup_order": {"effect": "read", "labels": "personal_data"},
        "refund": {"effect": "write"},
    }
    pack = {"tools": tools, "agents": {"a": {"tools": "*"}}, "rules": rules}
    assert rules
    assert check_pack({"p.yaml": json.dumps(pack)}) == []
