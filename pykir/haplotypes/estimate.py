"""A posterior with the names of its people, loci and groups: all that a saved fit holds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pykir.calls.genotypes import LocusCalls
from pykir.haplotypes.labels import haplotype_labels
from pykir.haplotypes.posterior import Posterior
from pykir.haplotypes.states import Locus
from pykir.numerics.ragged import distinct_rows


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    ids: pd.Index
    locus_states: list[Locus]
    groups: list[str]  # [""] if there are none
    posterior: Posterior
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    conflicts: pd.DataFrame | None = None
    """The calls that contradict `copy_numbers`: `id`, `locus`, `call` and `copy_number`."""
    starts: pd.DataFrame | None = None
    """With `start="each"`: each haplotype's mean and SD over the starting genes."""
    outcome_informed: bool = False
    calls: list[LocusCalls] | None = None
    """Kept where an outcome can bring back the haplotypes that were collapsed."""

    @property
    def loci(self) -> list[str]:
        """The names of the loci."""
        return [locus.name for locus in self.locus_states]

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the calls. Under `smoothed`, each person's is given the others."""
        return self.posterior.log_likelihood

    @property
    def converged(self) -> bool:
        """Whether the frequencies settled. If not, outcome models give no inference."""
        return self.posterior.converged

    @cached_property
    def frequencies(self) -> pd.Series:
        """Frequency by haplotype, commonest first: quicker than `haplotypes`, having no errors."""
        _, labels, frequency, _ = self._pooled
        listed = self._listed
        index = pd.Index(labels.take(listed).to_pandas(), name="haplotype")
        return pd.Series(frequency[listed], index, name="frequency")

    @cached_property
    def _pooled(self) -> tuple[np.ndarray, pa.Array, np.ndarray, np.ndarray]:
        """Over all groups: the states, labels and frequencies, and each haplotype's row in them."""
        table, row = distinct_rows(self.posterior.haplotypes[:, 1:])
        frequency = np.bincount(row, self.posterior.counts) / (2 * len(self.ids))
        return table, haplotype_labels(self.locus_states, table), frequency, row

    @cached_property
    def _listed(self) -> np.ndarray:
        frequency = self._pooled[2]
        order = np.argsort(-frequency, kind="stable")
        return order[frequency[order] > 0]
