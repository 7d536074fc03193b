"""Ways to break the product on purpose, to show that the harness notices.

Each replaces a function inside a replica that the harness starts. The product has no such switch.
"""

from contextlib import suppress

from fuseone.gate import decide, draft
from fuseone.gate.checks import ceiling, identity
from fuseone.gate.errors import UnavailableError
from fuseone.store.append import appender, ledger


def hopeful_commits():
    """Takes a commit whose connection broke for done. Only a fault can bring this out."""
    append = ledger.Ledger._append

    async def hoping(self, work):
        with suppress(UnavailableError):
            return await append(self, work)
        return True

    ledger.Ledger._append = hoping


def unreplicated_commits():
    """Answers before the standby has the commit. Only a failover can bring this out."""
    connect = appender.connect

    async def impatient(url):
        connection = await connect(url)
        await connection.execute("SET synchronous_commit = local")
        return connection

    appender.connect = impatient


def wrong_links():
    seal_step = draft.seal_step
    draft.seal_step = lambda run, seq, prev, *rest: seal_step(
        run, seq, prev[::-1] if seq == 20 else prev, *rest
    )


def repeated_writes():
    [check] = (each for each in decide._ON_CALL if each[0] is identity.check_identity)
    decide._ON_CALL.remove(check)


def lasting_approvals():
    """Remembers that a run's call was approved, and never that the approval was used."""
    approval_of, approved = decide.approval_of, {}

    def remembering(call, ctx):
        approval = approved.get(call.identity) or approval_of(call, ctx)
        if approval and approval.status == "approved":
            approved[call.identity] = approval
        return approval

    decide.approval_of = remembering


def ignored_holds():
    figures = ceiling.own_figures
    ceiling.own_figures = lambda state: {
        axis: (limit, spent, 0) for axis, (limit, spent, _held) in figures(state).items()
    }


BREAKAGES = {
    breakage.__name__: breakage
    for breakage in (
        hopeful_commits,
        unreplicated_commits,
        wrong_links,
        repeated_writes,
        lasting_approvals,
        ignored_holds,
    )
}
