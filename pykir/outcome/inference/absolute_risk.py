"""The probability of an event by a given time, from a Cox or Fine and Gray's model and its baseline
hazard; and its interval, by the delta method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy
from scipy import sparse
from scipy.sparse.linalg import splu

from pykir.core.errors import InputError, some
from pykir.outcome.design.censoring import HOW_TO_CENSOR
from pykir.outcome.design.covariates import column_like, levels_of
from pykir.outcome.design.formula import Data
from pykir.outcome.design.phenotypes import Phenotypes
from pykir.outcome.fitting.joint_em import JointFit
from pykir.outcome.fitting.likelihood import Likelihood
from pykir.outcome.inference import rubin
from pykir.outcome.inference.incidence import checked_times, log_interval

_MOST_ENTRIES = 500_000  # rows × event times, at once
FOR_COMPETING_RISKS = "fit all causes with Surv(time, status), or use family 'finegray'"


class Baseline(NamedTuple):
    """Of one stratum."""

    times: np.ndarray
    jumps: np.ndarray  # time × cause, as is the next
    parameter: np.ndarray  # the number of the log cumulative hazard there; -1 without a jump
    end: np.ndarray  # of follow-up


class Errors(NamedTuple):
    covariance: np.ndarray  # of the coefficients
    following: np.ndarray  # parameter × coefficient: how the baseline moves with them
    at: np.ndarray  # the rows and columns of the next
    information: np.ndarray  # the baseline's, given the coefficients


class Risks(NamedTuple):
    """Time × cause × person. Past the last follow-up of a stratum, nothing is known."""

    estimate: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray


@dataclass(frozen=True)
class RiskModel:
    """All that risks need of a fit. It holds no ids, calls or covariates."""

    terms: list[str]  # the same for each cause
    coefficients: np.ndarray  # cause × term
    centres: np.ndarray  # per term
    baselines: list[Baseline]  # by stratum
    errors: Errors | None

    @classmethod
    def of(cls, fit: JointFit, errors_from: Likelihood | None = None) -> Self:
        model = fit.model
        if others := model.data.censored_causes:
            raise InputError(
                f"This model of {model.data.events[0]} censors {some(others)}, so its risks would "
                f"be too high. For risks, {FOR_COMPETING_RISKS}. "
                f"{HOW_TO_CENSOR} if no event competes."
            )
        terms = [column.term for column in model.columns if column.cause == 0]
        beta = fit.parameters.coefficients.reshape(model.data.causes, len(terms))
        errors = _errors(errors_from) if errors_from else None
        return cls(terms, beta, model.centres[: len(terms)], list(_baselines(fit)), errors)

    def as_json(self) -> dict[str, Any]:
        def plain(arrays: Any) -> dict[str, Any]:
            return {name: own.tolist() for name, own in arrays._asdict().items()}

        return {
            "terms": self.terms,
            "coefficients": self.coefficients.tolist(),
            "centres": self.centres.tolist(),
            "baselines": list(map(plain, self.baselines)),
            "errors": self.errors and plain(self.errors),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        def arrays(kind: Any, plain: dict[str, Any]) -> Any:
            return kind(**{name: np.array(own) for name, own in plain.items()})

        beta, centres = np.array(stored["coefficients"]), np.array(stored["centres"])
        baselines = [arrays(Baseline, own) for own in stored["baselines"]]
        nothing = np.zeros((0, len(beta)), dtype=int)  # JSON loses the shape of no events
        baselines = [
            own if len(own.times) else own._replace(jumps=nothing, parameter=nothing)
            for own in baselines
        ]
        errors = stored["errors"] and arrays(Errors, stored["errors"])
        return cls(stored["terms"], beta, centres, baselines, errors)

    def with_errors(
        self,
        x: Mapping[str, np.ndarray],
        strata: np.ndarray,
        person: np.ndarray,
        probability: np.ndarray,
        times: float | Sequence[float],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Time × cause × person: the risks, and their standard errors (NaN without `errors`). `x`
        has each term's value in each row. A `person` is a mixture of rows, in one of `strata`."""
        centred = np.column_stack([np.zeros((len(person), 0)), *(x[name] for name in self.terms)])
        centred, wanted = centred - self.centres, checked_times(times)
        relative = np.exp((self.coefficients @ centred.T).clip(max=300))
        averaging = sparse.csr_array((probability, (person, np.arange(len(person)))))
        estimate, se = np.full((2, len(wanted), len(relative), len(strata)), np.nan)
        solver = self.errors and splu(sparse.csc_matrix((self.errors.information, self.errors.at)))
        for stratum in np.unique(strata[strata >= 0]):
            baseline, people = self.baselines[stratum], np.flatnonzero(strata == stratum)
            ends = np.searchsorted(baseline.times, wanted, side="right")
            per_row = solver.shape[0] if solver and len(relative) > 1 else 0
            size = averaging[people].nnz * per_row // _MOST_ENTRIES + 1
            for chosen in np.array_split(people, min(size, len(people))):
                rows = np.unique(averaging[chosen].indices)
                mixing = averaging[chosen][:, rows]
                found = _incidence(baseline.jumps, relative[:, rows], ends)
                found[wanted > baseline.end] = np.nan
                means = mixing @ found.reshape(-1, len(rows)).T
                estimate[:, :, chosen] = means.T.reshape(*found.shape[:2], -1)
                given = centred[rows], mixing, solver
                for i, k, slope in _slopes(baseline, relative[:, rows], ends) if per_row else ():
                    se[i, k, chosen] = self._error(baseline, slope, *given)
                for i, end in enumerate(ends) if solver and not per_row else ():
                    se[i, 0, chosen] = self._of_one_cause(baseline, end, relative[0, rows], *given)
        return estimate, se

    def _of_one_cause(
        self,
        baseline: Baseline,
        end: int,
        relative: np.ndarray,
        x: np.ndarray,
        mixing: Any,
        solver: Any,
    ) -> np.ndarray:
        """As `_error`. A risk then depends on one parameter of the baseline, not on every jump."""
        assert self.errors is not None
        if not end:
            return mixing @ (0 * relative)
        at, hazard = baseline.parameter[end - 1, 0], baseline.jumps[:end].sum() * relative
        slope = hazard * np.exp(-hazard)
        of_beta = mixing @ (slope[:, None] * (x + self.errors.following[at]))
        variance = (of_beta @ self.errors.covariance * of_beta).sum(axis=1)
        variance += (mixing @ slope) ** 2 * solver.solve(np.eye(1, solver.shape[0], at)[0])[at]
        return np.sqrt(variance.clip(0))

    def _error(
        self, baseline: Baseline, slope: np.ndarray, x: np.ndarray, mixing: Any, solver: Any
    ) -> np.ndarray:
        """From the coefficients, and from the baseline hazard given them."""
        assert self.errors is not None
        of_eta = np.einsum("jk,jkr->rk", baseline.jumps[: len(slope)], slope)
        of_baseline = _in_parameters(baseline, slope, solver.shape[0]) @ mixing.T
        of_beta = mixing @ (of_eta[:, :, None] * x[:, None]).reshape(len(x), -1)
        of_beta += of_baseline.T @ self.errors.following
        variance = (of_beta @ self.errors.covariance * of_beta).sum(axis=1)
        variance += (of_baseline * solver.solve(np.nan_to_num(of_baseline))).sum(axis=0)
        return np.sqrt(variance.clip(0))


