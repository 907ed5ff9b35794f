"""Compiled kernels on disk.

numba's own cache fails where it cannot write, loads whatever it finds, and does not notice a change
to a kernel, constant or named tuple in another file.
"""

import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core import config, serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import nrt

from pykir.core.cache_folders import cache_folders, is_trusted
from pykir.core.version import __version__

# Our shortcuts reach into numba. A newer one goes its own way, until the tests have passed on it.
IS_TESTED = numba.version_info.short <= (0, 68)
_PYTHON = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
_VERSIONS = __version__, _PYTHON, numba.__version__, llvmlite.__version__, np.__version__
_LIBRARIES = {"numba", "llvmlite", "numpy", "scipy", *sys.stdlib_module_names}


class KernelCache(NullCache):
    """One file per signature and kind of processor, so that jobs can share a folder."""

    def __init__(self, function: Callable, recipe: object) -> None:
        self.function, self.recipe = function, recipe

    def _name_and_stamp(self, signature: Any, context: Any) -> tuple[str, bytes]:
        """A file with the right name and another stamp is outdated, and is overwritten."""
        arguments = sigutils.normalize_signature(signature)[0]
        settings: Any = config
        machine = context.codegen().magic_tuple(), settings.OPT, settings.BOUNDSCHECK
        variant = _digest([_VERSIONS, machine, list(map(str, arguments))]).hex()[:16]
        name = f"{self.function.__module__}.{self.function.__name__.strip('<>')}-{variant}.nbc"
        return name, _digest([name, self.recipe, *_ingredients((self.function, arguments), set())])

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name, stamp = self._name_and_stamp(sig, target_context)
        for folder in _folders():
            with suppress(OSError, zlib.error), (folder / name).open("rb") as file:
                if is_trusted(os.fstat(file.fileno())) and file.read(len(stamp)) == stamp:
                    parts = pickle.loads(zlib.decompress(file.read()))
                    _prepare(target_context)
                    return CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        name, stamp = self._name_and_stamp(sig, cres.target_context)
        content = stamp + zlib.compress(serialize.dumps(cres._reduce()), 1)
        for folder in _folders(create=True):
            with suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as staging:
                (staged := Path(staging, name)).write_bytes(content)
                staged.chmod(0o644)
                staged.replace(folder / name)
                return


@cache
def _prepare(context: Any) -> None:
    """A kernel needs just the addresses of numba's runtime. To start the compiler, as numba would,
    takes a third of a second and 40 MB."""
    if not IS_TESTED:
        context.refresh()
        return
    for name, address in vars(nrt)["_nrt"].c_helpers.items():
        llvmlite.binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def _folders(create: bool = False) -> Iterator[Path]:
    return cache_folders(vars(config)["CACHE_DIR"], create)


def _digest(parts: list) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def _ingredients(value: Any, seen: set, names: tuple[str, ...] = ()) -> Iterator[object]:
    """All that compiling this would read: its code, and what that names, in whichever file."""
    parts: Any = ()
    if isinstance(value, ModuleType):
        yield value.__name__
        if _is_own(value.__name__) and (value, names) not in seen:
            seen.add((value, names))
            parts = [vars(value)[name] for name in names if name in vars(value)]
    elif isinstance(value, numba.types.BaseTuple):
        parts = getattr(value, "instance_class", None), *cast(Any, value).types
    elif isinstance(value, type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
    elif isinstance(value, tuple):
        yield len(value)
        parts = type(value), *value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_argcount
        parts = value.co_consts
    elif callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        yield function.__module__, function.__qualname__, getattr(value, "targetoptions", None)
        if _is_own(function.__module__) and function not in seen:
            seen.add(function)
            names, known = _names(function.__code__), function.__globals__
            parts = [function.__code__, function.__defaults__]
            parts += [cell.cell_contents for cell in function.__closure__ or ()]
            parts += [known[name] for name in names if name in known]
    else:
        yield repr(value)
    for part in parts:
        yield from _ingredients(part, seen, names)


def _is_own(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> tuple[str, ...]:
    inner = (_names(own) for own in code.co_consts if isinstance(own, CodeType))
    return sum(inner, code.co_names)
