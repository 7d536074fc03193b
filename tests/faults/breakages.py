"""Ways to break the product on purpose, to show that the harness notices.

Each replaces a function inside the harness's processes. The product has no such switch.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from fuseone.follower import lines
from fuseone.gate import decide, draft, quorum
from fuseone.gate.checks import ceiling, identity, limit
from fuseone.gate.commands import approving
from fuseone.gate.errors import UnavailableError
from fuseone.gateway import gate
from fuseone.gateway.conversation import Conversation
from fuseone.gateway.problems import GatewayError
from fuseone.service.conversations import catching_up
from fuseone.service.feed import pages
from fuseone.service.readiness import Readiness
from fuseone.service.runs import batches
from fuseone.store.append import batch, channel, ledger


class Breakage(NamedTuple):
    apply: Callable
    caught_by: str  # the promise that is meant to notice
    shown_by: str  # the fault that brings it out, or a cheap one where any will do


BREAKAGES = {}


def breaks(promise, shown_by="cut_answer"):
    def register(apply):
        BREAKAGES[apply.__name__] = Breakage(apply, promise, shown_by)

    return register


def _wrap(owner, name):
    """Replaces a function with one that is given the original as its first argument."""

    def install(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *given, **named: wrapper(original, *given, **named))

    return install


def _drop_check(check):
    [found] = (each for each in decide._ON_CALL if each[0] is check)
    decide._ON_CALL.remove(found)


@breaks("every_acknowledged_step_exists", shown_by="cut_request")
def hopeful_commits():
    """A commit whose connection broke is taken for done."""

    @_wrap(ledger.Ledger, "_append")
    async def _(append, *given):
        with suppress(UnavailableError):
            return await append(*given)
        return True


@breaks("every_acknowledged_step_exists", shown_by="fail_over")
def unreplicated_commits():
    """Answers do not wait for the standby."""

    @_wrap(channel, "connect")
    async def _(connect, url):
        connection = await connect(url)
        await connection.execute("SET synchronous_commit = local")
        return connection


@breaks("no_chain_has_forked")
def wrong_links():
    """A step names the wrong predecessor."""

    @_wrap(draft, "seal_step")
    def _(seal_step, run, seq, prev, *rest):
        return seal_step(run, seq, prev[::-1] if seq == 20 else prev, *rest)


@breaks("no_write_was_released_twice")
def repeated_writes():
    """Equal writes are not compared."""
    _drop_check(identity.check_identity)


@breaks("no_approval_was_used_twice")
def lasting_approvals():
    """An approval is never used up."""
    approved = {}

    @_wrap(decide, "approval_of")
    def _(approval_of, call, ctx):
        approval = approved.get(call.identity) or approval_of(call, ctx)
        if approval and approval.status == "approved" and call.name == "deploy":
            approved[call.identity] = approval
        return approval


@breaks("nothing_was_admitted_past_a_ceiling")
def ignored_holds():
    """Held money is not counted."""

    @_wrap(ceiling, "own_figures")
    def _(own_figures, state):
        return {axis: (most, spent, 0) for axis, (most, spent, _) in own_figures(state).items()}


@breaks("a_batch_decided_after_its_results")
def questions_first():
    """A batch's questions are decided before its results are recorded."""

    @_wrap(batches, "_changes")
    def _(changes, who, id, request):
        yield from changes(who, id, replace(request, turn_results={}, call_results={}))
        yield from changes(who, id, replace(request, calls=[], turn=None))

    @_wrap(batches, "BatchView")
    def _(view, answers):
        return view(tuple(sorted(answers, key=lambda each: each.decision is not None)))


@breaks("nothing_was_admitted_past_a_limit")
def ignored_limits():
    """Limits are counted, and never enforced."""
    _drop_check(limit.check_limits)


@breaks("nothing_was_admitted_past_a_limit")
def racing_limits():
    """The commit does not check again that a call fits."""

    @_wrap(batch._Batch, "_add_shares")
    def _(add_shares, packed, *given):
        add_shares(packed, *given)
        packed.lists.shares = [share | {"most": None} for share in packed.lists.shares]


