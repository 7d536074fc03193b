import pytest

from fuseone.gate.checks.fence import MAX_VALUES
from fuseone.gate.commands.steering import grant_root
from fuseone.gate.errors import InvalidError
from tests.support.in_memory import policy_of, run_under

POLICY = policy_of("""
    tools:
      write: {effect: write, paths: {path: [/srv/share]}}
      based: {effect: write, base: /srv/share/a, paths: {path: [/srv/share]}}
      search: {effect: read, paths: {path: {roots: [/srv/share], optional: true}}}
      edit: {effect: write, paths: {path: {roots: [$workspace], except: [.git, "*.pem"]}}}
      source: {effect: write, paths: {path: [$workspace/src]}}
      fetch: {effect: read, external: true, hosts: {url: [a.example]}}
      pinned: {effect: read, pin: "sha256:ab"}
      refund:
        effect: write
        schema:
          type: object
          required: [amount]
          additionalProperties: false
          properties:
            amount: {type: number, maximum: 100}
            to: {type: string, format: email}
            code: {pattern: "^(a+)+(?!b)$"}
      shell:
        effect: destructive
        commands:
          command:
            git status: read
            git stash: write
            git stash clear: destructive
            find: {effect: read, except: [-exec*]}
            cat: {effect: read, paths: [/srv/share]}
    """)


def code(tool, arguments, run=None, **local):
    return (run or run_under(POLICY)).asks(tool, arguments, local=local).code


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/srv/share-secret/x", "path_outside"),
        ("/srv/share/../x", "path_outside"),
        ("/srv/share/a", "allowed"),
        ("/srv/share", "allowed"),
        ("//srv/./other/../share/\ud835", "allowed"),
        ("/srv", "path_outside"),
        ("a", "path_relative"),
        ("~/a", "path_unclear"),
        (["/srv/share/a", "/etc"], "path_outside"),
        (["/srv/share/a"] * MAX_VALUES, "allowed"),
        (["/srv/share/a"] * (MAX_VALUES + 1), "path_unclear"),
        *((odd, "path_unclear") for odd in (None, 7, {}, [], [["/srv/share"]], "")),
    ],
)
def test_a_path_is_compared_by_component(path, expected):
    assert code("write", {"path": path}) == expected


def test_a_block_names_its_rule_and_argument():
    decided = run_under(POLICY).asks("write", {"path": "/etc"})

    assert (decided.verdict, decided.rule, decided.argument) == ("block", "fence", "path")


def test_only_an_optional_path_may_be_left_out():
    assert code("search", {}) == "allowed"
    assert code("write", {}) == code("write", ["/srv/share"]) == "path_unclear"


def test_a_relative_path_starts_at_the_policys_base_or_else_the_callers():
    assert code("write", {"path": "b"}, base="/srv/share") == "allowed"
    assert code("write", {"path": "../b"}, base="/srv/share") == "path_outside"
    assert code("based", {"path": "../b"}, base="/etc") == "allowed"


def test_a_path_must_be_inside_both_as_written_and_as_resolved():
    inside, outside = "/srv/share/a", "/etc/a"

    assert code("write", {"path": inside}, resolved={"path": (inside,)}) == "allowed"
    assert code("write", {"path": inside}, resolved={"path": (outside,)}) == "link_outside"
    assert code("write", {"path": outside}, resolved={"path": (inside,)}) == "path_outside"


def test_the_workspace_is_each_runs_own_and_is_never_sealed():
    run = run_under(POLICY, workspace="/home/ann/app/")

    assert code("edit", {"path": "/home/ann/app/a"}, run) == "allowed"
    assert code("edit", {"path": "/home/ann/app2/a"}, run) == "path_outside"
    assert code("source", {"path": "/home/ann/app/src/a"}, run) == "allowed"
    assert code("source", {"path": "/home/ann/app/a"}, run) == "path_outside"
    assert code("write", {"path": "/home/ann/app/a"}, run) == "path_outside"
    assert code("edit", {"path": "/home/ann/app/a"}) == "no_workspace"
    assert not any(b"/ann" in step.body for step in run.draft.steps)


