"""numpy as kernels see it. numba compiles `np.zeros` and its kin as Python functions, anew for each
shape and type, which takes longer than most kernels do. These are written straight into the caller.
"""

from types import ModuleType
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.extending import intrinsic

_BUILT_IN: dict[Any, Any] = {bool: types.boolean, int: types.intp, float: types.float64}


def _new_array(shape: Any, element: Any, others: tuple, fill: int | str | None) -> Any:
    """A signature and its code. `shape` may be an array to imitate."""
    is_like = isinstance(shape, types.Array)
    dimensions = shape.ndim if is_like else parse_shape(shape)
    if dimensions is None or element is None:
        return None
    result = types.Array(element, dimensions, "F" if is_like and shape.layout == "F" else "C")

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from numba.np import arrayobj  # loaded only to compile

        parse = arrayobj._parse_empty_like_args if is_like else arrayobj._parse_empty_args
        array = arrayobj._empty_nd_impl(
            context, builder, *parse(context, builder, signature, arguments)
        )
        if fill is not None:
            kind, given = types.int64, context.get_constant(types.int64, int(fill == 1))
            kind, given = (others[0], arguments[1]) if fill == "given" else (kind, given)
            value = context.cast(builder, given, kind, element)
            with cgutils.for_range(builder, array.nitems) as loop:
                context.pack_value(builder, element, value, builder.gep(array.data, [loop.index]))
        return array._getvalue()

    return result(shape, *(types.none if own is None else own for own in others)), code


def _element(dtype: Any, default: Any) -> Any:
    if isinstance(dtype, types.Function):  # as in dtype=bool
        return _BUILT_IN.get(dtype.typing_key)
    return default if cgutils.is_nonelike(dtype) else parse_dtype(dtype)


def _filled_with(fill: int | None, is_like: bool = False) -> Any:
    def allocate(_: Any, shape: Any, dtype: Any = None) -> Any:
        if isinstance(shape, types.Array) != is_like:
            return None
        default = shape.dtype if is_like else types.float64
        return _new_array(shape, _element(dtype, default), (dtype,), fill)

    return intrinsic(allocate)


def _full(_: Any, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    element = _element(dtype, types.unliteral(fill_value))
    is_shape = not isinstance(shape, types.Array)
    return _new_array(shape, element, (fill_value, dtype), "given") if is_shape else None


class _Numpy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


NUMPY: Any = _Numpy("numpy")
NUMPY.empty, NUMPY.empty_like = _filled_with(None), _filled_with(None, is_like=True)
NUMPY.zeros, NUMPY.zeros_like = _filled_with(0), _filled_with(0, is_like=True)
NUMPY.ones, NUMPY.full = _filled_with(1), intrinsic(_full)
