"""Readers beside a busy Gate, on a clock that the tests move."""

import asyncio
from collections import Counter
from selectors import SelectSelector

import pytest

from fuseone.gate.errors import UnavailableError
from fuseone.store import pacing
from fuseone.store.pacing import SHARE, Pacer, in_slices, metered, turn


class World(SelectSelector):
    """An event loop that skips its waits. Its Gate gets `rate` requests a second."""

    def __init__(self):
        super().__init__()
        self.now, self.cpu_s, self.rate = 1000.0, 0.0, 1000
        self.used_s, self.querying, self.most_at_once = Counter(), 0, 0

    def select(self, timeout=None):
        self.advance(timeout or 1e-6)
        return []

    def advance(self, seconds):
        self.now += seconds
        self.pacer.gate_requests += self.rate * seconds

    def compute(self, seconds):
        self.cpu_s += seconds
        self.advance(seconds)

    async def read(self, who, query_s=0.0, cpu_s=0.0, lane="reports"):
        """Returns how long it took."""

        async def request():
            await self.pacer.admit(lane, who)
            async with turn():
                self.querying += 1
                self.most_at_once = max(self.most_at_once, self.querying)
                try:
                    await asyncio.sleep(query_s)
                finally:
                    self.querying -= 1
            self.compute(cpu_s)
            self.used_s[who] += query_s + cpu_s

        began = self.now
        await metered(request())
        return self.now - began

    def crowd(self, people, **cost):
        async def reload(who):
            while True:
                await self.read(who, **cost)

        for who in people:
            self.loop.create_task(reload(who))

    def wait(self, seconds):
        self.run(asyncio.sleep(seconds))


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(pacing, "monotonic", lambda: world.now)
    monkeypatch.setattr(pacing, "thread_time", lambda: world.cpu_s)
    world.pacer, world.loop = Pacer(), asyncio.SelectorEventLoop(world)
    world.loop.time = lambda: world.now
    with asyncio.Runner(loop_factory=lambda: world.loop) as runner:
        world.run = runner.run
        world.wait(1)
        yield world
    assert not pacing._readers


@pytest.mark.parametrize("people", [["ann"] * 32, range(32)], ids=["one", "many"])
@pytest.mark.parametrize("cost", [{"cpu_s": 0.01}, {"query_s": 0.02}, {"query_s": 0.5}], ids=str)
def test_readers_get_their_share_and_no_more(world, people, cost):
    world.crowd(people, **cost)
    world.wait(30)
    assert 0.7 * SHARE < world.used_s.total() / 30 < 1.4 * SHARE
    assert world.most_at_once <= 2


@pytest.mark.parametrize("people", [["ann"] * 32, range(32)], ids=["one", "many"])
def test_pages_are_finished_one_by_one_and_not_all_at_the_end(world, people):
    finished = []

    async def page(who):
        await world.pacer.admit("reports", who)
        await in_slices(world.compute(0.001) for _ in range(20))
        finished.append(world.now)

    async def all_pages():
        await asyncio.gather(*(metered(page(who)) for who in people))

    began = world.now
    world.run(all_pages())
    assert finished[7] - began < 0.5 * (finished[-1] - began)


def test_long_work_lets_the_same_persons_page_past(world):
    async def export():
        await world.pacer.admit("reports", "ann")
        await in_slices(world.compute(0.001) for _ in range(10_000))

    world.loop.create_task(metered(export()))
    world.wait(1)
    assert world.run(world.read("ann")) < 1


def test_more_requests_give_a_principal_no_more_time(world):
    world.crowd(["ann"] * 31 + ["bo"], cpu_s=0.01)
    world.wait(20)
    assert world.used_s["bo"] == pytest.approx(world.used_s["ann"], rel=0.1)


def test_an_occasional_page_does_not_wait_for_another_persons_searches(world):
    world.crowd(["ann"] * 32, query_s=1)
    for _ in range(8):
        world.wait(1.3)
        assert world.run(world.read("bo", query_s=0.002)) < 0.01


def test_an_approval_waits_for_no_report_even_of_the_same_person(world):
    world.crowd(["ann", *range(31)], query_s=1)
    world.wait(5)
    assert world.run(world.read("ann", query_s=0.002, lane="urgent")) < 0.01


@pytest.mark.parametrize("rate", [0, 5])
def test_a_gate_with_little_to_do_slows_no_reader(world, rate):
    world.rate = rate
    world.pacer.load()
    world.wait(1)
    assert max(world.run(world.read("ann", cpu_s=0.1)) for _ in range(20)) < 0.101


def test_a_wait_ends_when_the_gate_falls_idle(world):
    world.run(world.read("ann", query_s=3))
    world.rate = 0
    assert world.run(world.read("ann")) < 0.5


def test_a_reader_that_fails_or_leaves_gives_its_place_back(world):
    async def abandoned():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(world.read("ann", query_s=5), 0.001)

    for _ in range(5):
        world.run(abandoned())
    assert world.run(world.read("ann")) < 0.01


def test_too_many_reads_at_once_are_refused_for_that_principal_alone(world):
    world.crowd(["ann"] * pacing.MOST_READS, query_s=1)
    world.wait(0.1)
    with pytest.raises(UnavailableError, match="too many reads"):
        world.run(world.read("ann"))
    assert world.run(world.read("bo")) < 0.01


def test_long_work_lets_others_have_the_event_loop(world):
    async def beside_long_work():
        slices = in_slices(world.compute(0.0005) for _ in range(200))
        work, longest_s = asyncio.create_task(slices), 0
        while not work.done():
            began = world.now
            await asyncio.sleep(0)
            longest_s = max(longest_s, world.now - began)
        return len(work.result()), longest_s

    done, longest_s = world.run(beside_long_work())
    assert done == 200 and longest_s < 2 * pacing.SLICE_S