def pooled_risks(each: Sequence[tuple[np.ndarray, np.ndarray]], level: float) -> Risks:
    """From `with_errors`, of one model or of each imputation's. Intervals are `survfit`'s: on the
    log of survival, or of a competing cause's incidence."""
    estimate, se = each[0]
    if each[1:]:
        estimates, errors = np.swapaxes(each, 0, 1)
        estimate, variance, df, _ = rubin.pooled(estimates, errors**2)
        tail = (1 + level) / 2
        se = variance**0.5 * scipy.special.stdtrit(df, tail) / scipy.special.ndtri(tail)
    if estimate.shape[1] > 1:
        return Risks(estimate, **log_interval(estimate, se, level))
    low, high = log_interval(1 - estimate, se, level).values()
    return Risks(estimate, 1 - high, 1 - low)


def strata_of(table: Phenotypes, data: Data) -> np.ndarray:
    """The number that each person's stratum has in the model; -1 where a value is missing."""
    names = data.stratified_by
    if not names:
        return np.zeros(len(table.ids), dtype=int)
    theirs = pd.DataFrame({n: column_like(table, n, levels_of(data.columns[n])) for n in names})
    known = dict(zip(data.columns[names].itertuples(False, None), data.strata, strict=True))
    found = np.array([known.get(own, -1) for own in theirs.itertuples(False, None)])
    if (unseen := (found < 0) & theirs.notna().all(axis=1)).any():
        raise table.refuse("the model has no such stratum.", unseen, names[-1])
    return found


