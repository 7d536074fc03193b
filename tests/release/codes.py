"""The codes that programs go by, read from the source."""

import ast
import re

from fuseone.gate import errors
from fuseone.gate.checks.registry import CHECKS, REASONS
from fuseone.gate.explain import STOPS, WARNINGS
from tests.support.servers import REPOSITORY

SOURCE = REPOSITORY / "fuseone"
# Where a code is put together, what each part can be. A new such part must be added here.
PARTS = {
    "state.ended": ("finished", "failed", "cancelled"),
    "what": ("call", "turn"),
    "scope": ("tool", "agent"),
}
# Release 1.0.0 gave these, for requests that later ones answer. They keep their meaning.
RETIRED = ("error 409 trail_broken", "error 422 invalid_usage")


def sources(*packages):
    return [path.read_text() for package in packages for path in (SOURCE / package).rglob("*.py")]


def trees(sources):
    return [ast.parse(source) for source in sources if "Error(" in source]


def calls(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node.args:
            yield getattr(node.func, "id", None) or getattr(node.func, "attr", None), node.args


def texts(node, tree):
    """What an expression of this module can be, where its own source says so."""
    match node:
        case ast.Constant(value=str()):
            return [node.value]
        case ast.IfExp():
            return texts(node.body, tree) + texts(node.orelse, tree)
        case ast.JoinedStr(values=[first, *rest]):
            ends = texts(ast.JoinedStr(rest), tree) if rest else [""]
            return [start + end for start in texts(first, tree) for end in ends]
        case ast.FormattedValue():
            return list(PARTS[ast.unparse(node.value)])
        case ast.Name():
            assigned = (each for each in ast.walk(tree) if isinstance(each, ast.Assign))
            values = (each.value for each in assigned if ast.unparse(each.targets[0]) == node.id)
            return [text for value in values for text in texts(value, tree)]
    return []


def paired_codes(tree):
    """For a module that looks up a code together with its sentence."""
    for node in ast.walk(tree):
        match node:
            case ast.Tuple(elts=[ast.Constant(value=str(code)), ast.Constant(value=str(detail))]):
                yield from [code] if detail.endswith(".") else []


def service_errors():
    """Those of the console's own pages are for people, and are left out."""
    yield from RETIRED
    everything = sources("api", "gate", "server", "service", "store")
    for code in re.findall(r'ItemView\([^()]*code="(\w+)"', "".join(everything)):
        yield f"error in a batch {code}"
    modules = trees(everything)
    statuses = {name: kind.status for name, kind in vars(errors).items() if name.endswith("Error")}
    for node in (node for tree in modules for node in tree.body):
        if isinstance(node, ast.ClassDef) and (base := node.bases and ast.unparse(node.bases[0])):
            if base not in statuses or node.name in statuses:
                continue
            own = re.search(r"status = (\d+)", ast.unparse(node))
            statuses[node.name] = own[1] if own else statuses[base]
            if fixed := re.search(r"__init__\('(\w+)'", ast.unparse(node)):
                yield f"error {statuses.pop(node.name)} {fixed[1]}"
    for tree in modules:
        for name, arguments in calls(tree):
            if name in statuses and not isinstance(arguments[0], ast.Starred):  # or raised again
                found = texts(arguments[0], tree) or list(paired_codes(tree))
                assert found, f"{name}({ast.unparse(arguments[0])}) has a code that cannot be read"
                yield from (f"error {statuses[name]} {code}" for code in found)


def gateway_errors():
    for tree in trees(sources("gateway")):
        for name, arguments in calls(tree):
            if name == "GatewayError":
                yield from (f"gateway error {code}" for code in texts(arguments[1], tree))


def decisions():
    yield from (f"decision code {code}" for code in REASONS)
    yield from (f"decision rule {check.name}" for check in CHECKS if check.name)
    yield from (f"stop {code}" for code in STOPS)
    yield from (f"warning {code}" for code in WARNINGS)


def metric_names():
    for node in ast.walk(ast.parse((SOURCE / "api/metrics.py").read_text())):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("MetricFamily"):
            kind = ast.unparse(node.func).removesuffix("MetricFamily").lower()
            yield (metric := f"metric {kind} {node.args[0].value}")
            for labels in (each.value for each in node.keywords if each.arg == "labels"):
                yield from (f"{metric} {label}" for label in ast.literal_eval(labels))
