"""An association over multiply imputed tables."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from pykir.core.errors import InputError, some
from pykir.outcome.association import Association
from pykir.outcome.inference import rubin
from pykir.outcome.inference.estimates import PooledEstimates


@dataclass(frozen=True, repr=False, eq=False)
class PooledAssociation(Association):
    """Estimates, errors and tests are pooled. The fit's other parts are the first table's."""

    @classmethod
    def of(cls, each: list[Association]) -> Self:
        first = each[0].joint.model
        for number, model in enumerate((own.joint.model for own in each), 1):
            if len(others := model.data.ids.symmetric_difference(first.data.ids)):
                raise InputError(
                    f"Imputations 1 and {number} must have the same complete rows, and differ in "
                    f"{some(others, 3)}."
                )
            if model.columns != first.columns:
                names = sorted({c.term for c in set(model.columns) ^ set(first.columns)})
                raise InputError(
                    f"Imputations 1 and {number} give different terms ({some(names)}). Merge rare "
                    "levels, and give cut() its breaks."
                )
        shared = {own.name: getattr(each[0], own.name) for own in fields(Association)}
        shared["imputed"] = each
        return cls(**shared)

    @property
    def log_likelihood(self) -> float:
        """Pooled fits have none."""
        return np.nan

    @property
    def converged(self) -> bool:
        return all(own.converged for own in self.imputed)

    @property
    def sigma(self) -> float | None:
        each = [own.sigma for own in self.imputed if own.sigma is not None]
        return float(np.mean(np.square(each)) ** 0.5) if each else None

    def impute(self, m: int = 20, seed: int = 0) -> NoReturn:
        raise InputError("This model is pooled. Impute diplotypes from each of its `imputed` fits.")

    @cached_property
    def cautions(self) -> list[str]:
        found = [text for own in self.imputed for text in own.cautions if "Firth" not in text]
        if count := sum(bool(own.likelihood and own.likelihood.penalty) for own in self.imputed):
            found.append(
                f"Firth's penalty was used in {count} of the imputations. Pooled intervals are "
                "Wald's, which are rough with so few events."
            )
        return list(dict.fromkeys(found))

    def remarks(self) -> list[str]:
        return [f"Pooled over {len(self.imputed)} imputed tables.", *super().remarks()]

    @property
    def _has_wald_tests_only(self) -> bool:
        return True

    @cached_property
    def inference(self) -> PooledEstimates:
        each = [own.inference for own in self.imputed]
        return PooledEstimates(self.joint, self.likelihood, self.selected, each)

    def _statistics(self, tested: np.ndarray) -> tuple[float, ...]:
        (estimates, covariances), df = self.inference.each, self.inference.complete_df
        if any(np.isnan(own._wald(tested)[0]) for own in self.imputed):
            return (np.nan,) * 4
        covariances = covariances[:, tested][:, :, tested]
        statistic, p_value = rubin.pooled_wald(estimates[:, tested], covariances, df)
        return statistic, p_value, np.nan, p_value