def _errors(result: Likelihood) -> Errors:
    known = result.uncertainty
    shared = known.nuisance_following(known.frequency @ known.through_frequency.T)
    following = known.nuisance_slope + shared @ np.linalg.pinv(known.covariance)
    information = sparse.coo_array(known.of_nuisance)
    at = np.array([information.row, information.col])
    return Errors(result.covariance, following, at, information.data)


def _baselines(fit: JointFit) -> Iterator[Baseline]:
    data = fit.model.data
    slot, _, steps = data.outcome().risk_sets
    hazard = np.diff(np.append(0, np.cumsum(np.exp(fit.parameters.nuisance)))[steps])
    parameter, slot = np.cumsum(np.diff(steps) > 0) - 1, slot.reshape(data.causes, -1)
    for stratum in range(data.strata.max() + 1):
        people = np.flatnonzero(data.strata == stratum)
        dead = people[data.y[people] > 0]
        cause = data.y[dead].astype(int) - 1
        times, moment = np.unique(data.time[dead], return_inverse=True)
        slots, one = np.unique(slot[cause, dead], return_index=True)
        jumps, number = np.zeros((len(times), data.causes)), np.full((len(times), data.causes), -1)
        jumps[moment[one], cause[one]] = hazard[slots]
        number[moment[one], cause[one]] = parameter[slots]
        yield Baseline(times, jumps, number, np.array(data.time[people].max()))


def _incidence(baseline: np.ndarray, relative: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """End × cause × row, after that many of the jumps (time × cause). The causes share those who
    fail at a time in proportion to their hazards."""
    if len(relative) == 1:
        return -np.expm1(-np.append(0, np.cumsum(baseline))[ends, None, None] * relative)
    found, so_far = np.zeros((len(ends), *relative.shape)) * relative, np.zeros(relative.shape)
    for passed, jump in enumerate(baseline[: ends.max()], 1):
        hazards = jump[:, None] * relative
        total = hazards.sum(axis=0).clip(1e-300)
        so_far = so_far - (1 - so_far.sum(axis=0)) * np.expm1(-total) * hazards / total
        found[ends == passed] = so_far
    return found


def _slopes(
    baseline: Baseline, relative: np.ndarray, ends: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Per end and cause: the slope of `_incidence` in the jumps so far (time × cause × row)."""
    hazards = baseline.jumps[: ends.max(), :, None] * relative
    total = hazards.sum(axis=1).clip(1e-9)
    before, per_hazard = np.exp(total - np.cumsum(total, axis=0)), -np.expm1(-total) / total
    bend = before * (np.exp(-total) - per_hazard) / total
    for k in range(len(relative)):
        so_far = np.cumsum(before * per_hazard * hazards[:, k], axis=0)
        for i, end in enumerate(ends):
            through_total = (bend * hazards[:, k] + so_far)[:end] - so_far[:end][-1:]
            slope = np.repeat(through_total[:, None], len(relative), axis=1)
            slope[:, k] += (before * per_hazard)[:end]
            yield i, k, slope * relative


def _in_parameters(baseline: Baseline, slope: np.ndarray, parameters: int) -> np.ndarray:
    """Parameter × row: from slopes in the jumps to those in the log cumulative hazards."""
    found = np.zeros((parameters, slope.shape[2]))
    for k, number in enumerate(baseline.parameter[: len(slope)].T):
        at = np.flatnonzero(number >= 0)
        cumulative = np.cumsum(baseline.jumps[at, k])[:, None]
        found[number[at]] = -cumulative * np.diff(slope[at, k], axis=0, append=0)
    return found
