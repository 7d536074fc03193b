"""Write, check, test and replay policy packs, and approve a proposed one."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import click

from fuseone.cli.policy_init import editor_schema, init
from fuseone.cli.policy_questions import questions
from fuseone.cli.policy_replay import audit, replay
from fuseone.cli.policy_review import require_approval, review
from fuseone.gate.policy_tests.running import Results, check_with_tests, run_tests, to_junit
from fuseone.policy.diagnostics import Diagnostic, PackError, errors_in, printable
from fuseone.policy.loading import pack_digest, read_folder

_FOLDER = click.argument(
    "folder", metavar="DIR", envvar="FUSEONE_POLICIES", type=click.Path(path_type=Path)
)


@click.group("policy")
def command() -> None:
    """Write, check, test and replay policy packs."""


command.add_command(init)
command.add_command(questions)
command.add_command(replay)
command.add_command(audit)
command.add_command(review)
command.add_command(require_approval)


@command.command()
@_FOLDER
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option("--json", "as_json", is_flag=True, help="Print the problems as JSON.")
def check(folder: Path, strict: bool, as_json: bool) -> None:
    """Report every problem in a pack and its tests. Exits 1 on errors."""
    try:
        sources = read_folder(folder)
        problems = [problem.within(folder) for problem in check_with_tests(sources)]
    except PackError as error:
        sources, problems = {}, error.diagnostics
    errors = len(errors_in(problems))
    version = None if errors else pack_digest(sources)
    if as_json:
        click.echo(json.dumps({"policy": version, "problems": list(map(asdict, problems))}))
    else:
        _print(problems)
        counts = f"{_counted(errors, 'error')}, {_counted(len(problems) - errors, 'warning')}"
        click.echo(f"{counts}. Version {version[:12]}." if version else f"{counts}.")
    sys.exit(1 if errors or (strict and problems) else 0)


@command.command()
@_FOLDER
@click.option(
    "--junit",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the results as JUnit XML.",
)
@click.option("--strict", is_flag=True, help="Also exit 1 on no tests, or an unreached rule.")
def test(folder: Path, junit: Path | None, strict: bool) -> None:
    """Run the pack's *_test.yaml files through the Gate's own code. Exits 1 on a failure."""
    with _problems_printed(Path()):
        sources = read_folder(folder)
    with _problems_printed(folder):
        results = run_tests(sources)
    for line in _result_lines(results, folder):
        click.echo(line)
    if junit:
        outcomes = tuple(replace(each, file=str(folder / each.file)) for each in results.outcomes)
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(to_junit(replace(results, outcomes=outcomes)))
        except OSError as error:
            raise click.FileError(str(junit), error.strerror) from None
    untested = results.unreached or not results.outcomes
    sys.exit(1 if results.failed or (strict and untested) else 0)


def _result_lines(results: Results, folder: Path) -> Iterator[str]:
    for outcome in results.outcomes:
        if failure := outcome.failure:
            place = f"{folder / outcome.file}:{failure.line}:{failure.column}"
            yield printable(f"{place}: failed: {outcome.name}")
            yield from (f"  {line}" for line in failure.lines())
    for rule in results.unreached:
        yield printable(f"{folder / rule.file}:{rule.line}: no test reached rule {rule.name!r}")
    if not results.outcomes:
        yield printable(f"{folder} has no tests: write them in a file named *_test.yaml.")
    failed = len(results.failed)
    yield f"{len(results.outcomes) - failed} passed, {failed} failed."


@command.command()
@click.option("--tests", is_flag=True, help="The schema of *_test.yaml files instead.")
def schema(tests: bool) -> None:
    """Print the JSON Schema of policy files, for editors."""
    click.echo(editor_schema(tests), nl=False)


@contextmanager
def _problems_printed(folder: Path) -> Iterator[None]:
    try:
        yield
    except PackError as error:
        _print(problem.within(folder) for problem in error.diagnostics)
        sys.exit(1)


def _print(problems: Iterable[Diagnostic]) -> None:
    for problem in problems:
        click.echo(str(problem))


def _counted(count: int, what: str) -> str:
    return f"{count} {what}{'s' * (count != 1)}"
