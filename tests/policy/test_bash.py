"""The judge against real bash. Every program is a stub that records how it was started."""

import fnmatch
import os
import random
import subprocess
from itertools import dropwhile

import pytest

from fuseone.policy.bash import syntax
from fuseone.policy.bash.tokens import MAX_TOKENS
from fuseone.policy.bash.uses import read_line
from fuseone.policy.bash.words import ANY_WORDS, ONE_VALUE
from fuseone.policy.shell import MAX_COMMAND_LENGTH
from tests.support.in_memory import policy_of

PACK = """
tools:
  sh:
    effect: destructive
    shell: {argument: line, list: stubs, reads: [$workspace], writes: [$workspace]}
command_lists:
  stubs:
    variables: V=*
    commands:
      p, q, f: {effect: read, operands: text}
      cd: {effect: read, flags: [], operands: folder none}
      env: {then: "", operands: variable}
      timeout: {then: "", operands: name}
"""
# `x` is on the path and not on the list. `f` fails. One write keeps a pipeline's records whole.
STUB = """#!/bin/bash
printf -v record '%s\\037' "$PWD" "${0##*/}" "$@"
printf '%s\\036' "${record//$'\\n'/$'\\035'}" >&"$RECORD"
[ "${0##*/}" != f ]
"""
WORDS = [
    *("a", "b", "d", "x", "-n", "1", "a=b", "'a b'", '"a;b"', "''", "a\\ b", "\\;", "a#b", "é"),
    *("{a,b}", "a{,b}", "{a}", "{}", "'{a,b}'", "{a\\,b}", "{a,'b,c'}", "*", "a*", "'*'", "[ab]"),
    *('"a\\"b"', '"\\$x"', '"a$"', '"a\\b"', "'$(x)'", "'`x`'", '"\n"', "$?", "a~", "~", "!", "if"),
]
TRAPS = [
    *(
        "`x`",
        '"`x`"',
        "${U:-`x`}",
        "${U:-$(x)}",
        "$((`x`))",
        "$[1]",
        "$'\\''",
        '$"a"',
        ">(x)",
        "$U",
    ),
    *("\\\n", " \\\n", "#", " # '\n", "{1..2}", "{a,{b,c}}", "{v}>o", "12>o", ">&o", "<>o", "\r"),
    *("<<E\n`x`\nE\n", "<<-E\n\t$(x)\n\tE\n", "<<E\na\\\nE\nx\nE\n", "<<'E'\nE)\nx\nE\n", "<<E"),
    *"'\"\\$;&|<>(){}[],=*\n\t ",
]
REDIRECTIONS = [">o", "> o a", ">>d/o", "2>&1", "2>e", "&>o", ">|o", "<a", "<<<a", ">&2", ">'o o'"]
DOCUMENTS = ["<<'E'\n$(x)\n`x` > h\nE\n", "<<E >o\nx\nE\n", '<<"E" | q\n E\nx\nE\n', "<<E\nE\n"]


def a_command(chance, depth):
    shape = chance.random()
    if shape < 0.18:
        return f"cd {chance.choice(['d', 'd/d', 'gone', '..', 'd 2>e'])}"
    if shape < 0.3 and depth:
        group = chance.choice(["( {} )", "{{ {}; }}", "if f; then q; else {}; fi", "({}) >g"])
        return group.format(a_line(chance, depth - 1))
    words = [chance.choice(["", "", "", "V=1 ", "env V=1 ", "timeout 9 ", ">s "])]
    words[0] += chance.choice(["p", "q", "f", "'p'", "\\q"])
    for _ in range(chance.randrange(4)):
        words.append(chance.choice(chance.choice([WORDS, WORDS, REDIRECTIONS])))
    if depth and chance.random() < 0.15:
        words.append(
            chance.choice(['"$({})"', "$({})", 'a"$( {} )"']).format(a_line(chance, depth - 1))
        )
    if chance.random() < 0.08:
        words.append(chance.choice(DOCUMENTS) + "p")
    return " ".join(words)


def a_line(chance, depth=2):
    line = a_command(chance, depth)
    for _ in range(chance.randrange(3)):
        line += chance.choice([" && ", "&&\n", " || ", " | ", "|&", "; ", "\n", " & "])
        line += a_command(chance, depth)
    return line


def spoiled(chance, line):
    for _ in range(chance.choice([0, 1, 1, 2])):
        at = chance.randrange(len(line) + 1)
        line = line[:at] + chance.choice(TRAPS) + line[at + (chance.random() < 0.3) :]
    return line


