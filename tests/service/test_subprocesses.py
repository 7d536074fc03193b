import asyncio
import multiprocessing
import os
import time

import pytest

from fuseone.gate.errors import ProblemError, UnavailableError
from fuseone.policy.loading import PackError, compile_pack
from fuseone.service.process import subprocesses
from fuseone.service.process.subprocesses import Subprocess


@pytest.fixture(autouse=True)
def started_from_nothing(monkeypatch):
    """Other tests fork their helper processes, which is quicker."""
    monkeypatch.setattr(subprocesses, "multiprocessing", multiprocessing)


def test_a_lane_works_apart_outlives_failures_and_stops_what_is_abandoned():
    async def scenario():
        lane = Subprocess(timeout_s=120)
        child = await lane.call(os.getpid)
        assert child != os.getpid()

        with pytest.raises(PackError, match="no policy files"):
            await lane.call(compile_pack, {})
        with pytest.raises(ProblemError) as crash:
            await lane.call(int, "content")
        assert "content" not in str(crash.value)
        assert await lane.call(os.getpid) == child

        with pytest.raises(TimeoutError):
            await asyncio.wait_for(lane.call(time.sleep, 1000), 0.1)
        assert await lane.call(os.getpid) != child
        with pytest.raises(UnavailableError):
            await lane.call(os._exit, 1)

    asyncio.run(scenario())


def test_work_past_its_limit_is_stopped():
    with pytest.raises(UnavailableError, match="limit"):
        asyncio.run(Subprocess(timeout_s=0).call(time.sleep, 1000))
