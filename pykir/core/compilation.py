"""Makes numba do less work for the same machine code.

Left alone, it optimises and translates each function that a kernel calls, down to `np.zeros`, and
then does both again in each caller. Here only the kernel that Python calls gets machine code.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.targetconfig import ConfigStack

from pykir.core import allocation
from pykir.core.garbage import paused_gc
from pykir.core.kernel_cache import IS_TESTED, KernelCache
from pykir.core.progress import compiling


class _Library(JITCodeLibrary):
    """One that Python cannot call is only ever linked into others."""

    is_only_linked = False

    def add_ir_module(self, ir_module: Any) -> None:
        flags = ConfigStack.top_or_none()
        self.is_only_linked = bool(flags and flags.no_cpython_wrapper and flags.no_cfunc_wrapper)
        if ir_module.name == "wrapper":  # long, and nothing but calls that unpack arguments
            for function in (own for own in ir_module.functions if "cpython" in own.name):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        super()._optimize_functions(_Definitions(ll_module))

    def _optimize_final_module(self) -> None:
        if not self.is_only_linked:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if not self.is_only_linked:
            super()._finalize_final_module()
            return
        # numba goes on to store a pointer in the function's environment, which must thus exist.
        own = [v for v in self._final_module.global_variables if "NumbaEnv" in v.name]
        module = llvm.parse_assembly("\n".join(map(str, own)))
        module.triple, module.data_layout = self._final_module.triple, self._codegen._data_layout
        self._codegen._add_module(module)
        self._finalized = True


class _Definitions:
    """A module without its declarations, for each of which numba would set up all its passes."""

    def __init__(self, module: Any) -> None:
        module.data_layout = cpu_target.target_context.codegen()._data_layout
        self.module, self.functions = module, [f for f in module.functions if not f.is_declaration]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)


@contextmanager
def _lean(name: str) -> Iterator[None]:
    """Other packages' functions compile as ever: the lock keeps them out meanwhile."""
    with global_compiler_lock, compiling(name), paused_gc():
        cpu_target.target_context.refresh()  # numba's runtime does need its own machine code
        codegen = cpu_target.target_context.codegen()
        before = codegen._library_class
        codegen._library_class = _Library if IS_TESTED else before
        try:
            yield
        finally:
            codegen._library_class = before


def compile_leanly(compiled: Any) -> None:
    """For a dispatcher or a C callback, whenever its cache has nothing."""
    compiler = compiled._compiler
    usual, function = compiler.compile, compiler.py_func

    def lean(*signature: Any) -> Any:
        compiler.py_func = _with_lean_numpy(function) if IS_TESTED else function
        with _lean(compiled.__name__):
            return usual(*signature)

    compiler.compile = lean


def _with_lean_numpy(function: Any) -> Callable:
    known = function.__globals__
    names = known | {name: allocation.NUMPY for name, own in known.items() if own is np}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def cache_on_disk(compiled: Any, function: Callable, options: dict[str, Any]) -> None:
    compiled._cache = KernelCache(function, (options, _own_source()))


@cache
def _own_source() -> int:
    return zlib.crc32(b"".join(Path(own).read_bytes() for own in (__file__, allocation.__file__)))


class InnerKernel(CPUDispatcher):
    """For other kernels to call."""

    def __init__(self, function: Callable, locals: dict, options: dict[str, Any]) -> None:
        super().__init__(function, locals, options | {"no_cpython_wrapper": True})
        compile_leanly(self)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Else each constant that a caller passes would get a compilation of its own."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class Kernel(CPUDispatcher):
    """For Python to call. Other kernels get a twin, which needs no machine code of its own."""

    def __init__(self, function: Callable, locals: dict, options: dict[str, Any]) -> None:
        self.twin = InnerKernel(function, locals, options)
        super().__init__(function, locals, options | {"nogil": True})
        compile_leanly(self)
        cache_on_disk(self, function, options)

    @property
    def _numba_type_(self) -> Any:
        return self.twin._numba_type_
