"""The policy editor. A draft lives only in its form, which carries every file of the pack."""

from typing import Any

from litestar import Response

from fuseone.console.handlers import action, screen
from fuseone.console.periods import PERIODS, days_of
from fuseone.console.rendering import render
from fuseone.console.screens.policies import download_pack
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError, InvalidError, ProblemError
from fuseone.policy.diagnostics import PackError
from fuseone.service.policies import editing
from fuseone.service.policies.editing import File, Review
from fuseone.service.policies.pack_folder import is_writable
from fuseone.service.policies.previews import preview_replay
from fuseone.service.policies.versions import get_version


class Editor:
    """One press of a button. Whatever fails, the page comes back with all that was typed."""

    def __init__(self, visit: Visit, form: dict[str, str]) -> None:
        visit.who.require_everywhere("author")
        self.visit, self.form = visit, form
        self.days = days_of(form.get("days", ""), default=7)
        self.files = {
            field.removeprefix("file:"): File(text, form.get(field.replace("file", "base", 1), ""))
            for field, text in form.items()
            if field.startswith("file:")
        }
        self.shown: dict[str, object] = {"review": None, "preview": None, "differences": None}

    def page(self, status: int = 200, error: str = "", code: str = "") -> Response[str]:
        folder = self.visit.service.settings.policies
        return self.visit.page(
            "policies/editor.html",
            status,
            files=self.files,
            error=error,
            code=code,
            writable=is_writable(folder),
            second_author=self.visit.service.ledger.installation.second_author,
            folder=folder,
            days=self.days,
            periods=PERIODS,
            **self.shown,
        )

    async def act(self, action: str) -> Response[Any]:
        if added := self.form.get("new_file", "").strip():
            self.files.setdefault(added, editing.checked(added, File("")))
        self.files = {name: editing.checked(name, file) for name, file in self.files.items()}
        if action == "download":
            return download_pack(editing.texts_of(self.files), "policies.zip")
        service, who = self.visit.service, self.visit.who
        review = await editing.review_draft(who, self.files, testing=action != "add")
        self.shown["review"] = review
        if action == "save":
            return await self._save(review)
        self.shown["differences"] = await editing.draft_changes(service, who, self.files)
        if action in ("replay", "test") and review.errors:
            what = "history was not replayed" if action == "replay" else "its tests were not run"
            raise InvalidError("pack_broken", f"The draft has errors, so {what}. See Problems.")
        if action == "replay":
            texts = editing.texts_of(self.files)
            self.shown["preview"] = await preview_replay(service, who, texts, self.days)
        return self.page()

    async def _save(self, review: Review) -> Response[Any]:
        service, who = self.visit.service, self.visit.who
        if review.errors:
            raise InvalidError("pack_broken", "The draft has errors, so nothing was saved.")
        if review.failed and "despite_tests" not in self.form:
            raise InvalidError("tests_failed", "A test fails, so nothing was saved.")
        try:
            digest = await editing.save_draft(service, who, self.files)
        except ConflictError as error:
            if error.code == "pack_changed":
                self.files = await editing.catch_up(service, who, self.files)
                self.shown["differences"] = await editing.draft_changes(service, who, self.files)
                self.shown["review"] = None
            raise
        if digest != service.ledger.latest.digest:
            waits = f"Saved. Version {digest[:12]} waits for a second author."
            return self.visit.done("/policies/proposal", waits)
        return self.visit.done("/policies", f"Saved. Version {digest[:12]} is in force.")


@screen("/policies/edit")
async def open_editor(visit: Visit) -> Response[str]:
    service, who = visit.service, visit.who
    editor = Editor(visit, {"days": visit.query("days")})
    try:
        editor.files = await editing.open_draft(service, who)
        if digest := visit.query("restore"):
            editor.files = editing.restored(editor.files, await get_version(service, who, digest))
            differences = await editing.draft_changes(service, who, editor.files)
            editor.shown |= {"restoring": digest, "differences": differences}
    except PackError as error:
        raise ConflictError("pack_unreadable", str(error)) from None
    return editor.page()


@action("/policies/edit")
async def use_editor(visit: Visit) -> Response[Any]:
    editor = Editor(visit, visit.form)
    try:
        return await editor.act(visit.form.get("action", ""))
    except ProblemError as error:
        return editor.page(error.status, error.detail, error.code)
    except PackError as error:
        return editor.page(409, str(error), "pack_unreadable")


@action("/policies/edit/check", once=False, lane="reports")
async def check_while_typing(visit: Visit) -> Response[str]:
    files = Editor(visit, visit.form).files
    try:
        checked = {name: editing.checked(name, file) for name, file in files.items()}
        review = await editing.review_draft(visit.who, checked, testing=False)
    except ProblemError as error:  # or the last answer would stand for text that was not checked
        return render("policies/problems.html", review=None, unchecked=error.detail)
    return render("policies/problems.html", review=review)


HANDLERS = [open_editor, use_editor, check_while_typing]
