"""What the client raises. Whichever it is, the call or turn that was asked about did not run,
except after `AbortedError`."""

import json
from typing import Any

from fuseone.client.decision import Decision

_SHOWN_RESULT_CHARACTERS = 20_000


class FuseOneError(Exception):
    """The base of every error here."""

    @property
    def for_model(self) -> str:
        """What to give a model in place of the tool's result."""
        return f"FuseOne did not run this call: {self}"


class GateUnavailableError(FuseOneError):
    """The Gate could not be reached, was too slow, or answered something that is no answer."""


class RequestError(FuseOneError):
    """The Gate refused the request itself: a bad token, an unknown run, a malformed field."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status, self.code, self.detail = status, code, detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.code}, HTTP {self.status})"


class AbortedError(FuseOneError):
    """A heartbeat told running work to stop. It may have had part of its effect."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code

    def __str__(self) -> str:
        return f"the Gate told the work to stop ({self.code})"

    @property
    def for_model(self) -> str:
        return f"FuseOne stopped this call while it ran ({self.code}). It may have had an effect."


class RefusedError(FuseOneError):
    """The Gate answered, and not with `allow`. `link` is the page where a person can act."""

    _advice = ""

    def __init__(self, decision: Decision, link: str) -> None:
        super().__init__(decision, link)
        self.decision, self.link = decision, link

    def __str__(self) -> str:
        decision = self.decision
        return f"{decision.reason} ({decision.verdict}, rule {decision.rule}; see {self.link})"

    @property
    def for_model(self) -> str:
        return f"{super().for_model} {self._advice}"


class BlockedError(RefusedError):
    _advice = "Mend the call if it was a mistake. Do not work around the policy: tell the user."


class RunEndedError(BlockedError):
    _advice = "The run has ended, so no tool will run. Stop and tell the user."


class ApprovalPendingError(RefusedError):
    _advice = "Give the user that link. Once a person has approved, make exactly this call again."


class ParkedError(RefusedError):
    _advice = "No tool will run until a person resumes the run. Stop and give the user that link."


class OutcomeUnknownError(RefusedError):
    _advice = "An equal call may already have had its effect. Check, and do not repeat it."


class AlreadyDoneError(RefusedError):
    """There is nothing to run: an equal call was done, or the service ran this one itself."""

    @property
    def result(self) -> Any:
        return self.decision.result

    @property
    def for_model(self) -> str:
        if not self.decision.has_result:
            return f"{super().for_model}Its result is no longer kept."
        shown = self.result if isinstance(self.result, str) else json.dumps(self.result)
        if self.decision.answered:
            return shown
        return f"{super().for_model}Its result was: {shown[:_SHOWN_RESULT_CHARACTERS]}"


_ENDED = ("run_finished", "run_cancelled", "run_failed")


def refusal(decision: Decision, url: str, run: str) -> RefusedError:
    """The error that stands for a decision which releases nothing."""
    if decision.verdict == "ask":
        return ApprovalPendingError(decision, f"{url}/approvals/{decision.approval}")
    kind: type[RefusedError] = RunEndedError if decision.code in _ENDED else BlockedError
    if decision.answered or (decision.verdict, decision.code) == ("skip", "already_done"):
        kind = AlreadyDoneError
    elif decision.verdict == "skip":
        kind = OutcomeUnknownError
    elif decision.verdict == "park":
        kind = ParkedError
    return kind(decision, f"{url}/runs/{run}")
