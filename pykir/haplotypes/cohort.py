"""Calls prepared for the estimators: options per locus, and people grouped into patterns."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from pykir.calls.genotypes import Genotypes, LocusCalls
from pykir.calls.tables import located
from pykir.core.errors import InputError, some
from pykir.core.garbage import paused_gc
from pykir.haplotypes.states import (
    Locus,
    Options,
    certain_options,
    locus_options,
    pairs_per_call,
    reading_words,
    state_frequencies,
)
from pykir.numerics.ragged import distinct_rows

GROUP = 0
"""Column 0 of a table of states is the population group. Nobody's two haplotypes differ in it,
so the one EM estimates each group's frequencies from that group alone."""
MAX_GROUPS = 1_000
Groups: TypeAlias = str | pd.Series | dict[str, str] | None


@dataclass(frozen=True)
class Cohort:
    source: str
    ids: pd.Index
    groups: list[str]
    loci: list[Locus]
    pattern: np.ndarray  # person → pattern
    people: np.ndarray  # pattern → how many have it
    calls: np.ndarray  # pattern × column (the group, then the loci) → call
    options: list[Options]  # per column
    frequencies: list[np.ndarray]  # per column, of its states

    @property
    def words(self) -> int:
        return int(self.options[GROUP].readings.shape[1])

    @property
    def log_pairs(self) -> np.ndarray:
        """Pattern × column → the log of the ordered pairs that its call allows."""
        own = zip(self.options, self.calls.T, strict=True)
        return np.column_stack([np.log(pairs_per_call(options))[calls] for options, calls in own])

    @property
    def pair_counts(self) -> np.ndarray:
        """Per pattern: the ordered pairs that its calls allow, capped far above any limit."""
        return np.exp(self.log_pairs.sum(axis=1).clip(max=100))

    def contradiction(self, pattern: int) -> InputError:
        problem = "no two chromosomes can carry the phase (~) that this GL String states."
        return located(self.source, problem, self.ids[int(np.argmax(self.pattern == pattern))])


@paused_gc()
def prepare(
    calls: Genotypes,
    by_locus: list[LocusCalls],
    groups: tuple[list[str], np.ndarray],
    max_copies: int | None,
    known: list[Locus] | None = None,
    variable: list[bool] | None = None,
) -> Cohort:
    words = reading_words(by_locus)
    names, group = groups
    try:
        built = [
            locus_options(
                locus,
                max_copies,
                words,
                known[i] if known else None,
                bool(variable and variable[i]),
            )
            for i, locus in enumerate(by_locus)
        ]
    except InputError as error:
        raise located(calls.source, str(error)) from None
    loci = [locus for locus, _ in built]
    options = [certain_options(len(names), words), *(allowed for _, allowed in built)]
    indices = [group.astype(np.int32), *(locus.index for locus in by_locus)]
    states = [len(names), *(len(locus.states) for locus in loci)]
    frequencies = [
        state_frequencies(allowed, np.bincount(index, minlength=len(allowed.blocks) - 1), count)
        for allowed, index, count in zip(options, indices, states, strict=True)
    ]
    patterns, pattern = distinct_rows(np.array(indices).T)
    people = np.bincount(pattern).astype(float)
    return Cohort(
        calls.source, calls.ids, names, loci, pattern, people, patterns, options, frequencies
    )


def read_groups(
    calls: Genotypes, groups: Groups, known: list[str] | None = None
) -> tuple[list[str], np.ndarray]:
    """The names of the groups ("" if there are none), and each person's number among them."""
    if groups is None:
        return [""], np.zeros(len(calls), dtype=np.int32)
    if isinstance(groups, str):
        columns = {str(column).lower(): column for column in calls.other_columns}
        if groups.lower() not in columns:
            problem = f"no column {groups!r} beside the loci. There is: {some(columns) or 'none'}."
            raise located(calls.source, problem)
        labels = pd.Series(calls.other_columns[columns[groups.lower()]].to_numpy(), calls.ids)
    elif isinstance(groups, pd.Series | dict):
        given = pd.Series(groups).rename(index=str)
        if not given.index.is_unique:
            raise InputError(f"groups lists {given.index[given.index.duplicated()][0]} twice.")
        labels = given.reindex(calls.ids)
    else:
        raise InputError("groups must name a column of the calls, or map each id to its group.")
    labels = labels.astype("string").fillna("")
    names = known or sorted(set(labels) - {""})
    numbers = pd.Index(names).get_indexer(labels)
    if (numbers < 0).any():
        person = int(np.argmax(numbers < 0))
        label = labels.iloc[person]
        problem = f"group {label!r} is not one of {some(names)}." if label else "no group is given."
        raise located(
            calls.source, problem, calls.ids[person], groups if isinstance(groups, str) else None
        )
    if len(names) > MAX_GROUPS:
        raise located(calls.source, f"{len(names):,} groups; the limit is {MAX_GROUPS:,}.")
    return names, numbers