def test_a_workspace_must_be_absolute():
    with pytest.raises(InvalidError, match="absolute path"):
        run_under(POLICY, workspace="app")


@pytest.mark.parametrize("path", [".git/config", "lib/.GIT/config", "a/../key.pem"])
def test_an_excepted_name_is_out_of_bounds_at_any_depth_below_the_root(path):
    run = run_under(POLICY, workspace="/.git/app")

    assert code("edit", {"path": f"/.git/app/{path}"}, run) == "path_excepted"
    assert code("edit", {"path": "/.git/app/.gitignore"}, run) == "allowed"


def test_a_granted_root_widens_one_run():
    run = run_under(POLICY)
    run.draft.actor = "person"
    grant_root(run.draft, "/data")

    assert code("write", {"path": "/data/a"}, run) == "allowed"
    assert code("write", {"path": "/database"}, run) == "path_outside"
    assert code("write", {"path": "/data/a"}) == "path_outside"


def test_every_url_must_be_on_a_listed_host():
    assert code("fetch", {"url": "https://a.example/x"}) == "allowed"
    assert code("fetch", {"url": ["https://a.example", "https://b.example"]}) == "host_outside"
    assert code("fetch", {}) == "host_outside"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git status", "allowed"),
        ("git status -s *.py", "allowed"),
        ("git status && touch x", "command_not_simple"),
        (["git", "status"], "command_not_simple"),
        (None, "command_not_simple"),
        ("git statuses", "command_unlisted"),
        ("git", "command_unlisted"),
        ("PAGER=x git status", "command_unlisted"),
        ("./git status", "command_unlisted"),
        ("git stash cl{e,}ar", "command_unlisted"),
        ("find . -name '*.py'", "allowed"),
        (r"find . '-exec' x \;", "command_excepted"),
        ("find . -e*", "command_excepted"),
        ("cat -n a /srv/share/b", "allowed"),
        *((f"cat {word}", "command_excepted") for word in ("../x", "--from=/x", "-f/x", "~/x")),
    ],
)
def test_a_listed_command_covers_only_itself_and_its_arguments(command, expected):
    decided = run_under(POLICY).asks("shell", {"command": command}, local={"base": "/srv/share"})

    assert (decided.code, decided.verdict) == (
        expected,
        "allow" if expected == "allowed" else "ask",
    )


def test_a_command_with_a_path_fence_needs_a_base_inside_it():
    assert code("shell", {"command": "cat a"}) == "command_excepted"
    assert code("shell", {"command": "cat"}, base="/etc") == "command_excepted"


def test_a_command_is_judged_at_the_effect_of_its_longest_entry():
    run = run_under(POLICY)
    run.asks("fetch", {"url": "a.example"})
    lines = ("git status", "git stash", "git stash clear", "rm x")

    verdicts = [run.asks("shell", {"command": line}).verdict for line in lines]

    assert verdicts == ["allow", "ask", "block", "block"]


@pytest.mark.parametrize(
    ("arguments", "argument"),
    [
        ({"amount": 100.5}, "amount"),
        ({"amount": 10**400}, "amount"),
        ({"amount": "5"}, "amount"),
        ({}, "amount"),
        ({"amount": 1, "to": "nobody"}, "to"),
        ({"amount": 1, "code": "a" * 5000 + "b"}, "code"),
        ({"amount": 1, "the model's own words": 1}, None),
        ({"amount": 1, "\ud835": 1}, None),
        ("\ud835", None),
        ([1], None),
    ],
)
def test_a_schema_blocks_and_names_only_what_the_policy_declares(arguments, argument):
    decided = run_under(POLICY).asks("refund", arguments)

    assert (decided.verdict, decided.rule, decided.argument) == ("block", "schema", argument)


def test_arguments_that_fit_the_schema_pass():
    assert code("refund", {"amount": 100, "to": "a@b.example"}) == "allowed"


def test_a_pinned_tool_needs_its_reviewed_definition():
    assert code("pinned", {}, definition="sha256:ab") == "allowed"
    assert code("pinned", {}, definition="sha256:cd") == code("pinned", {}) == "definition_changed"
