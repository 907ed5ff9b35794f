"""When memory is reclaimed."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa


@contextmanager
def paused_gc() -> Iterator[None]:
    """Reading and compiling keep many small objects, which the collector would scan over and
    over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def release_memory() -> None:
    """Between steps whose needs differ: what one has freed does not fit the next one's arrays."""
    pa.system_memory_pool().release_unused()
