import threading
from concurrent.futures import CancelledError

import pytest

from pykir.core.errors import InputError, silenced, warn
from pykir.core.progress import counting
from pykir.core.threads import side_by_side
from pykir.core.workers import in_threads


def test_tasks_run_at_once_and_come_back_in_order():
    meeting = threading.Barrier(3, timeout=20)

    def work(task):
        meeting.wait()
        return 2 * task

    assert in_threads(work, range(9), 3, "") == list(range(0, 18, 2))


def test_an_error_reaches_the_caller_and_stops_what_waits():
    begun, release = [], threading.Event()

    def work(task):
        begun.append(task)
        if task == 0:
            raise InputError("the first")
        release.wait(20)

    with pytest.raises(InputError, match="the first"):
        in_threads(work, range(50), 2, "")
    release.set()
    assert len(begun) <= 3


def test_threads_keep_the_silence_of_their_caller(recwarn):
    with silenced():
        side_by_side(warn, [["one"], ["other"]])
    assert not recwarn


def test_work_goes_on_where_no_thread_may_be_started(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert in_threads(abs, [-1, -2], 2, "") == [1, 2]


def test_a_thread_stops_counting_for_a_caller_who_has_left():
    with counting("Phasing", 3) as advance:
        advance(1)
    with pytest.raises(CancelledError):
        advance(1)
