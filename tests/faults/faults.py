"""The faults. Each strikes in the middle of a burst of work, and repairs what an operator would."""

import itertools
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime

import psycopg

from tests.faults.record import Answer
from tests.faults.relay import CUTS
from tests.faults.rig import GRACE_S, status_of
from tests.faults.waiting import until, within

HELD_UP_S = 8  # far above any answer's time, and below the 15 s for which a commit is waited for
NOTICED_S = 3  # the time that a replica has to find out that it can commit nothing

# The commits that a cut is aimed at, by a kind of step in them, and how often.
_COMMITS = {
    "gate_decided": 4,
    "tool_called": 3,
    "tool_answered": 2,
    "approval_answered|approval_decided": 2,
    "model_proposed": 2,
}


def kill_replicas(rig, work, random):
    victims = random.sample(rig.replicas, random.choice([1, 1, 1, 2]))
    work.burst()
    for replica in victims:
        replica.kill()
    for replica in victims:
        replica.start()


def drain_replica(rig, work, random):
    replica = random.choice(rig.replicas)
    work.burst()
    replica.process.signal(signal.SIGTERM)
    assert replica.process.wait(GRACE_S + 10) == 0, replica.log
    replica.start()


def kill_gateway(rig, work, random):
    """Once the model has been asked, or just after the Gate has sealed what it proposed."""
    if random.random() < 0.5:
        rig.model.asked.clear()
        work.keep_on_until(rig.model.asked, "a request to the model")
        time.sleep(random.uniform(0, 0.01))
        rig.gateway.kill()
    else:
        relay = rig.relay
        work.keep_on_until(relay.interrupt("hold", "model_proposed"), "a turn's commit")
        rig.gateway.kill()
        relay.release.set()
    rig.gateway.start()


def crash_postgres(rig, work, random):
    work.burst()
    rig.pair.crash(random.choice([signal.SIGQUIT, signal.SIGKILL]))


def fail_over(rig, work, random):
    rig.pair.fail_over(work.burst)


def _cut(how):
    def cut(rig, work, random):
        [kind] = random.choices(list(_COMMITS), list(_COMMITS.values()))
        work.keep_on_until(rig.relay.interrupt(how, kind), f"a commit of {kind}")
        until(rig.relay.over.is_set, "the cut to end")

    cut.__name__ = f"cut_{how}"
    return cut


cut_request, cut_answer, cut_late = map(_cut, CUTS)


def move_clock_back(rig, work, random):
    """One replica's, so the two also disagree. Now and then it is first put right."""
    replica = random.choice(rig.replicas)
    if replica.behind_s > 3600:
        _set_clock(work, replica, 0)
    _set_clock(work, replica, replica.behind_s + random.choice([10, 60, 3600]))
    work.burst()


def _set_clock(work, replica, behind_s):
    def obeyed():
        run = _start_run(client)
        started = run.status < 300 and datetime.fromisoformat(run.body["started_at"]).timestamp()
        return abs(time.time() - behind_s - started) < 4

    replica.set_clock(behind_s)
    with work.probe(replica) as client:
        until(obeyed, "a replica to follow its clock")


def _start_run(client, **more):
    run = next(client.ids)
    return client.once("start", run, "/v1/runs", {"id": run, "agent": "agent-0", **more})


def lock_run(rig, work, random):
    """Another session holds the row of a run that clients are at work on. Other runs must go on."""
    replica, run = random.choice(rig.replicas), work.open_run(random)
    with (
        work.probe(replica) as held_up,
        work.probe(replica, HELD_UP_S) as other,
        ThreadPoolExecutor(1) as background,
        psycopg.connect(rig.pair.primary.url) as session,
    ):
        until(lambda: held_up.start(run), "a run to start")
        assert session.execute("SELECT FROM runs WHERE id = %s FOR UPDATE", [run]).rowcount == 1
        asking = background.submit(
            held_up.call, run, tool="send", arguments={"n": next(held_up.ids)}
        )
        work.burst()
        wait([asking], 0.1)
        began = time.monotonic()

        def goes_on():
            if (started := _start_run(other)).status >= 300:
                return False
            elsewhere = started.run
            call = {"id": next(other.ids), "tool": "look", "arguments": {}}
            return other.once("ask", elsewhere, f"/v1/runs/{elsewhere}/calls", call).status == 200

        if not within(HELD_UP_S, goes_on) or time.monotonic() - began > HELD_UP_S:
            work.record.stalls.append(f"another run waited {HELD_UP_S} s while {run} was locked")


def fill_disk(rig, work, random):
    work.burst()
    how = random.choice(["cannot_grow", "cannot_grow", "cannot_write"])
    with rig.pair.full_disk(how):
        _watch_readiness(work, random.choice(rig.replicas), f"the disk was full ({how})", random)


def stale_keys(rig, work, random):
    """The wrapping key is rotated, and one replica is given the new file only later."""
    replica, old = random.choice(rig.replicas), rig.folder / "old-keys"
    shutil.copytree(rig.keys, old, dirs_exist_ok=True)
    replica.use_keys(old)
    assert not (failure := rig.command("key", "rotate", "wrapping")), failure
    work.burst()
    _watch_readiness(work, replica, "its keys were stale", random)
    replica.use_keys(rig.keys)


def _watch_readiness(work, replica, cause, random):
    """Returns once the replica refuses to commit and has said so, or has long failed to say so."""
    refused_since, refusals = None, 0

    def settled():
        nonlocal refused_since, refusals
        if _start_run(client, input=random.randbytes(500).hex()).status < 300:
            refused_since, refusals = None, 0
            return False
        refused_since, refusals = refused_since or time.monotonic(), refusals + 1
        if (status := status_of(replica.port, "/readyz")) != 200:
            work.record.answers.append(Answer("readyz", None, {}, status, None))
            return True
        if refusals < 5 or time.monotonic() - refused_since < NOTICED_S:
            return False
        work.record.false_readiness.append(f"{refusals} commits in a row failed while {cause}")
        return True

    with work.probe(replica) as client:
        until(settled, f"a refusal while {cause}")


# How many of each there are in fifty. Those that take longest are the rarest.
SHARES = {
    kill_replicas: 5,
    drain_replica: 2,
    kill_gateway: 6,
    crash_postgres: 3,
    fail_over: 2,
    cut_request: 8,
    cut_answer: 8,
    cut_late: 6,
    move_clock_back: 2,
    lock_run: 4,
    fill_disk: 2,
    stale_keys: 2,
}
FAULTS = tuple(SHARES)


def mix_of(count):
    """That many faults, in their shares. The first twelve are one of each."""
    fifty = [each for n in range(max(SHARES.values())) for each in FAULTS if SHARES[each] > n]
    return list(itertools.islice(itertools.cycle(fifty), count))
