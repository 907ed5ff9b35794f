"""How work runs: compiled kernels, threads and progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import numba
import scipy.linalg  # noqa: F401  (so that the controller finds its BLAS too)
from llvmlite import ir
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from threadpoolctl import ThreadpoolController

from pykir.core.compilation import InnerKernel, Kernel, cache_on_disk, compile_leanly
from pykir.core.progress import track as track

_OPTIONS: Any = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Division by zero follows numpy."""
    return cast(Function, Kernel(function, {}, _OPTIONS))


def inner_kernel(function: Function) -> Function:
    """For hot kernels that allocate nothing and that only other kernels call. Counting references
    would take most of their time."""
    return cast(Function, InnerKernel(function, {}, _OPTIONS | {"_nrt": False}))


def inlined_kernel(function: Function) -> Function:
    """An inner kernel whose arguments would cost more to pass than its work does."""
    return cast(
        Function, InnerKernel(function, {}, _OPTIONS | {"_nrt": False, "forceinline": True})
    )


_ROW_LOSS = numba.types.UniTuple(numba.float64, 3)(numba.float64, numba.float64)


@cache
def _compiled(row_loss: Callable) -> Any:
    options = {"error_model": "numpy"}
    compiled: Any = CFunc(row_loss, (_ROW_LOSS.args, _ROW_LOSS.return_type), {}, options)
    cache_on_disk(compiled, row_loss, options)
    compile_leanly(compiled)
    compiled.compile()
    return compiled


def address_of(row_loss: Callable) -> int:
    """For `call_at`. Passed as a function, it would make its callers compile again, uncached."""
    return int(_compiled(row_loss).address)


@cast(Any, intrinsic)
def call_at(_: Any, address: Any, y: Any, eta: Any) -> Any:
    def call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(_ROW_LOSS.return_type), [ir.DoubleType()] * 2)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return _ROW_LOSS.return_type(numba.int64, *_ROW_LOSS.args), call


_thread_pools = cache(ThreadpoolController)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Our matrices are small: BLAS threads would only spin, and change the rounding."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield
