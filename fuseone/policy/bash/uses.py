"""What a line would do: each listed command that it runs, and each path that it touches."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fuseone.policy.bash import scripts
from fuseone.policy.bash.lists import CommandList, Entry, Kind
from fuseone.policy.bash.options import Arguments, UnknownWordError, sort_words
from fuseone.policy.bash.syntax import Group, parse
from fuseone.policy.bash.tokens import Simple, Span, UnreadableError, tokenize
from fuseone.policy.bash.words import Word, expand
from fuseone.policy.paths import Parts, walk
from fuseone.policy.shell import MAX_COMMAND_LENGTH

MAX_BASES = 8  # the folders that one command may be run in, since a `cd` can fail
MAX_WRAPPERS = 8
MAX_PATH_COMPONENTS = 30_000  # in all the paths of a line
_GLOB_COST = 100  # a glob that a program expands counts as this many, for each of its alternatives

Doubt = Literal["syntax", "too_long", "unlisted", "excepted", "variable", "path"]
Access = Literal["lists", "reads", "writes"]
Bases = frozenset[Parts | None]

_DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr")
# A branch, remote or package, and not a URL, a host or a path out of the folder.
_NAME = re.compile(r"(?!.*\.\.)(?:@?[\w-]++(?>/[\w.@+-]++)++|\w[\w.@+-]*+)")
_VALUE = re.compile(r"[\w.,:=/+-]*+")
# Programs find paths inside a word too: HEAD:.env, html:out, @arguments, a,b.
_SEPARATORS = re.compile(r"""[:=,@{}"'\s]+""")
_WILDCARD = re.compile(r"[*?\[]")


class PathUse(NamedTuple):
    access: Access
    parts: Parts
    # Who expands its wildcards: the shell, or perhaps the program, which also matches dot files.
    expanded_by: Literal["shell", "program"] | None = None
    whole_folder: bool = False  # all that is below it is read


@dataclass(slots=True)
class Part:
    """One simple command."""

    span: Span
    entries: list[Entry] = field(default_factory=list)  # its wrappers, then its own
    folders: set[Parts] = field(default_factory=set)  # where it may run
    paths: list[PathUse] = field(default_factory=list)
    filters: list[str] = field(default_factory=list)  # globs that choose the files to search
    words: Sequence[Word] = ()
    doubt: Doubt | None = None
    external: bool = False


class _DoubtError(Exception):
    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt


def read_line(line: str, commands: CommandList, base: Parts | None) -> list[Part]:
    """The line's parts, in the order in which they start to run."""
    reader = _Reader(commands)
    try:
        reader.run(parse(tokenize(line), (0, len(line))), frozenset([base]))
    except UnreadableError as error:
        doubt: Doubt = "too_long" if error.too_long else "syntax"
        return [Part(error.span, doubt=doubt, external=_mentions_external(line, commands))]
    for part in reader.parts:
        part.external = any(entry.external for entry in part.entries)
        if part.doubt and not part.external:
            part.external = _mentions_external(" ".join(each.text for each in part.words), commands)
    return reader.parts


def _mentions_external(text: str, commands: CommandList) -> bool:
    """A person may approve what is not understood, and its output must still taint the run."""
    if len(text) > MAX_COMMAND_LENGTH:
        return True
    words = [Word(each.rpartition("/")[2]) for each in re.findall(r"[\w./-]+", text)]
    starts = (commands.find(words[start : start + 4]) for start in range(len(words)))
    return any(found and found[0].external for found in starts)


