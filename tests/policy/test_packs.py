"""Every shipped pack is held to what we ask of authors."""

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from fuseone.gate.policy_tests.cases import FILE
from fuseone.gate.policy_tests.running import check_with_tests, run_tests
from fuseone.policy.keys import PACK, file_schema
from fuseone.policy.loading import is_test, read_folder
from fuseone.shipped import POLICIES

PACKS = sorted(path.name for path in POLICIES.iterdir() if path.is_dir())


@pytest.fixture(params=PACKS)
def sources(request):
    return read_folder(POLICIES / request.param)


def test_it_has_no_error_or_warning(sources):
    assert [str(problem) for problem in check_with_tests(sources)] == []


def test_its_tests_pass_and_reach_every_rule(sources):
    results = run_tests(sources)
    assert results.outcomes
    assert {outcome.name: outcome.failure.lines() for outcome in results.failed} == {}
    assert [rule.name for rule in results.unreached] == []


def test_an_editor_finds_no_fault_in_it(sources):
    for name, text in sources.items():
        validator = jsonschema_rs.validator_for(file_schema("", FILE if is_test(name) else PACK))
        faults = [fault.message for fault in validator.iter_errors(YAML(typ="safe").load(text))]
        assert faults == [], name


@pytest.mark.parametrize(
    "document",
    [
        {"tool": {}},
        {"tools": {"x": {}}},
        {"tools": {"x": {"effect": "raed"}}},
        {"agents": {"a": {"stages": [{"name": "s", "stop_when": "true"}]}}},
    ],
)
def test_an_editor_finds_what_the_loader_would_refuse(document):
    assert not jsonschema_rs.is_valid(file_schema("", PACK), document)
