"""Products of a sparse matrix with ten vectors at once: ten folds, or ten values of λ.

Each entry is read once and meets all ten in vector instructions. Dense arrays here are contiguous,
and have a multiple of `LANES` columns.
"""

from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, register_model
from scipy import sparse

from pykir.core.runtime import kernel

LANES = 10


class Sparse(NamedTuple):
    """Row r has the entries starts[r]:ends[r], so choosing rows copies none."""

    starts: np.ndarray
    ends: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: Any) -> "Sparse":
        if not sparse.issparse(matrix):  # several times faster than through scipy
            (height, width), at = matrix.shape, np.flatnonzero(matrix != 0)
            offsets = np.searchsorted(at, np.arange(height + 1) * width)
            return cls.of_ranges(offsets, at % max(width, 1), matrix.take(at), width)
        stored = sparse.csr_array(matrix, dtype=float)
        stored.sum_duplicates()
        return cls.of_ranges(stored.indptr, stored.indices, stored.data, stored.shape[1])

    @classmethod
    def of_ranges(cls, offsets: Any, columns: Any, values: np.ndarray, width: int) -> "Sparse":
        offsets, values = offsets.astype(np.uint64), values.astype(float, copy=False)
        return cls(offsets[:-1], offsets[1:], columns.astype(np.uint32), values, width)

    def rows(self, chosen: Any) -> "Sparse":
        return Sparse(self.starts[chosen], self.ends[chosen], *self[2:])

    def dot(self, right: np.ndarray) -> np.ndarray:
        product = np.empty((len(self.starts), _lanes(right, self.width)))
        _multiply(*self[:4], right, product, False)
        return product

    def tdot(self, right: np.ndarray) -> np.ndarray:
        product = np.zeros((self.width, _lanes(right, len(self.starts))))
        _multiply(*self[:4], right, product, True)
        return product

    def half_grams(self, weights: np.ndarray) -> np.ndarray:
        """Column × column × lane: the upper triangle of X′WX for each column of `weights`."""
        upper = np.zeros((self.width**2, _lanes(weights, len(self.starts))))
        _add_grams(*self[:4], weights, upper, self.width)
        return upper.reshape(self.width, self.width, weights.shape[1])


def padded(columns: np.ndarray) -> np.ndarray:
    """With columns of zeros, up to whole lanes."""
    height, width = columns.shape
    if not width % LANES:
        return np.ascontiguousarray(columns)
    return np.ascontiguousarray(np.hstack([columns, np.zeros((height, -width % LANES))]))


def _lanes(array: np.ndarray, height: int) -> int:
    """The kernels check no bounds."""
    assert len(array) == height and array.shape[1] % LANES == 0
    return int(array.shape[1])


class _Vector(numba.types.Type):
    """`LANES` numbers in registers. LLVM would unroll so short a loop into scalars."""


_VECTOR, _MATRIX, _INDEX = _Vector("lanes"), numba.float64[:, ::1], numba.int64
_STORED = ir.VectorType(ir.DoubleType(), LANES)
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _STORED))


def _pointer(context: Any, builder: Any, matrix: Any, row: Any, lane: Any) -> Any:
    array = context.make_array(_MATRIX)(context, builder, matrix)
    at = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), lane)
    return builder.bitcast(builder.gep(array.data, [at]), _STORED.as_pointer())


@cast(Any, intrinsic)
def _load(_: Any, matrix: Any, row: Any, lane: Any) -> Any:
    """matrix[row, lane : lane + LANES]"""

    def code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, *arguments), align=8)

    return _VECTOR(_MATRIX, _INDEX, _INDEX), code


@cast(Any, intrinsic)
def _store(_: Any, vector: Any, matrix: Any, row: Any, lane: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[0], _pointer(context, builder, *arguments[1:]), align=8)

    return numba.void(_VECTOR, _MATRIX, _INDEX, _INDEX), code


@cast(Any, intrinsic)
def _plus(_: Any, vector: Any, times: Any, other: Any) -> Any:
    """vector + times * other"""

    def code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector, times, other = arguments
        one = builder.insert_element(_STORED(ir.Undefined), times, ir.IntType(32)(0))
        each = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.fadd(vector, builder.fmul(each, other))

    return _VECTOR(_VECTOR, numba.float64, _VECTOR), code


@kernel
def _multiply(
    starts: np.ndarray,
    ends: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    right: np.ndarray,
    product: np.ndarray,
    is_transposed: bool,
) -> None:
    """The plain product is written over `product`; the transposed one is added to it."""
    zeros = np.zeros((1, LANES))
    for lane in range(0, right.shape[1], LANES):
        for row in range(len(starts)):
            if is_transposed:
                own = _load(right, row, lane)
                for a in range(starts[row], ends[row]):
                    at = columns[a]
                    _store(_plus(_load(product, at, lane), values[a], own), product, at, lane)
            else:
                own = _load(zeros, 0, 0)
                for a in range(starts[row], ends[row]):
                    own = _plus(own, values[a], _load(right, columns[a], lane))
                _store(own, product, row, lane)


@kernel
def _add_grams(
    starts: np.ndarray,
    ends: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    upper: np.ndarray,
    width: int,
) -> None:
    for lane in range(0, weights.shape[1], LANES):
        for row in range(len(starts)):
            own, end = _load(weights, row, lane), ends[row]
            for a in range(starts[row], end):
                first, value = width * columns[a], values[a]
                for b in range(a, end):
                    at = first + columns[b]
                    _store(_plus(_load(upper, at, lane), value * values[b], own), upper, at, lane)
