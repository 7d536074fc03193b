"""A draft of the pack: checking it, testing it, replaying history against it, and saving it."""

import asyncio
import re
from collections.abc import Mapping

from blake3 import blake3
from msgspec import Struct

from fuseone.gate.errors import ConflictError, InvalidError, TooLargeError
from fuseone.gate.policy_tests.running import Outcome, check_with_tests, run_tests
from fuseone.policy.diagnostics import Diagnostic, errors_in, quoted
from fuseone.policy.loading import (
    MAX_FILE_BYTES,
    compile_pack,
    is_test,
    normalised,
    pack_digest,
    read_folder,
)
from fuseone.policy.model import Policy
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.policies import pack_folder
from fuseone.service.policies.publishing import publish
from fuseone.service.policies.versions import Difference, differences
from fuseone.service.process.subprocesses import EDITING
from fuseone.store.queries.sql import get
from fuseone.store.tables import PolicyRow

_is_file_name = re.compile(r"(?!\.)[^/\\\x00-\x1f]{1,200}\.ya?ml", re.IGNORECASE).fullmatch


class File(Struct, frozen=True):
    text: str
    base: str = ""  # the digest of the folder's text when the edit began; empty for a new file

    @property
    def is_edited(self) -> bool:
        return _digest(self.text) != self.base


Files = Mapping[str, File]


class Review(Struct):
    problems: list[Diagnostic]
    outcomes: tuple[Outcome, ...] | None = None  # absent where the tests were not run
    unreached: tuple[str, ...] = ()  # rules

    @property
    def errors(self) -> list[Diagnostic]:
        return errors_in(self.problems)

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes or () if outcome.failure]


def _digest(text: str) -> str:
    return blake3(text.encode()).hexdigest(16) if text.strip() else ""


def texts_of(files: Files) -> dict[str, str]:
    """A file that was emptied is no longer part of the pack."""
    return {name: file.text for name, file in files.items() if file.text.strip()}


def checked(name: str, file: File) -> File:
    """A file as it came from outside, made fit to be written."""
    if not _is_file_name(name):
        detail = f"{quoted(name)} cannot name a file of the pack. Give a name such as rules.yaml."
        raise InvalidError("invalid_file_name", detail)
    if len(file.text.encode()) > MAX_FILE_BYTES:
        raise TooLargeError("too_large", f"{quoted(name)} is larger than 4 MiB. Split it.")
    return File(normalised(file.text), file.base)


async def open_draft(service: Service, who: Caller) -> dict[str, File]:
    """The folder as it is now, with its tests. Raises PackError where it cannot be read."""
    who.require_everywhere("author")
    texts = await asyncio.to_thread(read_folder, service.settings.policies)
    return {name: File(text, _digest(text)) for name, text in texts.items() if text.strip()}


def restored(files: Files, version: Policy) -> dict[str, File]:
    """The draft with a version's files in place of its own. Its tests stay."""
    emptied = {name: "" for name in files if not is_test(name)}
    texts = {name: file.text for name, file in files.items()} | emptied | dict(version.sources)
    return {name: File(texts[name], files.get(name, File("")).base) for name in sorted(texts)}


async def review_draft(who: Caller, files: Files, *, testing: bool) -> Review:
    who.require_everywhere("author")
    return await EDITING.call(_review, texts_of(files), testing)


def _review(texts: dict[str, str], testing: bool) -> Review:
    problems = check_with_tests(texts)
    if not testing or errors_in(problems):
        return Review(problems)
    results = run_tests(texts)
    return Review(problems, results.outcomes, tuple(rule.name for rule in results.unreached))


async def draft_changes(service: Service, who: Caller, files: Files) -> list[Difference]:
    """What saving would do to the folder as it is now."""
    folder = await open_draft(service, who)
    return await EDITING.call(differences, texts_of(folder), texts_of(files))


async def catch_up(service: Service, who: Caller, files: Files) -> dict[str, File]:
    """Takes in the folder's version of each file that this draft has left alone."""
    folder, absent = await open_draft(service, who), File("")
    edited = {name: file for name, file in files.items() if file.is_edited}
    # Where both made the same edit, as when a form is sent twice, there is nothing to settle.
    mine = {n: file for n, file in edited.items() if file.text != folder.get(n, absent).text}
    return dict(sorted((folder | mine).items()))


async def save_draft(service: Service, who: Caller, files: Files) -> str:
    """Writes the edited files and publishes them in the author's name. Returns the digest.

    A draft is reviewed as a whole, so a change to any file of the folder refuses it.
    """
    who.require_everywhere("author")
    folder = service.settings.policies
    if not pack_folder.is_writable(folder):
        raise ConflictError("pack_read_only", "The pack's folder is read-only. Download the draft.")
    texts = texts_of(files)
    policy = await asyncio.to_thread(compile_pack, texts)
    edits = {name: texts.get(name, "") for name, file in files.items() if file.is_edited}
    try:
        with pack_folder.locked(folder):
            stored = await open_draft(service, who)
            _require_unchanged(files, stored)
            await _require_current(service, pack_digest(texts_of(stored)))
            with pack_folder.replacing(folder, edits):
                await publish(service, who, policy)
    except OSError as error:
        detail = f"The pack's folder cannot be written: {error.strerror}. Download the draft."
        raise ConflictError("pack_read_only", detail) from None
    return policy.digest


def _require_unchanged(files: Files, folder: Files) -> None:
    then, now = ({(n, f.base) for n, f in each.items() if f.base} for each in (files, folder))
    if changed := sorted({name for name, _ in then ^ now}):
        detail = (
            f"Someone else has changed {', '.join(changed)} since you began, so nothing was saved."
        )
        raise ConflictError("pack_changed", detail)


async def _require_current(service: Service, digest: str) -> None:
    """Where each replica has a folder of its own, a save on another has left this one behind."""
    was_in_force = await get(service.reports, PolicyRow, digest)
    proposal = service.ledger.installation.proposal
    if was_in_force and digest not in (service.ledger.latest.digest, proposal and proposal.policy):
        raise ConflictError(
            "pack_behind",
            "This server's folder holds an earlier version than the one in force, and saving "
            "would undo that change. Bring the folder up to date, or download the draft.",
        )
