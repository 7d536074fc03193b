"""Running a pack's tests, and the report on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fuseone.gate.errors import ProblemError
from fuseone.gate.policy_tests.cases import Case, read_cases
from fuseone.gate.policy_tests.playing import Performance, UnmetError
from fuseone.policy.diagnostics import Diagnostic, PackError, errors_in, printable
from fuseone.policy.loading import check_pack, compile_pack
from fuseone.policy.model import Policy, Rule


@dataclass(frozen=True, slots=True)
class Failure:
    line: int
    column: int
    expected: str
    actual: str
    reason: str  # the Gate's own words
    history: tuple[str, ...]  # the steps that went as expected

    def lines(self) -> list[str]:
        lines = [f"- expected  {self.expected}", f"+ got       {self.actual}"]
        lines += [f"  the Gate: {self.reason}"] if self.reason else []
        lines += [f"  after {step}" for step in self.history[-10:]]
        return [printable(line) for line in lines]


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    file: str
    line: int
    failure: Failure | None


@dataclass(frozen=True, slots=True)
class Results:
    outcomes: tuple[Outcome, ...]
    unreached: tuple[Rule, ...]  # those that applied to no call of any test

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.failure]


def check_with_tests(sources: Mapping[str, str]) -> list[Diagnostic]:
    """The problems of a pack and, once it compiles, those of the test files among `sources`.

    The latter are warnings, since the service loads a pack whatever its tests hold.
    """
    problems = check_pack(sources)
    if not errors_in(problems):
        in_tests: list[Diagnostic] = []
        read_cases(sources, compile_pack(sources), in_tests)
        problems += [replace(problem, severity="warning") for problem in in_tests]
    return sorted(set(problems))


def run_tests(sources: Mapping[str, str]) -> Results:
    """`sources` holds the pack with its tests. Raises PackError where either cannot be read."""
    policy = compile_pack(sources)
    problems: list[Diagnostic] = []
    cases = read_cases(sources, policy, problems)
    if errors_in(problems):
        raise PackError(errors_in(problems))
    reached: set[str] = set()
    outcomes = tuple(_run(case, policy, reached) for case in cases)
    return Results(outcomes, tuple(r for r in policy.rules.values() if r.name not in reached))


def _run(case: Case, policy: Policy, reached: set[str]) -> Outcome:
    performance, node, unmet = Performance(case, policy), case.node, None
    try:
        performance.begin()
        for move in case.moves:
            node = move.node
            performance.play(move)
    except UnmetError as error:
        unmet = error
    except ProblemError as error:
        unmet = UnmetError("a request that the Gate accepts", f"error: {error.code}", error.detail)
    reached |= performance.matched
    history = tuple(performance.history)
    failure = None
    if unmet:
        failure = Failure(
            node.line, node.column, unmet.expected, unmet.actual, unmet.reason, history
        )
    return Outcome(case.name, case.node.file, case.node.line, failure)


def to_junit(results: Results) -> bytes:
    root = Element(
        "testsuites", tests=str(len(results.outcomes)), failures=str(len(results.failed))
    )
    for file in dict.fromkeys(outcome.file for outcome in results.outcomes):
        outcomes = [outcome for outcome in results.outcomes if outcome.file == file]
        failures = sum(outcome.failure is not None for outcome in outcomes)
        counts = {"tests": str(len(outcomes)), "failures": str(failures), "errors": "0"}
        suite = SubElement(root, "testsuite", counts, name=printable(file))
        for outcome in outcomes:
            place = {
                "classname": printable(file),
                "file": printable(file),
                "line": str(outcome.line),
            }
            case = SubElement(suite, "testcase", place, name=printable(outcome.name))
            if failure := outcome.failure:
                message = printable(f"expected {failure.expected}; got {failure.actual}")
                SubElement(case, "failure", message=message).text = "\n".join(failure.lines())
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
