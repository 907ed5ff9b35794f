"""What long work is doing. All that is open at one time shares one line."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar

from pykir.core.progress_displays import Display, display_here, is_worker
from pykir.core.reticulate import r_host

Item = TypeVar("Item")
_SHORT = 1.0  # seconds: work that ends sooner shows nothing
_PAUSE = 0.2  # between two looks at the work


@dataclass(eq=False)
class _Task:
    description: str
    total: int | None = None
    is_compiling: bool = False
    done: int = 0
    start: float = field(default_factory=lambda: monotonic())


class _Board:
    """The open tasks of all threads, oldest first."""

    def __init__(self) -> None:
        self.tasks: list[_Task] = []
        self.lock = threading.RLock()
        self.display: Display | None = None
        self.start = self.due = 0.0
        self.ended = threading.Event()

    def open(self, task: _Task) -> None:
        with self.lock:
            if not self.tasks:
                self.start, self.due, self.ended = (
                    task.start,
                    task.start + _SHORT,
                    threading.Event(),
                )
                if r_host() is None and not is_worker():
                    with suppress(RuntimeError):  # a job may be allowed no further thread
                        threading.Thread(target=self._watch, args=[self.ended], daemon=True).start()
            self.tasks.append(task)
            if task.is_compiling and self.display is None:
                self.due = task.start  # more of it will follow
        self.tick()

    def close(self, task: _Task) -> None:
        with self.lock:
            self.tasks = [other for other in self.tasks if other is not task]
            if not self.tasks:
                self.ended.set()
                display, self.display = self.display, None
                if display and _may_draw():
                    with suppress(OSError, ValueError):
                        display.clear()

    def _watch(self, ended: threading.Event) -> None:
        while not ended.wait(_PAUSE):
            self.tick()

    def tick(self) -> None:
        if (now := monotonic()) < self.due or not _may_draw():
            return
        with self.lock, suppress(OSError, ValueError):  # a closed stream must not end the work
            if self.tasks:
                self.due, self.display = now + _PAUSE / 2, self.display or display_here()
                is_compiling = any(task.is_compiling for task in self.tasks)
                self.display.show(*self._state(now), now - self.start, is_compiling)

    def _state(self, now: float) -> tuple[str, float | None]:
        """In words, and as the share that is done of the outermost loop."""
        work = [task for task in self.tasks if not task.is_compiling]
        loop = next((task for task in work if (task.total or 0) > 1), None)
        names = dict.fromkeys(task.description for task in [*work[:1], loop] if task)
        if not loop:
            names |= dict.fromkeys(task.description for task in work[-1:])
        text, share = ": ".join(names), None
        if loop and loop.total:
            text, share = f"{text} {loop.done:,}/{loop.total:,}", min(loop.done / loop.total, 1)
        parts = [text, clock(now - self.start)]
        if kernels := [task.description for task in self.tasks if task.is_compiling]:
            parts.append(f"compiling for first use ({kernels[-1].strip('_')})")
        elif loop and share and now - loop.start > 3 * _SHORT:
            parts.append(f"about {clock((now - loop.start) * (1 / share - 1))} left")
        return ", ".join(filter(None, parts)), share


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def _may_draw() -> bool:
    """R's console must not be written to from another thread."""
    return r_host() is None or threading.current_thread() is threading.main_thread()


_board = _Board()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_board.__init__)  # type: ignore[misc]


@contextmanager
def _opened(task: _Task) -> Iterator[None]:
    try:
        _board.open(task)
        yield
    finally:
        _board.close(task)


@contextmanager
def working(description: str) -> Iterator[None]:
    """For work that has no steps to count. Also a decorator."""
    with _opened(_Task(description)):
        yield


@contextmanager
def compiling(kernel: str) -> Iterator[None]:
    with _opened(_Task(kernel, is_compiling=True)):
        yield


@contextmanager
def counting(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts steps as done, from any thread. Once this block is left, as
    after Ctrl-C, that function stops the thread which calls it."""
    task = _Task(description, total)

    def advance(steps: int) -> None:
        with _board.lock:
            if task not in _board.tasks:
                raise CancelledError
            task.done += steps
        _board.tick()

    with _opened(task):
        yield advance


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Iterate, and show how far it has come if that takes long. The outermost loop has the bar."""
    total = len(items) if total is None and isinstance(items, Sized) else total
    with counting(description, total) as advance:
        for item in items:
            yield item
            advance(1)


def awaited(future: Future[Item]) -> Item:
    """Its result. Inside R, nothing but the waiting thread can keep the line moving."""
    while not wait([future], _PAUSE).done:
        _board.tick()
    return future.result()
