"""The loop of an ordinary agent, with a script in the place of its model."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from fuseone.cli.demo.scripts import AGENT, Proposal, Script
from fuseone.cli.demo.shop import Shop
from fuseone.client import BlockedError, FuseOneError, Gate, ParkedError, RunEndedError
from fuseone.client.permits import Action

# No model is called. The turns are priced as this one's, from made-up token counts.
_MODEL = ("anthropic", "claude-sonnet-4-5")
_FIRST_PROMPT_TOKENS = 1800
_TOKENS_A_TURN = 350
_ANSWER_TOKENS = 120


class ScriptedAgent:
    """Plays one script. Where the Gate stops it, it waits for a person and then goes on."""

    def __init__(self, gate: Gate, shop: Shop, script: Script) -> None:
        self._shop, self._script = shop, script
        self._at_rest = threading.Event()
        self._failure: FuseOneError | None = None
        # The id is fixed, so a second demo in the same data folder takes up the same run.
        context: dict[str, Any] = {"context": script.context} if script.context else {}
        self.run = gate.run(
            AGENT,
            id=script.run,
            input=script.task,
            ceilings={"cost": script.cost_ceiling},
            on_wait=lambda _ask: self._at_rest.set(),
            keep_open=True,
            **context,
        )

    def start(self) -> None:
        """Returns once the run has ended or needs a person."""
        threading.Thread(target=self._play, daemon=True).start()
        self._at_rest.wait()
        if self._failure:
            raise self._failure

    def _play(self) -> None:
        try:
            with suppress(RunEndedError), self.run, self.run.batch():
                if self.run.view.status != "running":
                    self._await_person()
                if self.run.view.status == "running":
                    self._act()
        except FuseOneError as failure:
            self._failure = failure
        finally:
            self._at_rest.set()

    def _act(self) -> None:
        for proposal in self._script.proposals[self.run.view.spend["calls"] :]:
            self._patiently(partial(self._turn, "call", proposal._asdict()))
            with suppress(BlockedError):  # a real model would be told why
                self._patiently(partial(self._call, proposal))
        self._patiently(partial(self._turn, "finish", self._script.answer))
        self.run.finish(self._script.answer)

    def _turn(self, action: Action, output: object) -> None:
        prompt = _FIRST_PROMPT_TOKENS + _TOKENS_A_TURN * self.run.refresh().spend["turns"]
        estimate = {"input_tokens": prompt, "output_tokens": 2 * _ANSWER_TOKENS}
        with self.run.turn(*_MODEL, estimate=estimate) as turn:
            turn.report(action, estimate | {"output_tokens": _ANSWER_TOKENS}, output)

    def _call(self, proposal: Proposal) -> None:
        getattr(self._shop, proposal.tool)(**proposal.arguments)

    def _patiently(self, step: Callable[[], None]) -> None:
        while True:
            try:
                return step()
            except ParkedError:
                self._await_person()

    def _await_person(self) -> None:
        self._at_rest.set()
        self.run.wait()
