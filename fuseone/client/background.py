"""Threads and timers that all runs share. Starting a thread costs more than a request does."""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from time import monotonic

Work = Callable[[], object]

_IDLE_S = 2  # after which a thread ends


class _Background:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._idle: list[SimpleQueue[Work]] = []
        self._due: dict[Work, float] = {}
        self._changed = threading.Condition(threading.Lock())
        self._wakes_at: float | None = None  # None while no thread watches the timers

    def now(self, work: Work) -> None:
        """On a thread of its own. There is no limit, so work that waits holds up no other."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), daemon=True).start()
        inbox.put(work)

    def later(self, delay_s: float, work: Work) -> None:
        """Work that is already waiting keeps its time."""
        with self._changed:
            due = self._due.setdefault(work, monotonic() + delay_s)
            if self._wakes_at is None:
                self.now(self._watch)
                self._wakes_at = due
            elif due < self._wakes_at:
                self._wakes_at = due
                self._changed.notify()

    def cancel(self, work: Work) -> None:
        with self._changed:
            self._due.pop(work, None)

    def _serve(self, inbox: SimpleQueue[Work]) -> None:
        inbox.get()()
        while True:
            self._idle.append(inbox)
            try:
                work = inbox.get(timeout=_IDLE_S)
            except Empty:
                try:
                    return self._idle.remove(inbox)
                except ValueError:  # it has just been chosen
                    work = inbox.get()
            work()
            del work

    def _watch(self) -> None:
        with self._changed:
            try:
                while self._wakes_at is not None:
                    self._changed.wait(self._wakes_at - monotonic())
                    if (now := monotonic()) >= self._wakes_at:
                        for work in [work for work, due in self._due.items() if due <= now]:
                            self.now(work)
                            del self._due[work]
                        self._wakes_at = min(self._due.values(), default=None)
            finally:
                self._wakes_at = None


background = _Background()
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=background.reset)
