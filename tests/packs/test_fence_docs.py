"""The examples on the pages about fences and vouching do what the pages say."""

import json
import re
from pathlib import Path

import pytest

from tests.support.in_memory import policy_of, problems_of, run_under

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "example", [*blocks("policies/fences.md", "yaml"), *blocks("policies/vouching.md", "yaml")]
)
def test_each_policy_example_is_sound(example):
    assert problems_of(example) == []


def test_the_call_with_resolved_paths_is_allowed():
    [call] = map(json.loads, blocks("policies/fences.md", "json"))
    run = run_under(policy_of(blocks("policies/fences.md", "yaml")[1]))

    assert run.asks(call["tool"], call["arguments"], local=call["local"]).verdict == "allow"


def test_the_table_of_command_lines_is_true():
    policy = policy_of(blocks("policies/fences.md", "yaml")[-1])
    rows = re.findall(
        r"^\| `(.+)` \| `(command_\w+)` \|$", (DOCS / "policies/fences.md").read_text(), re.M
    )
    run = run_under(policy, workspace="/app")

    codes = [run.asks("shell", {"command": line}, local={"base": "/app"}).code for line, _ in rows]

    assert len(rows) == 7
    assert codes == [code for _, code in rows]
