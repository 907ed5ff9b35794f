"""Products of a sparse matrix with ten vectors at once: ten folds, or ten values of λ.

Each entry is read once and meets all ten in vector instructions. Dense arrays here are contiguous,
and have a multiple of `LANES` columns.
"""

from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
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
        product = np.zeros((len(self.starts), _lanes(right, self.width)))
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
        return upper.reshape(self.width, self.width, -1)

    def binned(self, bins: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        """Bin × column: the weighted sum of the rows in that bin."""
        sums = np.zeros((count, self.width))
        _add_to_bins(*self[:4], bins, weights, sums)
        return sums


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


@cast(Any, intrinsic)
def _add_lanes(_: Any, target: Any, i: Any, times: Any, source: Any, j: Any, lane: Any) -> Any:
    """target[i, lane:lane + LANES] += times * source[j, lane:lane + LANES]. LLVM would unroll so
    short a loop into scalars."""
    vector, matrix = ir.VectorType(ir.DoubleType(), LANES), numba.float64[:, ::1]

    def add(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        target, i, times, source, j, lane = arguments

        def pointer(array: Any, row: Any) -> Any:
            array = context.make_array(matrix)(context, builder, array)
            at = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), lane)
            return builder.bitcast(builder.gep(array.data, [at]), vector.as_pointer())

        to, first = pointer(target, i), ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        one = builder.insert_element(vector(ir.Undefined), times, ir.IntType(32)(0))
        added = builder.load(pointer(source, j), align=8)
        added = builder.fmul(builder.shuffle_vector(one, one, first), added)
        builder.store(builder.fadd(builder.load(to, align=8), added), to, align=8)

    index = numba.int64
    return numba.void(matrix, index, numba.float64, matrix, index, index), add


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
    for lane in range(0, right.shape[1], LANES):
        for row in range(len(starts)):
            if is_transposed:
                for a in range(starts[row], ends[row]):
                    _add_lanes(product, columns[a], values[a], right, row, lane)
            else:
                for a in range(starts[row], ends[row]):
                    _add_lanes(product, row, values[a], right, columns[a], lane)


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
            for a in range(starts[row], ends[row]):
                first, value = width * columns[a], values[a]
                for b in range(a, ends[row]):
                    _add_lanes(upper, first + columns[b], value * values[b], weights, row, lane)


@kernel
def _add_to_bins(
    starts: np.ndarray,
    ends: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    bins: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(starts)):
        own, weight = np.uint64(bins[row]), weights[row]
        for a in range(starts[row], ends[row]):
            sums[own, columns[a]] += weight * values[a]