@breaks("limits_count_what_the_trail_shows")
def kept_shares():
    """A call that had no effect keeps its share."""

    @_wrap(batch._Batch, "_add_shares")
    def _(add_shares, packed, *given):
        add_shares(packed, *given)
        packed.lists.shares = [share for share in packed.lists.shares if share["amount"] > 0]


@breaks("nothing_was_released_short_of_its_quorum")
def short_quorums():
    """One approval fewer will do."""

    @_wrap(quorum, "NeedView")
    def _(view, groups, needed, missing):
        return view(groups, needed, max(missing - 1, 0))


@breaks("no_principal_counted_twice")
def double_votes():
    """Who has approved already is forgotten."""

    @_wrap(approving, "find_approval")
    def _(find_approval, run, step):
        found = find_approval(run, step)
        return replace(found, votes=tuple(replace(vote, by="") for vote in found.votes))


@breaks("nobody_outside_the_groups_answered")
def open_groups():
    """Every approver is taken to be in finance."""
    approving.why_not = lambda needs, groups: None
    approving.named_groups = lambda needs, groups: quorum.named_groups(needs, ["finance"])


@breaks("nothing_was_released_after_a_refusal")
def forgotten_refusals():
    """A refused call is put to people again."""

    @_wrap(decide, "approval_of")
    def _(approval_of, call, ctx):
        approval = approval_of(call, ctx)
        return None if approval and approval.status == "refused" else approval


@breaks("the_feed_gave_every_step_once")
def gaps_in_the_feed():
    """The feed leaves out the last of a leaf's steps."""

    @_wrap(pages, "_batches")
    def _(in_batches, whole):
        return in_batches([(*stretch[:3], max(stretch[2], stretch[3] - 1)) for stretch in whole])


@breaks("the_feed_gave_every_step_once")
def repeats_in_the_feed():
    """A follower that was killed writes its last page again."""

    @_wrap(lines, "_written_already")
    def _(written_already, *given):
        written_already(*given)
        return 0


@breaks("no_call_reached_an_agent_unreleased", shown_by="cut_request")
def gateway_fails_open():
    """The gateway passes calls on as soon as the Gate fails to answer."""
    gate.PAUSES_S = ()

    @_wrap(Conversation, "decide")
    async def _(ask, conversation, proposal, ids, result):
        with suppress(GatewayError):
            return await ask(conversation, proposal, ids, result)
        return [{"id": id, "verdict": "allow"} for id in ids]


def _gateway_passes(verdict):
    @_wrap(Conversation, "decide")
    async def _(ask, *given):
        decisions = await ask(*given)
        return [
            it | {"verdict": "allow"} if it.get("verdict") == verdict else it for it in decisions
        ]


@breaks("no_call_reached_an_agent_unreleased")
def gateway_passes_blocks():
    """The gateway passes on a call that was blocked."""
    _gateway_passes("block")


@breaks("no_call_reached_an_agent_twice")
def gateway_passes_repeats():
    """The gateway passes on a write that was skipped."""
    _gateway_passes("skip")


@breaks("every_result_that_an_agent_sent_was_recorded")
def dropped_results():
    """The results in a conversation's history are not recorded."""
    catching_up.report_results = lambda news, world: None


@breaks("a_locked_run_held_up_no_other", shown_by="lock_run")
def one_queue():
    """Every change waits in one queue for its run's row."""
    queue = asyncio.Lock()

    @_wrap(ledger.Ledger, "change")
    async def _(change, self, run, *rest):
        async with queue:
            await self.database.fetch("SELECT FROM runs WHERE id = %s FOR KEY SHARE", [run])
        return await change(self, run, *rest)


@breaks("no_replica_was_ready_while_it_could_not_commit", shown_by="fill_disk")
def always_ready():
    """`/readyz` says only that the process is alive."""

    @_wrap(Readiness, "require")
    async def _(require, readiness):
        pass


@breaks("every_failure_was_an_outage", shown_by="stale_keys")
def outages_as_bugs():
    """What is unavailable is answered with 500."""
    UnavailableError.status = 500
