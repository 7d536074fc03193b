"""A pack is the YAML files directly in one folder. This reads, names and compiles it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from blake3 import blake3

from fuseone.policy.compiling import build
from fuseone.policy.diagnostics import UNDECLARED, Diagnostic, PackError, errors_in, nearest, quoted
from fuseone.policy.lints import lint
from fuseone.policy.model import Policy
from fuseone.policy.nodes import Node
from fuseone.policy.parsing import Aliased, parse
from fuseone.shipped import POLICIES, pack_names

__all__ = [
    "Diagnostic",
    "PackError",
    "check_pack",
    "compile_pack",
    "is_test",
    "load_pack",
    "normalised",
    "pack_digest",
    "read_folder",
    "read_pack",
]

MAX_FILE_BYTES = 4 * 2**20

_INCLUDE = re.compile(r"""(?:^ {0,4}|[{,] ?)["']?include["']? *:""", re.MULTILINE)

# The mappings whose members may be spread over several files.
_SHARED = {
    ("tools",),
    ("agents",),
    ("rules",),
    ("limits",),
    ("budgets",),
    ("rates",),
    ("rates", "models"),
}


def is_test(name: str) -> bool:
    return name.lower().endswith(("_test.yaml", "_test.yml"))


def read_pack(folder: Path) -> dict[str, str]:
    """The texts of the pack's files by name, without its tests."""
    return read_folder(folder, tests=False)


def read_folder(folder: Path, *, tests: bool = True) -> dict[str, str]:
    """As `read_pack`, with the pack's tests."""
    # Kubernetes swaps a ConfigMap's `..data` link: following it once gives one version whole.
    snapshot = (folder / "..data").resolve() if (folder / "..data").is_dir() else folder
    try:
        names = sorted(path.name for path in snapshot.iterdir() if _is_yaml(path))
    except OSError as problem:
        message = f"cannot read the pack's folder: {problem.strerror}"
        hint = "give the folder that holds the *.yaml files; `fuseone policy init` makes one"
        raise PackError([Diagnostic(str(folder), 1, 1, message, hint)]) from None
    wanted = [name for name in names if tests or not is_test(name)]
    texts = {name: _read(snapshot / name, folder / name) for name in wanted}
    if problems := [text for text in texts.values() if isinstance(text, Diagnostic)]:
        raise PackError(problems)
    own = {name: normalised(str(text)) for name, text in texts.items()}
    return dict(sorted((_included(own, folder) | own).items()))


def _included(own: Mapping[str, str], folder: Path) -> dict[str, str]:
    """The files of the shipped packs that `include` names. They become part of this pack's
    sources, so a stored version means the same whatever a later release ships."""
    files: dict[str, str] = {}
    for name, text in own.items():
        for item in _includes(name, text) if _INCLUDE.search(text) and not is_test(name) else ():
            place = (str(folder / name), item.line, item.column)
            shipped = pack_names()
            if item.value not in shipped:
                message = f"no pack called {quoted(str(item.value))} is shipped"
                hint = nearest(str(item.value), shipped, "shipped pack")
                raise PackError([Diagnostic(*place, message, hint)])
            more = read_pack(POLICIES / str(item.value))
            if clash := [each for each in more if files.get(each, more[each]) != more[each]]:
                message = f"two included packs have a file called {clash[0]}"
                hint = "copy one of them with `fuseone policy init`, and rename its files"
                raise PackError([Diagnostic(*place, message, hint)])
            files |= more
    return files


@lru_cache(maxsize=8)  # the folder is read again and again, to notice a change
def _includes(name: str, text: str) -> list[Node]:
    """Whatever is wrong with the file is reported when it is compiled."""
    given = (document.get("include") for document in parse(name, text, []) or ())
    return [item for node in given if node for item in node.items()]


def _is_yaml(path: Path) -> bool:
    named = path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    return named and not path.is_dir()


def _read(path: Path, shown: Path) -> str | Diagnostic:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            return Diagnostic(str(shown), 1, 1, "the file is larger than 4 MiB", "split it")
        return path.read_text(encoding="utf-8")
    except OSError as problem:
        return Diagnostic(str(shown), 1, 1, f"cannot read the file: {problem.strerror}")
    except UnicodeDecodeError as problem:
        line = problem.object.count(b"\n", 0, problem.start) + 1
        return Diagnostic(str(shown), line, 1, "the file is not UTF-8", "save it as UTF-8")


def normalised(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _policy_files(sources: Mapping[str, str]) -> dict[str, str]:
    return {name: normalised(sources[name]) for name in sorted(sources) if not is_test(name)}


def pack_digest(sources: Mapping[str, str]) -> str:
    """The name of a policy version. docs/policies/reference.md gives the recipe."""
    digest = blake3(b"fuseone.policy.v1\n")
    for name_and_text in _policy_files(sources).items():
        for part in name_and_text:
            raw = part.encode("utf-8", "surrogatepass")
            digest.update(b"%d:%b" % (len(raw), raw))
    return digest.hexdigest()


def compile_pack(sources: Mapping[str, str]) -> Policy:
    problems: list[Diagnostic] = []
    compiled = _compile(sources, problems)
    if compiled is None or errors_in(problems):
        raise PackError(errors_in(problems))
    return compiled[0]


def load_pack(folder: Path) -> Policy:
    sources = read_pack(folder)
    try:
        return compile_pack(sources)
    except PackError as error:
        raise PackError(problem.within(folder) for problem in error.diagnostics) from None


def check_pack(sources: Mapping[str, str]) -> list[Diagnostic]:
    """Every error and warning, in order of position."""
    problems: list[Diagnostic] = []
    if compiled := _compile(sources, problems):
        lint(*compiled)
    return sorted(set(problems))


def _compile(sources: Mapping[str, str], problems: list[Diagnostic]) -> tuple[Policy, Node] | None:
    files = _policy_files(sources)
    if not files:
        hint = "a pack is the *.yaml files directly in one folder; `fuseone policy init` makes one"
        problems.append(Diagnostic(".", 1, 1, "the pack has no policy files", hint))
        return None
    aliased = Aliased()
    parsed = [parse(name, text, problems, aliased) for name, text in files.items()]
    root = Node(next(iter(files)), 1, 1, {}, problems)
    for documents in parsed:
        for document in documents or ():
            root = _merged(root, document, ())
    if None in parsed:
        # That file's names are unknown, so only the errors that rest on no name can be trusted.
        build(root, "", files)
        problems[:] = [each for each in errors_in(problems) if UNDECLARED not in each.message]
        return None
    if not root.value:
        # An editor empties a file before it writes it: that must not go live as "no policy".
        root.error("the pack is empty", "declare `tools` and `agents`")
    return build(root, pack_digest(files), files), root


def _merged(first: Node, second: Node, path: tuple[str, ...]) -> Node:
    members = dict(first.entries())
    for name, node in second.entries():
        if name not in members:
            members[name] = node
        elif path[:1] == ("command_lists",) and len(path) == 3:
            # Both are kept: the list's reader knows whether one overrides the other.
            members[f"{name} {node.key.place}"] = node
        elif path[:1] == ("command_lists",) and name == "variables" and len(path) == 2:
            members[name] = replace(node, value=[members[name], node])
        elif (*path, name) in _SHARED or (*path, name)[0] == "command_lists":
            members[name] = _merged(members[name], node, (*path, name))
        else:
            hint = f"the first is at {members[name].key.place}"
            node.key.error(f"{quoted(name)} is defined twice", hint)
    return Node(first.file, first.line, first.column, members, first.problems, key=first.key)
