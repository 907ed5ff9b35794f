"""From a formula and a table to an outcome and a matrix of covariates."""

import operator
import re
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from pykir.core.errors import InputError, some
from pykir.numerics.families.base import Family
from pykir.numerics.ragged import grouped
from pykir.outcome.design.censoring import (
    HOW_TO_CENSOR,
    check_censoring,
    competing_rows,
    is_censoring,
    level_text,
    names_censoring,
    other_events,
)
from pykir.outcome.design.covariates import (
    INTERCEPT,
    NAME,
    OutsideLevels,
    bare,
    design,
    factors,
    split_cluster,
    split_strata,
    variables,
)
from pykir.outcome.design.links import Links
from pykir.outcome.design.phenotypes import Phenotypes
from pykir.outcome.design.response import Response, is_survival, plain_value, response

MAX_CAUSES = 5
_LONGEST_FORMULA = 10_000  # characters
_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
NO_YES = (
    *(("0", "1"), ("1", "2"), ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t")),
    ("-", "+"),
    *(("control", "case"), ("alive", "dead"), ("alive", "died"), ("unaffected", "affected")),
)


@dataclass(frozen=True)
class Data:
    """The rows with a complete outcome and covariates: people, transplants, or their intervals."""

    family: type[Family]
    ids: pd.Index
    y: np.ndarray  # for survival: 0 if censored, else the number of the cause
    time: np.ndarray
    strata: np.ndarray
    covariates: pd.DataFrame  # with the intercept, if the family has one
    events: list[str]  # the level that counts as an event, or each cause
    columns: pd.DataFrame  # those of the table that the model uses
    left_out: dict[str, str]  # id → why
    specification: dict[str, Any]  # the formula's right side, with its levels and scaling
    adjusted_for: list[str]  # the columns of the right side, strata included
    stratified_by: list[str]
    donors: pd.Index  # whose calls each row goes with
    links: Links | None = None
    start: np.ndarray | None = None  # of each row's time at risk, if that was given
    competing: np.ndarray | None = None  # in Fine and Gray's model: another cause came first
    cluster: np.ndarray | None = None
    censored_causes: tuple[str, ...] = ()  # other events, which a cause-specific model censors

    @property
    def causes(self) -> int:
        return max(len(self.events), 1)

    @property
    def transplant(self) -> np.ndarray:
        return self.links.transplant if self.links else np.arange(len(self.y))

    @cached_property
    def profile(self) -> np.ndarray:
        """Per row: a number that those with equal covariates share."""
        columns = (pd.factorize(own, sort=True)[0] for own in self.covariates.to_numpy(float).T)
        return grouped(np.zeros(len(self.y), dtype=int), *columns)[1]

    def outcome(self) -> Family:
        """A row per person. Competing causes are stacked, each as strata of its own."""
        cause = np.repeat(np.arange(self.causes), len(self.y))
        y, time, strata = (np.tile(own, self.causes) for own in (self.y, self.time, self.strata))
        y, strata = y == cause + 1 if self.events else y, strata * self.causes + cause
        if self.start is None and self.competing is None:
            return self.family.of(y, time, strata)
        start = None if self.start is None else np.tile(self.start, self.causes)
        return self.family.followed(y, time, strata, start, self.competing, self.transplant)

    def subset(self, rows: np.ndarray) -> "Data":
        names = "ids", "y", "time", "strata", "donors", "start", "competing", "cluster"
        return replace(
            self,
            **{name: own[rows] for name in names if (own := getattr(self, name)) is not None},
            covariates=self.covariates.iloc[rows],
            columns=self.columns.iloc[rows],
            links=self.links and self.links.subset(rows),
        )


def sides(formula: str) -> list[str]:
    if isinstance(formula, str) and len(formula) > _LONGEST_FORMULA:
        raise InputError(f"A formula has at most {_LONGEST_FORMULA:,} characters.")
    if not isinstance(formula, str) or formula.count("~") != 1:
        raise InputError(f"A formula has one ~, as in 'y ~ age' or 'y ~ 1'; got {formula!r:.80}.")
    return formula.split("~")


def inferred_family(phenotypes: Phenotypes, formula: str, event: object = None) -> str:
    """The name of the family that the outcome calls for. It is noted on the table."""
    left = sides(formula)[0]
    plain = response(left)
    name, why = "gaussian", "a number"
    if is_survival(left):
        name, why = "cox", "a survival time"
    elif plain and (
        plain.condition or event is not None or _is_yes_or_no(phenotypes, plain.status)
    ):
        name, why = "binomial", "yes or no"
    phenotypes.table.notes.append(f"The outcome is {why}, so the family is {name}.")
    return name


def _is_yes_or_no(phenotypes: Phenotypes, name: str) -> bool:
    values = phenotypes.column(name, known=()).dropna()
    if values.dtype != float:
        return bool(values.nunique() <= 2)
    return bool(values.isin([0, 1]).all() or values.isin([1, 2]).all())


def read_data(
    phenotypes: Phenotypes,
    formula: str,
    family: type[Family],
    event: object = None,
    also_needed: list[str] | None = None,
    excluded: dict[str, str] | None = None,
) -> Data:
    """`also_needed` names further columns that must be complete; `excluded` maps ids to why."""
    (left, right), noted = sides(formula), len(phenotypes.table.notes)
    status_name, condition, times = _left_side(left, family)
    right, strata = split_strata(right)
    right, cluster = split_cluster(right)
    if strata and family.has_intercept:
        raise InputError(
            "strata() is for family 'cox' or 'finegray'; otherwise add the column as a covariate."
        )
    timed = list(dict.fromkeys(name for time in times for name in variables(phenotypes, time)))
    # Age at entry may be both the start and a covariate.
    at_entry = variables(phenotypes, times[0]) if times[1:] else []
    outcome = [name for name in (*timed, status_name) if name not in at_entry]
    adjusted_for = variables(phenotypes, right)
    names = [*adjusted_for, *(also_needed or [])]
    links = phenotypes.links(names)
    if links is None and (cluster or times[1:]):
        raise InputError("cluster() and Surv(start, stop, event) are for associate only.")
    for name in names:
        if name.lower() in map(str.lower, outcome):
            raise InputError(f"{name} is the outcome, and cannot also be a predictor.")
    as_labels = factors(right)
    columns = pd.DataFrame(
        {name: phenotypes.column(name, known=()) for name in (*timed, status_name)}
        | {name: phenotypes.column(name, name in as_labels) for name in names}
    )
    for name in (*strata, *cluster):
        columns[name] = columns[name] if name in columns else phenotypes.column(name, True)

    left_out = dict(excluded or {})
    missing, headers = columns.isna().to_numpy(), list(columns)
    incomplete = np.flatnonzero(missing.any(axis=1))
    for person, first in zip(columns.index[incomplete], missing[incomplete].argmax(1), strict=True):
        left_out.setdefault(person, f"{headers[first]} is missing")
    for name in timed or outcome * (not family.has_events):
        hint = "" if timed else " For two classes, use family 'binomial'."
        phenotypes.require_numbers(columns[name], hint)

    y, events = columns[status_name], list[str]()
    if family.has_competing and not condition and event is None:
        event = _first_cause(phenotypes, y)
    if condition and condition[0] != "==":
        y, events = _compared(phenotypes, y, *condition), [" ".join([status_name, *condition])]
    elif family.has_events:
        y, events = _events(phenotypes, y, family.is_survival, condition[1] if condition else event)
    competing, censored_causes = None, tuple[str, ...]()
    if family.is_survival:
        status, sign = columns[status_name], condition[0] if condition else "=="
        check_censoring(phenotypes, status, y, sign)
        if family.has_competing:
            competing = competing_rows(phenotypes, status, y).to_numpy()
        else:
            censored_causes = _censored_causes(status, y, sign)
    kept = np.ones(len(columns), dtype=bool)
    if left_out:
        kept = pd.Index(list(left_out), dtype=columns.index.dtype).get_indexer(columns.index) < 0
    everyone, columns, y = columns, columns[kept], y.to_numpy(float)[kept]
    if len(y) < 3:
        usual = mode(left_out.values()) if left_out else ""
        why = f" For most others: {usual}." if usual else ""
        raise phenotypes.table.error(f"only {len(y)} people have all that the model needs.{why}")
    *start, time = [_evaluated(phenotypes, own, columns) for own in times] or [np.zeros(len(y))]
    is_impossible, why = family.impossible(time if times else y)
    if is_impossible.any():
        measured = bare(times[-1]) if times else status_name
        raise phenotypes.table.error(why, columns.index[is_impossible.argmax()], measured)
    unseen = [name for cause, name in enumerate(events, 1) if not (y == cause).any()]
    if unseen or (not family.is_survival and np.ptp(y) == 0):
        problem = f"nobody has the event {unseen[0]!r}." if unseen else "the outcome never varies."
        raise phenotypes.table.error(problem, column=status_name)

    try:
        covariates, specification = design(phenotypes, right, columns, {}, everyone)
    except OutsideLevels as error:
        del phenotypes.table.notes[noted:]
        return read_data(phenotypes, formula, family, event, also_needed, left_out | error.reasons)
    if not family.has_intercept:
        covariates = covariates.drop(columns=INTERCEPT)
    stratum = columns.groupby(strata, observed=True).ngroup() if strata else np.zeros(len(y), int)
    return Data(
        family,
        columns.index,
        y,
        time,
        np.asarray(stratum),
        covariates,
        events,
        columns,
        left_out,
        specification,
        [*adjusted_for, *strata],
        strata,
        phenotypes.donors[kept],
        links and links.subset(kept),
        start[0] if start else None,
        None if competing is None else competing[kept],
        columns[cluster[0]].factorize()[0] if cluster else None,
        censored_causes,
    )


def _left_side(left: str, family: type[Family]) -> Response:
    if family.is_survival != is_survival(left):
        raise InputError(
            "Surv(time, event) on the left and family 'cox' or 'finegray' go together."
        )
    found = response(left)
    if not found or (found.condition and not family.has_events):
        raise InputError(
            f"Cannot read the outcome {left.strip()!r}. Write a column's name (in `backticks` if "
            "it has spaces), a comparison such as grade >= 2, Surv(time, event) or "
            "Surv(start, stop, event)."
        )
    return found


def _evaluated(phenotypes: Phenotypes, time: str, columns: pd.DataFrame) -> np.ndarray:
    if re.fullmatch(NAME, time):
        return columns[bare(time)].to_numpy(float)
    if re.fullmatch(r"-?\d+\.?\d*", time):
        return np.full(len(columns), float(time))
    return design(phenotypes, f"I({time})", columns, {})[0].to_numpy()[:, -1]


def _first_cause(phenotypes: Phenotypes, status: pd.Series) -> str:
    """Cause 1, as in R; among words, the user must choose."""
    causes = [own for own in map(level_text, status.dropna().unique()) if not is_censoring(own)]
    if "1" not in causes:
        problem = f"say with event= which of {some(sorted(causes))} is the cause of interest."
        raise phenotypes.table.error(problem, column=status.name)
    return "1"


def _censored_causes(status: pd.Series, y: pd.Series, sign: str) -> tuple[str, ...]:
    """Empty if the status is yes or no, or if a comparison leaves only one level for censoring."""
    levels = {level_text(own).lower() for own in status.dropna().unique()}
    others = tuple(map(level_text, other_events(status, y)))
    # Of 1 and 2, only 1 can be taken for censoring, as in R.
    is_yes_or_no = any(levels == set(pair) for pair in NO_YES) and others != ("2",)
    return () if is_yes_or_no or (sign != "==" and status[y == 0].nunique() == 1) else others


def _compared(phenotypes: Phenotypes, status: pd.Series, sign: str, value: str) -> pd.Series:
    """1 where the comparison holds."""
    if sign == "!=":
        return 1 - _events(phenotypes, status, False, value)[0]
    if sign == "%in%":
        listed = dict.fromkeys(map(plain_value, re.sub(r"^c\(|\)$", "", value).split(",")))
        each = [_events(phenotypes, status, False, own)[0] for own in listed]
        return pd.concat(each, axis=1).max(axis=1)
    phenotypes.require_numbers(status)
    if np.isnan(bound := pd.to_numeric(value, errors="coerce")):
        raise InputError(f"{status.name} {sign} needs a number; got {value!r}.")
    return _ORDERINGS[sign](status, bound) * 1.0


def _events(
    phenotypes: Phenotypes, status: pd.Series, allows_causes: bool, event: object
) -> tuple[pd.Series, list[str]]:
    """0 for no event, else the number of the cause; and the causes' names."""
    levels = {level_text(level).lower(): level for level in sorted(status.dropna().unique())}
    pair = next((pair for pair in NO_YES if set(levels) <= set(pair)), None)
    causes = [key for key in levels if not is_censoring(key)]
    if event is not None:
        causes = [level_text(event).lower()] if level_text(event).lower() in levels else []
    elif pair and (pair[1] in levels or pair[0] == "0"):
        causes = [pair[1]]
    elif not allows_causes or not names_censoring(phenotypes, status) or len(causes) > MAX_CAUSES:
        causes = []
    if not causes or any(cause.startswith("-") for cause in causes):
        raise phenotypes.table.error(
            f"cannot tell which of {some(map(level_text, levels.values()), 8)} is the event"
            + ("" if event is None else f"; {event!r} is not there")
            + ". Code it 0 and 1, or set event."
            + f" {HOW_TO_CENSOR} to fit several causes." * (allows_causes and event is None),
            column=status.name,
        )
    code = {levels[cause]: float(i) for i, cause in enumerate(causes, 1) if cause in levels}
    names = [f"{status.name} = {level_text(levels.get(cause, cause))}" for cause in causes]
    number, found = status.factorize()
    causes_of = np.array([*(code.get(level, 0.0) for level in found), 0.0])
    return pd.Series(causes_of[number], status.index, name=status.name), names
