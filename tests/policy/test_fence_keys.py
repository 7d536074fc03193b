"""What an author is told about the keys of fences and vouching."""

import pytest

from tests.support.in_memory import problems_of

SCHEMA = "schema: {properties: {path: {}, body: {}}}"


@pytest.mark.parametrize(
    ("keys", "at", "says"),
    [
        ("paths: {path: [work]}", "work", "'work' is not a root"),
        ("paths: {path: ['/srv/*']}", "'/srv", "is not a root"),
        ("paths: {path: {root: [/a], roots: []}}", "root:", "the closest key is 'roots'"),
        ("paths: {path: {optional: true}}", "path:", "has no 'roots'"),
        ("paths: {path: {roots: /a, except: b/c}}", "b/c", "takes names, not paths"),
        (SCHEMA + ", paths: {pth: [/a]}", "pth", "the closest argument is 'path'"),
        ("base: here", "here", "is not an absolute path"),
        ("hosts: {url: ['https://a.example']}", "'https", "with no scheme or path"),
        ("commands: {c: {ls | wc: read}}", "ls |", "is not one simple command"),
        ("commands: {c: {git *: read}}", "git *", "is not one simple command"),
        ("commands: {c: {ls: raed}}", "raed", "the closest value is 'read'"),
        ("commands: {c: {a b: read, a  b: write}}", "a  b", "is listed twice"),
        ("schema: {properties: {a: {type: strng}}}", "strng", "the schema cannot be used"),
        ("schema: {$ref: other.json}", "{$ref", "can only point inside"),
        ("schema: [a]", "[a]", "a schema is a mapping"),
        ("if_vouched: {}", "if_vouched", "names nothing"),
        (
            "if_vouched: {targets: {id: {kind: file, from: input}}}",
            "input",
            "never comes from prose",
        ),
        (SCHEMA + ", if_vouched: {title: bdy}", "bdy", "the closest argument is 'body'"),
        ("vouches_for: [{kind: email}]", "{kind", "a whole result never vouches"),
        ("vouches_for: [{kind: a, field: b, as: input}]", "input", "one of created, record"),
    ],
)
def test_a_mistake_is_reported_once_where_it_is(keys, at, says):
    line = f"tools: {{t: {{effect: write, {keys}}}}}"

    [problem] = problems_of(line)

    assert problem.startswith(f"tools.yaml:1:{line.index(at) + 1}: ")
    assert says in problem


@pytest.mark.parametrize("effect", ["destructive", "Financial"])
def test_what_cannot_be_undone_cannot_opt_in(effect):
    [problem] = problems_of(f"tools: {{t: {{effect: {effect}, if_vouched: {{title: a}}}}}}")

    assert "cannot be vouched for" in problem


def test_a_read_creates_nothing():
    tool = "tools: {t: {effect: read, vouches_for: [{kind: file, field: id, as: created}]}}"

    assert "a read creates nothing" in problems_of(tool)[0]
