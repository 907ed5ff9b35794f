"""The time and memory of a piece of work, in this process and in those that it starts."""

import ctypes
import gc
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa

ANSWER = "cost:"


def _processes():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _each(measure):
    found = {}
    for process in _processes():
        with suppress(psutil.Error, OSError, TypeError):  # it has just ended
            found[process.pid] = measure(process)
    return found


def _cpu(process):
    """Without this process's own, which the system gives only to a hundredth of a second."""
    times = process.cpu_times()
    own = 0 if process == psutil.Process() else times.user + times.system
    return own + times.children_user + times.children_system


def _peak(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


class Meter:
    def __init__(self):
        # What earlier work has freed goes back to the system, and the peaks start anew.
        gc.collect()
        pa.default_memory_pool().release_unused()
        ctypes.CDLL(None).malloc_trim(0)
        _each(lambda process: Path(f"/proc/{process.pid}/clear_refs").write_text("5"))
        self.held, self.others = _each(_peak), sum(_each(_cpu).values())
        self.wall, self.cpu = time.perf_counter(), time.process_time()

    def report(self):
        cpu, wall = time.process_time() - self.cpu, time.perf_counter() - self.wall
        cpu += sum(_each(_cpu).values()) - self.others
        added = sum(peak - self.held.get(pid, 0) for pid, peak in _each(_peak).items())
        return f"{ANSWER} {cpu} {wall} {max(added, 0) / 2**10}"
