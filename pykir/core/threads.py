"""Tasks that spend their time in kernels, which release the interpreter, on several cores."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

from pykir.core.progress import awaited

Task = TypeVar("Task")
Result = TypeVar("Result")


def results_of(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int
) -> Generator[Result, None, None]:
    """In order. Unlike an executor's, these threads do not hold up the exit after Ctrl-C."""
    futures = [Future[Result]() for _ in tasks]
    waiting, started = iter(list(zip(tasks, futures, strict=True))), 0

    def serve() -> None:
        for task, future in waiting:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(task))
                except BaseException as error:
                    future.set_exception(error)

    try:
        with suppress(RuntimeError):  # a job may be allowed no further thread
            while started < min(threads, len(tasks)) > 1:
                threading.Thread(target=copy_context().run, args=[serve], daemon=True).start()
                started += 1
        yield from map(awaited, futures) if started else map(work, tasks)
    finally:
        for future in futures:
            future.cancel()


def side_by_side(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """A thread for each of a few tasks, which must share nothing that they change."""
    return list(results_of(work, tasks, len(tasks)))