class Scratch:
    def __init__(self, folder):
        self.top, self.bin = folder / "top", folder / "bin"
        self.base = self.top.joinpath(*"wwwwwwww")  # deeper than any line's `cd ..` can climb
        (self.base / "d/d").mkdir(parents=True)
        (self.base / "a").touch()
        self.bin.mkdir()
        (self.bin / "start").write_text('command_not_found_handle() { x "$@"; }')
        for name in "pqfx":
            (self.bin / name).write_text(STUB)
            (self.bin / name).chmod(0o755)
        for name in ("env", "timeout"):
            (self.bin / name).symlink_to(f"/usr/bin/{name}")

    def holds(self, parts):
        return parts[: len(self.top.parts) - 1] == self.top.parts[1:]

    def run(self, line):
        """What was started, as (folder, program, arguments), and which files were made."""
        reading, writing = os.pipe()
        env = {"PATH": self.bin, "HOME": self.top, "BASH_ENV": self.bin / "start"}
        nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command, env["RECORD"] = ["/bin/bash", "-c", line], str(writing)
        with subprocess.Popen(command, cwd=self.base, env=env, pass_fds=[writing], **nothing):
            os.close(writing)
            with os.fdopen(
                reading, newline=""
            ) as record:  # it ends with the last background process
                records = record.read().replace("\035", "\n").split("\036")[:-1]
        made = [path for path in self.top.rglob("*") if path.is_file() and path != self.base / "a"]
        for path in made:
            path.unlink()
        return [each.split("\037")[:-1] for each in records], made


def foresees(part, folder, started):
    """Whether the judge saw a command in that folder with those words, after any wrappers."""
    words = list(part.words)
    if words and words[0].text == "timeout":
        words = words[2:]
    elif words and words[0].text == "env":
        words = list(dropwhile(lambda word: "=" in word.text, words[1:]))
    if not words or tuple(folder.split("/")[1:]) not in part.folders:
        return False
    if all(word.is_literal for word in words):
        return [word.text for word in words] == started
    unknown = "*".join(
        word.text.replace("[", "[[]") if word.is_literal else "" for word in words[1:]
    )
    return words[0].text == started[0] and fnmatch.fnmatchcase(
        " ".join(started[1:]), f"*{unknown}*"
    )


def check_against_bash(folder, seed, count):
    chance, scratch = random.Random(seed), Scratch(folder)
    commands = policy_of(PACK).tools["sh"].fences.shell.commands
    checked = 0
    while checked < count:
        line = spoiled(chance, a_line(chance))
        parts = read_line(line, commands, scratch.base.parts[1:])
        paths = [path for part in parts for path in part.paths]
        if any(part.doubt for part in parts) or not all(scratch.holds(p.parts) for p in paths):
            continue
        started, made = scratch.run(line)
        for at, *words in started:
            assert any(foresees(part, at, words) for part in parts), (line, at, words)
        written = {"/" + "/".join(path.parts) for path in paths if path.access == "writes"}
        assert written >= set(map(str, made)), line
        checked += bool(started)


def test_bash_runs_and_writes_nothing_that_the_judge_did_not_see(tmp_path):
    check_against_bash(tmp_path, seed=1, count=250)


def test_the_comparison_notices_a_judge_that_misses_a_command(tmp_path, monkeypatch):
    whole = syntax.Group.__new__
    monkeypatch.setattr(syntax.Group, "__new__", lambda cls, kind, of: whole(cls, kind, of[-2:]))
    with pytest.raises(AssertionError):
        check_against_bash(tmp_path, seed=1, count=250)


@pytest.fixture(scope="module")
def commands():
    return policy_of(PACK).tools["sh"].fences.shell.commands


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        ("cd d && p", {"w/d"}),
        ("cd d; p", {"w", "w/d"}),
        ("cd d || p", {"w"}),
        ("(cd d) && p", {"w"}),
        ("cd d && q | p", {"w/d"}),
        ("f || cd d && p", {"w", "w/d"}),
        ("cd d && q 2>&1 | f; p", {"w", "w/d"}),
        ('q "$(cd d)" && p', {"w"}),
    ],
)
def test_a_command_is_judged_in_each_folder_that_it_may_run_in(commands, line, folders):
    assert {"/".join(each) for each in read_line(line, commands, ("w",))[-1].folders} == folders


def test_a_substitution_is_a_part_and_its_output_is_unknown(commands):
    inner, second, outer = read_line('p "$(q a)" $(f)', commands, ("w",))
    assert [part.span for part in (inner, second, outer)] == [(5, 8), (13, 14), (0, 15)]
    assert [word.text for word in outer.words] == ["p", ONE_VALUE, ANY_WORDS]


@pytest.mark.parametrize("unit", ["p|", "(", ")", "p>o|", "$(", "p {a,b}", " a", "cd d;", "\n"])
def test_the_grammar_never_sees_more_than_a_bounded_outline(commands, unit, monkeypatch):
    outlines, outline = [], syntax._outline
    monkeypatch.setattr(syntax, "_outline", lambda *a: outlines.append(a[0]) or outline(*a))

    [part] = read_line(("p " + unit * MAX_COMMAND_LENGTH)[:MAX_COMMAND_LENGTH], commands, ("w",))

    assert part.doubt in ("too_long", "syntax")
    assert sum(map(len, outlines)) <= MAX_TOKENS
