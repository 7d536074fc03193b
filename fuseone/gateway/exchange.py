"""One request from an agent, from its arrival to its answer. It may take several turns."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic

from fuseone.gateway import wording
from fuseone.gateway.apis.base import Api
from fuseone.gateway.conversation import Conversation, Proposal
from fuseone.gateway.documents import SHAPE_ERRORS, Document, EventReader, decode, encode
from fuseone.gateway.downstream import KEEP_ALIVE_S, Downstream, InterruptedTurnError
from fuseone.gateway.gate import LONG_POLL_S, Gate
from fuseone.gateway.problems import (
    BAD_REQUEST,
    GATE_UNAVAILABLE,
    STOPPED,
    TOO_LARGE,
    GatewayError,
    ProviderError,
)
from fuseone.gateway.upstream import Upstream, read_whole

RETRIES = 3  # further turns for a model whose call was refused
HEARTBEAT_S = 30  # at most: a halt or a cancel stops a long turn within this


class Exchange:
    def __init__(
        self,
        api: Api,
        gate: Gate,
        conversation: Conversation,
        upstream: Upstream,
        client: Downstream,
        wait_s: float,
    ) -> None:
        self._api, self._gate, self._conversation = api, gate, conversation
        self._upstream, self._client = upstream, client
        self._wait_left_s = wait_s
        self._heartbeat: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        try:
            await self._send(await self._answer())
        except ProviderError as failure:
            await self._client.pass_failure(failure, self._upstream.response_headers)
        except InterruptedTurnError as interruption:
            message = f"the turn was stopped ({interruption.code})."
            raise GatewayError(STOPPED, interruption.code, message) from None

    async def _send(self, answer: Document) -> None:
        await self._client.answer(answer, self._upstream.response_headers)

    async def _answer(self) -> Document:
        api, conversation = self._api, self._conversation
        opened = await conversation.ask_turn()
        self._client.run = opened["run"]
        if "stored" in opened:
            return conversation.stored_answer(opened)
        body = conversation.to_forward(opened)
        turn, added_bytes, latest = opened["decision"], 0, api.empty_answer(body)
        for retries_left in range(RETRIES, -1, -1):
            turn = await self._permitted(turn, added_bytes)
            if turn["verdict"] == "ask":
                if api.continues_stored_answer(body):  # no stored answer would have this one's id
                    raise wording.stopped(turn, conversation.console, conversation.run)
                notice = wording.waiting([turn], conversation.console)
                return await self._instead(Proposal(turn["id"], latest, []), [], notice)
            if words := turn.get("tell"):
                body = api.with_told(body, words)
            answer, proposal, result = await self._take_turn(turn, body)
            decisions = await self._decide(proposal, result)
            released = [each["id"] for each in decisions if each.get("verdict") == "allow"]
            if len(released) == len(decisions) and not self._client.has_left:
                return proposal.answer
            if ending := await self._ending(proposal, decisions, released, retries_left):
                return await self._instead(proposal, released, ending)
            await conversation.withhold(proposal.turn, released)
            reasons = list(map(wording.to_model, decisions))
            body, latest = api.with_refusals(body, answer, reasons), proposal.answer
            added_bytes += len(encode([api.to_store(answer), reasons]))
            turn = (await conversation.ask_turn(added_bytes))["decision"]
        raise AssertionError("the last turn always ends in a notice")

    async def _permitted(self, turn: Document, added_bytes: int) -> Document:
        """The turn's decision once it is `allow`, or `ask` with the time to wait used up."""
        conversation = self._conversation
        while turn["verdict"] == "ask" and await self._answered([turn]):
            turn = (await conversation.ask_turn(added_bytes))["decision"]
        if turn["verdict"] not in ("allow", "ask"):
            raise wording.stopped(turn, conversation.console, conversation.run)
        return turn

    async def _ending(
        self, proposal: Proposal, decisions: list[Document], released: list[str], retries_left: int
    ) -> str | None:
        """What the agent is told in place of the calls, unless the model is to try again."""
        console, run = self._conversation.console, self._conversation.run
        stop = next((each for each in decisions if each.get("verdict") == "park"), None)
        if stop or self._client.has_left:
            await self._conversation.withhold(proposal.turn, released)
            raise wording.stopped(stop, console, run) if stop else InterruptedTurnError("hung_up")
        if not any(map(wording.is_refusal, decisions)):
            return wording.waiting(decisions, console)
        if retries_left and not self._api.is_cut_short(proposal.answer):
            return None
        return wording.refused(decisions, console, run)

    async def _instead(self, proposal: Proposal, released: list[str], notice: str) -> Document:
        answer = self._api.without_calls(proposal.answer, notice)
        waits = notice.startswith(wording.WAITING) and bool(proposal.calls)
        await self._conversation.withhold(proposal.turn, released, answer, waits)
        return answer

    async def _decide(self, proposal: Proposal, result: Document) -> list[Document]:
        """Waits while people are asked. Calls that are already released keep their ids."""
        ids = [proposal.call_id() for _ in proposal.calls]
        try:
            decisions = await self._conversation.decide(proposal, ids, result)
        except GatewayError as problem:
            if problem.status in (BAD_REQUEST, TOO_LARGE):  # the turn was paid for all the same
                failure = ProviderError("answer_refused", billed=True)
                await self._record(proposal.turn, failure, result["result"]["usage"])
            raise
        while (asks := [each for each in decisions if each.get("verdict") == "ask"]) and not any(
            map(wording.is_refusal, decisions)
        ):
            try:
                if not await self._answered(asks):
                    break
            except InterruptedTurnError:
                break
            ids = [
                each["id"] if each.get("verdict") == "allow" else proposal.call_id()
                for each in decisions
            ]
            decisions = await self._conversation.decide(proposal, ids, {})
        return decisions

    async def _answered(self, asks: Sequence[Document]) -> bool:
        """Whether, within the time left, all were approved or one was not."""
        if self._wait_left_s <= 0:
            return False
        give_up_at = monotonic() + self._wait_left_s
        polls = {asyncio.create_task(self._status(each["approval"])) for each in asks}
        try:
            async with self._client.interruptible():
                while polls and (left_s := give_up_at - monotonic()) > 0:
                    if self._client.relay:
                        await self._client.stream(b"", self._upstream.response_headers)
                    done, polls = await asyncio.wait(
                        polls, timeout=min(left_s, KEEP_ALIVE_S), return_when="FIRST_COMPLETED"
                    )
                    if any(each.result() != "approved" for each in done):
                        return True
            return not polls
        finally:
            self._wait_left_s = give_up_at - monotonic()
            for poll in polls:
                poll.cancel()

    async def _status(self, approval: str) -> str:
        """The Gate may be restarted meanwhile. If it stays away, the next request says so."""
        while True:
            try:
                found = await self._gate.get(f"/v1/approvals/{approval}?wait={LONG_POLL_S}")
            except GatewayError as problem:
                if problem.status != GATE_UNAVAILABLE:
                    return problem.code
            else:
                if found["status"] != "pending":
                    return str(found["status"])

    async def _take_turn(
        self, turn: Document, body: Document
    ) -> tuple[Document, Proposal, Document]:
        """The provider's answer, what it proposes, and the report of it. A failure is recorded."""
        api, relay, id = self._api, self._client.relay, turn["id"]
        interval_s = min(turn["deadline_s"] / 3, HEARTBEAT_S)
        timer = asyncio.get_running_loop().call_later(
            interval_s, self._start_beating, id, interval_s
        )
        began = False
        try:
            if relay:
                relay.begin_turn()
            async with self._client.interruptible():
                began = True
                answer = await self._generate(api.forwarded(body, turn.get("max_output_tokens")))
            shown = relay.as_streamed(answer) if relay else answer
            own_id = None if shown.get("id") == answer.get("id") else answer.get("id")
            proposal = Proposal(id, shown, api.calls(shown), own_id)
            api.as_history(shown)  # so that an answer of the wrong shape fails here
            return answer, proposal, self._conversation.turn_result(answer, proposal)
        except InterruptedTurnError as interruption:
            await self._record(id, ProviderError(interruption.code, billed=began))
            raise
        except ProviderError as failure:
            failure.body = self._upstream.without_keys(failure.body)
            await self._record(id, failure)
            raise
        except SHAPE_ERRORS:
            unreadable = ProviderError("unreadable_answer", billed=True)
            await self._record(id, unreadable)
            raise unreadable from None
        finally:
            timer.cancel()
            if self._heartbeat:
                self._heartbeat.cancel()

    async def _generate(self, body: Document) -> Document:
        upstream, relay = self._upstream, self._client.relay
        async with upstream.send(self._api.path, encode(body)) as response:
            if relay is None or response.content_type == "application/json":
                return self._api.checked(decode(await read_whole(response)))
            reader = EventReader()
            while chunk := await response.content.readany():
                visible: list[bytes] = []
                try:
                    visible.extend(map(relay.feed, reader.feed(chunk)))
                finally:  # what came before an error is still the client's
                    await self._client.stream(b"".join(visible), upstream.response_headers)
            for data in reader.feed(b"\n\n"):
                await self._client.stream(relay.feed(data), upstream.response_headers)
        if not relay.complete:
            raise ProviderError("connection_lost", billed=True)
        return relay.answer()

    async def _record(self, turn: str, failure: ProviderError, usage: object = None) -> None:
        """If the Gate cannot be told, the turn's deadline charges its hold."""
        relay = self._client.relay
        with suppress(GatewayError):
            await self._conversation.report_failure(turn, failure, usage or (relay and relay.usage))

    def _start_beating(self, turn: str, interval_s: float) -> None:
        self._heartbeat = asyncio.create_task(self._beat(turn, interval_s))

    async def _beat(self, turn: str, interval_s: float) -> None:
        while True:
            with suppress(GatewayError):
                if code := await self._conversation.heartbeat(turn):
                    return self._client.interrupt(code)
            await asyncio.sleep(interval_s)