class _Reader:
    def __init__(self, commands: CommandList) -> None:
        self.commands = commands
        self.parts: list[Part] = []
        self.components_left = MAX_PATH_COMPONENTS

    def run(self, node: Group | Simple, bases: Bases) -> tuple[Bases, Bases]:
        """Gives the folders that the shell may be in if `node` succeeds, and if it fails."""
        if isinstance(node, Simple):
            return self.simple(node, bases), bases
        if node.kind in ("and", "or"):
            first, second = node.members
            passed, failed = self.run(first, bases)
            after = self.run(second, passed if node.kind == "and" else failed)
            return (
                (after[0], after[1] | failed)
                if node.kind == "and"
                else (after[0] | passed, after[1])
            )
        # zsh runs the end of a pipeline in the shell itself, so a pipeline is like a sequence.
        reached = bases
        for member in node.members:
            reached = reached.union(*self.run(member, reached))
        return (bases, bases) if node.kind == "subshell" else (reached, reached)

    def simple(self, command: Simple, bases: Bases) -> Bases:
        if len(bases) > MAX_BASES:
            raise UnreadableError(command.span, too_long=True)
        for tokens in command.substitutions:
            self.run(parse(tokens, command.span), bases)
        part = Part(command.span, words=command.words)
        self.parts.append(part)
        try:
            after = self.command(part, command.words, bases)
            for word in command.assignments:
                self.assign(part, word, bases)
            for writes, target in command.redirections:
                if not target.is_literal:
                    raise _DoubtError("path")
                self.touch(part, "writes" if writes else "reads", target, bases)
        except _DoubtError as error:
            part.doubt = error.doubt
            return bases
        return after

    def command(self, part: Part, words: Sequence[Word], bases: Bases) -> Bases:
        """Follows wrappers down to the program. Gives the folders that the shell is then in."""
        changes_folder = bool(words) and words[0].text == "cd"
        inner = bases
        while words:
            entry, name, arguments = self.look_up(part, words)
            outer = inner
            folders = [word for kind, word in arguments.values if kind == "folder"]
            if len(folders) > 1 or (words[0].text == "cd" and not (changes_folder and folders)):
                raise _DoubtError("excepted")
            if folders:
                inner = self.enter(part, folders[0], outer)
            # Programs differ on whether their other paths start from the new folder.
            self.use(part, entry, arguments, outer | inner)
            words = [] if entry.then is None else self.wrapped(entry.then, name, arguments)
        part.folders = {base for base in inner if base is not None}
        return inner if changes_folder else bases

    def wrapped(self, then: Sequence[str], name: Sequence[Word], given: Arguments) -> list[Word]:
        """A wrapper's options may also stand in the middle of a longer entry: `git -C a log`."""
        rejoined = [*name, *given.command]
        found = self.commands.find(rejoined)
        if found and found[1] > len(name):
            return rejoined
        if not (then or given.command):
            raise _DoubtError("unlisted")
        return [*map(Word, then), *given.command]

    def look_up(self, part: Part, words: Sequence[Word]) -> tuple[Entry, Sequence[Word], Arguments]:
        found = self.commands.find(words)
        if found is None or len(part.entries) > MAX_WRAPPERS:
            raise _DoubtError("unlisted")
        entry, length, literal = found
        part.entries.append(entry)
        if entry.effect is None:
            raise _DoubtError("unlisted")
        if any(".." in word.text.split("/") for word in words[literal:length]):
            raise _DoubtError("path")
        try:
            return entry, words[:length], sort_words(entry, words[length:])
        except UnknownWordError:
            raise _DoubtError("excepted") from None

    def enter(self, part: Part, folder: Word, bases: Bases) -> Bases:
        # `cd -` and zsh's `cd +1` go back to a folder from before this line.
        if not folder.is_literal or not folder.text or folder.text[0] in "-+~":
            raise _DoubtError("path")
        entered = frozenset(self.locate(part, folder.text, base) for base in bases)
        part.paths += [PathUse("lists", parts) for parts in entered]
        return entered

    def use(self, part: Part, entry: Entry, arguments: Arguments, bases: Bases) -> None:
        for kind, word in arguments.values:
            if not (word.is_known or (kind == "text" and not entry.egress)):
                raise _DoubtError("excepted")
            self.value(part, kind, word, bases)
        if entry.recursive & arguments.options and not part.filters:
            read = [word.text for kind, word in arguments.values if kind == "reads"] or ["."]
            places = (self.locate(part, text, base) for text in read for base in bases)
            part.paths += [PathUse("reads", parts, whole_folder=True) for parts in places]

    def value(self, part: Part, kind: Kind, word: Word, bases: Bases) -> None:
        if kind == "lists" or kind == "reads" or kind == "writes":
            self.touch(part, kind, word, bases)
        elif kind == "text" and word.is_glob:  # `echo /etc/*` lists that folder
            if not word.is_known:
                raise _DoubtError("path")
            self.touch(part, "lists", word, bases)
        elif kind == "files":
            if _WILDCARD.search(word.text) or not re.search(r"[^/.]\.\w+\Z", word.text):
                raise _DoubtError("excepted")
            self.touch(part, "writes", word, bases)
        elif kind == "filter" and not word.text.startswith("!"):  # that one only leaves out
            self.spend(part, _GLOB_COST * len(expand(word.text) or ()))
            part.filters.append(word.text)
        elif kind == "variable":
            self.assign(part, word, bases)
        elif (kind == "name" and not (word.is_literal and _NAME.fullmatch(word.text))) or (
            kind in scripts.LANGUAGES and (word.is_glob or not scripts.is_plain(kind, word.text))
        ):
            raise _DoubtError("excepted")

    def assign(self, part: Part, word: Word, bases: Bases) -> None:
        allowed, value = self.commands.variables, word.text.partition("=")[2]
        if not (allowed and _VALUE.fullmatch(word.text) and allowed.match(word.text)):
            raise _DoubtError("variable")
        if set(value) & set("./"):
            self.touch(part, "reads", Word(value), bases)

    def touch(self, part: Part, access: Access, word: Word, bases: Bases) -> None:
        if word.text in _DEVICES:
            return
        for text in _readings(word):
            wildcard = _WILDCARD.search(text)
            # Programs expand `~` and variables too, and `**` can stand for no folder at all.
            if text[0] in "~$" or "\\" in text or (wildcard and ".." in text[wildcard.end() :]):
                raise _DoubtError("path")
            by: Literal["shell", "program"] = "shell" if word.is_glob else "program"
            for base in bases:
                if wildcard and by == "program":
                    self.spend(part, _GLOB_COST * len(expand(text) or ()))
                parts = self.locate(part, text, base)
                part.paths.append(PathUse(access, parts, by if wildcard else None))

    def locate(self, part: Part, text: str, base: Parts | None) -> Parts:
        parts = walk(text, base)
        if parts is None:
            raise _DoubtError("path")
        self.spend(part, len(parts) + 1)
        return parts

    def spend(self, part: Part, components: int) -> None:
        self.components_left -= components
        if self.components_left < 0:
            raise UnreadableError(part.span, too_long=True)


def _readings(word: Word) -> Iterator[str]:
    return filter(None, dict.fromkeys((word.text, *_SEPARATORS.split(word.text))))
