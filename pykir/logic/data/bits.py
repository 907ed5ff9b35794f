"""Predictors as bits, and trees as tokens in postfix order.

A token that is not negative is a leaf: twice the predictor's number, plus 1 for its complement.
"""

from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from pykir.core.runtime import inner_kernel

AND, OR = -1, -2
Tokens = tuple[int, ...]


def pack(values: np.ndarray) -> np.ndarray:
    """Truth values along the last axis, as 64-bit words."""
    octets = np.packbits(values, axis=-1, bitorder="little")
    padded = np.zeros((*octets.shape[:-1], -(-octets.shape[-1] // 8) * 8), dtype=np.uint8)
    padded[..., : octets.shape[-1]] = octets
    return padded.view(np.uint64)


def unpack(words: np.ndarray, count: int) -> np.ndarray:
    return np.unpackbits(words.view(np.uint8), axis=-1, count=count, bitorder="little").view(bool)


@cast(Any, intrinsic)
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@inner_kernel
def bit(words: np.ndarray, i: int) -> int:
    return np.int64(words[i >> 6] >> np.uint64(i & 63)) & 1  # type: ignore[return-value]


@inner_kernel
def count_both(one: np.ndarray, other: np.ndarray, shifts: np.ndarray) -> int:
    """Of people, if a bit of word w stands for 2 ** shifts[w]."""
    total = 0
    for w in range(len(one)):
        total += popcount(one[w] & other[w]) << shifts[w]
    return total
