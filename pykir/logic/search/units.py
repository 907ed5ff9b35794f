"""People with equal predictors share a bit, so that a search takes no longer for more of them."""

from typing import NamedTuple

import numpy as np

from pykir.logic.data.bits import pack, unpack
from pykir.numerics.ragged import distinct_rows

_WORTH_MERGING = 0.75  # patterns per person


class Units(NamedTuple):
    """A unit is one bit of each predictor. In word w, it stands for 2 ** shifts[w] people."""

    bits: np.ndarray  # predictor × word
    active: np.ndarray  # the units that count, as bits
    shifts: np.ndarray
    of_person: np.ndarray  # any, for those who do not count


def patterns_of(bits: np.ndarray, people: int) -> np.ndarray | None:
    """Each person's pattern of predictors, by number; None if too few share one."""
    pattern = np.zeros(people, dtype=np.int64)
    for first in range(0, len(bits), 32):
        octets = np.packbits(unpack(bits[first : first + 32], people), axis=0)
        distinct, pattern = distinct_rows(np.vstack([pattern, octets]).T)
        if len(distinct) > _WORTH_MERGING * people:
            return None
    return pattern


def units_of(bits: np.ndarray, pattern: np.ndarray | None, counts: np.ndarray) -> Units:
    """For the people whom `counts` marks. Words are filled with the largest units that they can."""
    if pattern is None:
        return Units(bits, pack(counts), np.zeros(bits.shape[1], np.int64), np.arange(len(counts)))
    left = np.bincount(pattern[counts])
    owners, shifts = np.zeros((2, 0), dtype=np.int64)
    for shift in range(int(left.max()).bit_length() - 1, -1, -1):
        own = np.repeat(np.arange(len(left)), left >> shift)
        own = own[: len(own) // 64 * 64] if shift else own
        left -= np.bincount(own, minlength=len(left)) << shift
        owners, shifts = np.append(owners, own), np.append(shifts, np.full(len(own), shift))
    people = np.flatnonzero(counts)[np.argsort(pattern[counts], kind="stable")]
    units = np.argsort(owners, kind="stable")
    of_person, example = np.zeros(len(counts), dtype=np.int64), np.empty_like(units)
    of_person[people] = np.repeat(units, 1 << shifts[units])
    example[of_person[people]] = people
    merged = pack(bits.view(np.uint8)[:, example >> 3] >> (example & 7).astype(np.uint8) & 1)
    return Units(merged, pack(np.ones(len(units), dtype=bool)), shifts[::64].copy(), of_person)
