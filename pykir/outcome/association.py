"""`Association`: the result of `associate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pykir.calls.genotypes import Genotypes
from pykir.calls.tables import Source, read_table
from pykir.core.display import Displayed, as_text, who_was_left_out
from pykir.core.errors import InputError, as_list, number, one_of, some, whole
from pykir.core.folders import PathLike
from pykir.core.output import filled_tables, save_result, staged
from pykir.core.runtime import single_threaded, track
from pykir.haplotypes.cohort import Groups
from pykir.haplotypes.labels import haplotype_labels
from pykir.haplotypes.reconstruction import Panel, Reconstruction
from pykir.haplotypes.storage import write_panel
from pykir.numerics.significance import false_discovery, holm
from pykir.outcome.design.matching import for_outcome
from pykir.outcome.design.meanings import Meaning
from pykir.outcome.design.model import Column
from pykir.outcome.design.transplants import Transplants, read_transplants
from pykir.outcome.fitting.joint_em import JointFit
from pykir.outcome.fitting.likelihood import Likelihood
from pykir.outcome.fitting.penalized import Folds
from pykir.outcome.inference import imputation
from pykir.outcome.inference.absolute_risk import RiskModel, pooled_risks
from pykir.outcome.inference.coefficients import in_order, labelled, notes
from pykir.outcome.inference.estimates import FLAT, Estimates
from pykir.outcome.inference.informed_posterior import frequency_shift, informed
from pykir.outcome.inference.prediction import (
    after_haplotypes_of,
    like,
    predicted,
    risk_table,
    term_values,
)
from pykir.outcome.inference.stored_model import StoredModel
from pykir.outcome.inference.tests import likelihood_ratio, wald
from pykir.outcome.summary import (
    ROBUST,
    SANDWICH,
    design_cautions,
    firth_caution,
    readable,
    unbounded_caution,
)
from pykir.popgen.divergence import aligned_divergence
from pykir.scores.expectation import Hla, read_hla
from pykir.scores.ligand_alleles import SIDES
from pykir.scores.score import Score

_TEST_COLUMNS = ["locus", "df", "wald", "p_wald", "lr", "p_value"]


@dataclass(frozen=True, repr=False, eq=False)
class Association(Displayed):
    """The result of `associate`: a fitted outcome model."""

    prior: Reconstruction
    panel: Reconstruction | Panel  # what new people are phased against
    table: Transplants
    joint: JointFit
    likelihood: Likelihood | None  # None if penalised

    aliases: dict[Column, list[str]]
    settings: dict[str, Any]
    terms_on: Callable[
        [Reconstruction], list[Score]
    ]  # for a table of haplotypes that extends the fit's
    left_out: pd.DataFrame
    """`id` and `reason`, for everyone who is not in the outcome model."""
    terms: list[Score] = field(default_factory=list)  # as they are coded
    selected: set[str] = field(default_factory=set)  # terms that a search chose, or changed
    unselected: Likelihood | None = None  # the model that the tests are run in
    terms_by_locus: dict[str, list[str]] = field(default_factory=dict)
    meanings: dict[str, Meaning] = field(default_factory=dict)  # by term
    other_headers: list[str] = field(default_factory=list)  # of the phenotypes, beside the ids'
    references: dict[str, str] = field(default_factory=dict)
    pooled: dict[str, list[str]] = field(default_factory=dict)
    """The rare alleles and haplotypes that share a term."""
    notes: list[str] = field(default_factory=list)
    penalty: float | None = None
    folds: Folds | None = None
    cross_validation: pd.DataFrame | None = None
    """For a penalised model: the held-out loss at each λ."""
    imputed: list["Association"] = field(default_factory=list)
    """If imputed tables were pooled: the fit to each."""

    @cached_property
    def columns(self) -> list[Column]:
        """All that were asked for, aliased ones too."""
        model = self.joint.model
        names = [*model.data.covariates, *(term.name for term in self.terms)]
        return sorted([*model.columns, *self.aliases], key=lambda c: (c.cause, names.index(c.term)))

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the calls and outcomes together."""
        return float(self.joint.log_likelihood)

    @property
    def converged(self) -> bool:
        """Whether both this model and its fit converged."""
        return self.joint.converged

    @property
    def n(self) -> int:
        """The number of people, or transplants, in the outcome model."""
        data = self.joint.model.data
        return len(data.y) if self.table.transplant_ids is None else int(data.transplant.max()) + 1

    @property
    def events(self) -> dict[str, int]:
        """The level that was read as the event, or each cause, and how many people had it."""
        data = self.joint.model.data
        return {name: int((data.y == k).sum()) for k, name in enumerate(data.events, 1)}

    @property
    def sigma(self) -> float | None:
        """The maximum-likelihood residual SD of a Gaussian outcome."""
        family, nuisance = self.joint.model.family, self.joint.parameters.nuisance
        return family.dispersion(nuisance) ** 0.5 if family.is_linear else None

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """Each term's estimate per `unit`, as a difference or a log ratio, with its interval and
        p-value. `p_holm` and `p_fdr` adjust over the genetic terms."""
        model, withheld = self.joint.model, self.inference.withheld
        values, remarks = self.inference.tested(self.settings["test"])
        table = labelled(model, self.columns, in_order(values, model, withheld, self.columns))
        tested = np.where([column.is_genetic for column in self.columns], table["p_value"], np.nan)
        table |= {"p_holm": holm(tested), "p_fdr": false_discovery(tested)}
        table["note"] = notes(remarks, self.aliases, self.columns)
        meanings = [self.meanings.get(column.term, ("", "")) for column in self.columns]
        table |= {name: [own[k] for own in meanings] for k, name in enumerate(Meaning._fields)}
        return pd.DataFrame(table)

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals at any level: Wald's, or with Firth's penalty those of the profile likelihood.

        Args:
            level: The intervals' coverage.

        Returns:
            `term`, `ci_low` and `ci_high`, in the rows of `coefficients`.

        Examples:
            >>> cohort = pykir.simulate(n=200).calls
            >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
            >>> narrow = pykir.associate(fit, cohort, "y ~ 1").confint(0.9)
        """
        model, values = (
            self.joint.model,
            self.inference.limits(number("level", level, 0.01, 0.999999)),
        )
        table = labelled(
            model, self.columns, in_order(values, model, self.inference.withheld, self.columns)
        )
        return pd.DataFrame(table).filter(["term", "cause", "ci_low", "ci_high"])

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimates; empty where `coefficients` has no standard error."""
        model, covariance = self.joint.model, self.inference.values[1].copy()
        withheld = model.where(self.inference.withheld.__contains__)
        covariance[withheld] = covariance[:, withheld] = np.nan
        names = [self._label(column) for column in model.columns]
        every = [self._label(column) for column in self.columns]
        return pd.DataFrame(covariance, names, names).reindex(index=every, columns=every)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Per locus, and for all genetic terms: a Wald and a likelihood-ratio test (`p_value`)."""
        if self.unselected is None:
            return pd.DataFrame(columns=[*_TEST_COLUMNS, "p_holm"])
        present = {c.term for c in self.unselected.fit.model.columns if c.is_genetic}
        sets = {k: own for k, v in self.terms_by_locus.items() if (own := sorted(present & set(v)))}
        sets |= {"all": sorted(present)} if present else {}
        rows = [
            {"locus": name} | self.test(terms) for name, terms in track(sets.items(), "Testing")
        ]
        table = pd.DataFrame(rows, columns=_TEST_COLUMNS)
        return table.assign(
            p_holm=holm(table["p_value"].where(table["locus"] != "all").to_numpy(float))
        )

    def test(self, terms: str | list[str]) -> dict[str, float]:
        """Whether any of a set of terms has an effect, on any cause.

        Args:
            terms: As `coefficients` names them.

        Returns:
            `df`; `wald` and its `p_wald`; the likelihood ratio `lr` and its `p_value`.

        Examples:
            >>> cohort = pykir.simulate(n=200).calls
            >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
            >>> result = pykir.associate(fit, cohort, "y ~ 1")
            >>> result.test(list(result.coefficients["term"].tail(2)))["df"]
            2
        """
        if self.unselected is None:
            raise InputError(
                "Penalised terms, and those that were searched for, have no valid test."
            )
        model, names = self.unselected.fit.model, set(as_list(terms))
        known = {column.term for column in model.columns}
        if not names or names - known:
            raise InputError(
                f"Cannot test {some(sorted(names - known))}; there is {some(sorted(known), 12)}."
            )
        tested = model.where(lambda column: column.term in names)
        results = int(tested.sum()), *self._statistics(tested)
        return dict(zip(_TEST_COLUMNS[1:], results, strict=True))

    def _statistics(self, tested: np.ndarray) -> tuple[float, ...]:
        assert self.unselected is not None
        return *self._wald(tested), *likelihood_ratio(self.unselected, tested)

    def _wald(self, tested: np.ndarray) -> tuple[float, float]:
        assert self.unselected is not None
        return wald(self.unselected, tested)

    @cached_property
    def reconstruction(self) -> Reconstruction:
        """The diplotypes given the outcome. No other model accepts them as its fit."""
        posterior = informed(self.joint)
        return replace(self.prior, posterior=posterior, starts=None, outcome_informed=True)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Each haplotype's frequency without and with the outcome."""
        states, before, after = self._frequencies
        labels = haplotype_labels(self.prior.locus_states, states).to_pandas()
        both = {"without_outcome": before, "with_outcome": after, "difference": after - before}
        return pd.DataFrame({"haplotype": labels} | both)

    @property
    def divergence(self) -> float:
        """How far the outcome moved the frequencies: the Kullback-Leibler divergence, in bits."""
        return aligned_divergence(*self._frequencies[1:], len(self.prior.ids))

    @cached_property
    def _frequencies(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return frequency_shift(self.prior.outcome_prior.posterior, self.reconstruction.posterior)

    def impute(self, m: int = 20, seed: int = 0) -> imputation.Imputations:
        """Draw diplotypes given the outcome, for software that needs them certain.

        Args:
            m: The number of imputations.
            seed: For the draws.

        Returns:
            The imputations of the people in the outcome model: `long` has them as a table.

        Examples:
            >>> cohort = pykir.simulate(n=200).calls
            >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
            >>> pykir.associate(fit, cohort, "y ~ 1").impute(5)
            5 imputations of the diplotypes of 200 people
        """
        if self.likelihood is None or self.selected:
            raise InputError(
                "Proper imputation needs a model that was neither penalised nor selected. "
                "Fit the terms that you want by name, and impute from that."
            )
        if self.likelihood.clusters is not None or self.joint.model.family.has_competing:
            raise InputError(
                "Imputation needs a likelihood of independent outcomes. Impute from a model "
                "without cluster(); for Fine and Gray's, from family 'cox' with all causes."
            )
        m, seed = whole("m", m, 2, 1_000), whole("seed", seed, 0, 2**53)
        return imputation.impute(self.prior, self.likelihood, m, seed)

    def save(
        self,
        folder: PathLike,
        imputations: imputation.Imputations | None = None,
        predictions: pd.DataFrame | None = None,
    ) -> None:
        """Keep the results, and the settings that gave them.

        Args:
            folder: Gets the tables as CSV, and a summary. A survival model of listed terms also
                leaves what `rank_donors` needs.
            imputations: From `impute`, to write beside them.
            predictions: From `predict`, likewise.

        Examples:
            >>> cohort = pykir.simulate(n=200).calls
            >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
            >>> pykir.associate(fit, cohort, "y ~ 1").save("effects")
        """
        tables = filled_tables(self, "coefficients", "tests", "comparison", "cross_validation")
        # Only the diplotypes that have not seen the outcome: the others invite using it twice.
        tables |= filled_tables(self.prior, "haplotypes", "diplotypes")
        if imputations:
            tables |= {"imputations": imputations.long, "pooled": imputations.pool()}
        names = "converged", "log_likelihood", "sigma", "penalty", "events", "references", "pooled"
        summary = {
            "settings": self.settings | {"reconstruction": self.prior.settings},
            "people": self.n,
            **{name: getattr(self, name) for name in names},
            "divergence_bits": self.divergence,
            "left_out": self.left_out.to_dict("records"),
            "cautions": self.cautions + self.prior.cautions,
            "notes": self.prior.notes + self.notes,
        }
        with staged(folder, "association") as scratch:
            save_result(folder, "association", tables | {"predictions": predictions}, summary)
            data, is_listed = self.joint.model.data, isinstance(self.settings["terms"], list)
            has_risks = data.family.is_survival and not data.censored_causes
            if has_risks and self.likelihood and is_listed:
                risks = [own.risk_model for own in self.imputed or [self]]
                StoredModel.of(risks, data, self.settings, self.cautions).write(scratch)
                panel = self.panel
                write_panel(panel if isinstance(panel, Panel) else panel.panel(), scratch)

    def predict(
        self,
        phenotypes: Source | None = None,
        type: str = "response",
        *,
        fit: Reconstruction | Panel | None = None,
        calls: Genotypes | None = None,
        groups: Groups = None,
        phenotype_id: str | None = None,
        times: float | Sequence[float] | None = None,
        interval: bool = False,
        level: float = 0.95,
        donor: str | None = None,
        recipient: str | None = None,
        donor_hla: Hla | None = None,
        recipient_hla: Hla | None = None,
    ) -> pd.DataFrame:
        """Predict the outcome, averaging over diplotypes that have not seen the outcome.

        Args:
            phenotypes: The covariates of the people to predict for; by default those in the model.
            type: `response` for the mean, probability or relative hazard; `link` for the linear
                predictor.
            fit: The diplotypes of people who were not in the model's own fit; or a panel, with
                `calls`. An allele that the model has not seen counts as a rare one.
            calls: New people's calls. They are phased against `fit`, by default the model's own.
            groups: Their populations, if that fit has groups.
            phenotype_id: The column of ids; by default the one that the model was matched on.
            times: For a survival model: give the probability of the event by each of these times.
                Where events compete, it must be of all causes, or Fine and Gray's.
            interval: Add `_ci_low` and `_ci_high` to each of those risks.
            level: The intervals' coverage.
            donor: The column that points at the calls; by default the model's, if it is there.
            recipient: The column that points at `recipient_hla`; likewise.
            donor_hla: As for `associate`. Only the model's own donors have its HLA by default.
            recipient_hla: Likewise.

        Returns:
            The predictions, by id. With `times`, a column for each time and cause.

        Examples:
            >>> cohort = pykir.simulate(n=200).calls
            >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
            >>> len(pykir.associate(fit, cohort, "y ~ 1").predict(cohort.head(3)))
            3
        """
        one_of("type", type, ("response", "link"))
        if times is not None and (type == "link" or not self.joint.model.family.is_survival):
            raise InputError("times are for a Cox model, with type 'response'.")
        if interval and (times is None or self.likelihood is None or self.selected):
            raise InputError(
                "Intervals are for risks at given times, from a model that was neither penalised "
                "nor selected."
            )
        level, is_own = number("level", level, 0.01, 0.999999), fit is None and calls is None
        people = for_outcome(fit or (self.prior if is_own else self.panel), calls, groups)
        given = dict(zip(SIDES, (donor_hla, recipient_hla), strict=True))
        hla = {role: read_hla(own) for role, own in given.items() if own is not None}
        table = None
        if phenotypes is not None or hla or not self.joint.model.data.donors.isin(people.ids).all():
            known = (self.table.hla if is_own else {}) | hla
            table = self._rows_of(people, phenotypes, phenotype_id, donor, recipient, known)
        people = people if is_own else after_haplotypes_of(self.prior, people)
        terms, each = self.terms if is_own else self.terms_on(people), list[Any]()
        for own in self.imputed or [self]:
            rows = own.joint.model.data
            rows = rows if table is None else like(rows, table, terms, times is not None)
            values = term_values(people, terms, rows)
            if times is None:
                each.append(predicted(own.joint.model, own.inference.values[0], *values, type))
            else:
                model = own.risk_model if interval else RiskModel.of(own.joint)
                each.append(model.with_errors(values[0], rows.strata, *values[1:], times))
        if times is None:
            names = rows.events if rows.causes > 1 else [type]
            return pd.DataFrame({"id": rows.ids} | dict(zip(names, np.mean(each, 0), strict=True)))
        return risk_table(rows, times, pooled_risks(each, level), interval)

    @cached_property
    @single_threaded()
    def risk_model(self) -> RiskModel:
        """What absolute risks need of a survival model. Of a pooled one, ask each of `imputed`."""
        is_valid = self.likelihood and not self.selected and self.converged
        return RiskModel.of(self.joint, self.likelihood if is_valid else None)

    def _rows_of(
        self,
        people: Reconstruction,
        phenotypes: Source | None,
        phenotype_id: str | None,
        donor: str | None,
        recipient: str | None,
        hla: dict[str, Any],
    ) -> Transplants:
        table = read_table(pd.DataFrame({"id": people.ids}) if phenotypes is None else phenotypes)

        def as_in_model(given: str | None, setting: str) -> str | None:
            used = self.settings[setting]
            return given or (used if used and table.first_of(used.lower()) is not None else None)

        donor, recipient = as_in_model(donor, "donor"), as_in_model(recipient, "recipient")
        if donor or not self.settings["donor"]:
            phenotype_id = as_in_model(phenotype_id, "phenotype_id")
        roles = donor, recipient, hla.get("donor"), hla.get("recipient")
        found = read_transplants(
            table, people, phenotype_id, *roles, formula=self.settings["formula"]
        )
        is_guessed = not (phenotypes is None or phenotype_id or donor or self.settings["donor"])
        if is_guessed and (found.id_header or "").lower() in map(str.lower, self.other_headers):
            raise table.error(
                f"the model was matched on column {self.settings['phenotype_id']!r}, which is not "
                f"there. If {found.id_header!r} now holds those ids, name it with phenotype_id."
            )
        return found

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        which = "EM" if self.joint.model.rows.prior.converged else "reconstruction"
        found = [] if self.converged else [f"The {which} did NOT converge; no inference is given."]
        flat = [self._label(c) for c, why in self.inference.withheld.items() if why == FLAT]
        found += [unbounded_caution(flat)] if flat else []
        if self.converged and self.likelihood and self.likelihood.penalty:
            found.append(firth_caution(self.likelihood))
        return found + design_cautions(self.joint.model, self.likelihood is not None)

    def remarks(self) -> list[str]:
        references = self.references.values()
        found = [f"Compared with: {', '.join(references)}."] if references else []
        found += [f"Pooled into {pool}: {some(own, 6)}." for pool, own in self.pooled.items()]
        if self.penalty is not None:
            zero = int((self.coefficients["estimate"] == 0).sum())
            found.append(
                f"Elastic net at λ = {self.penalty:.3g}: {zero:,} terms are zero and not shown."
            )
        found += [ROBUST] * bool(self.likelihood and self.likelihood.robust)
        is_sandwich = bool(self.likelihood and not self.likelihood.has_ratio_tests)
        return found + [SANDWICH] * is_sandwich + self.notes

    @property
    def _has_wald_tests_only(self) -> bool:
        return bool(self.likelihood and not self.likelihood.has_ratio_tests)

    def overview(self) -> pd.DataFrame:
        table = self.coefficients
        shown = table if self.likelihood else table[table["estimate"] != 0]
        return readable(shown, self.joint.model.family.ratio)

    def __repr__(self) -> str:
        events = "".join(f", {count:,} with {name}" for name, count in self.events.items())
        sigma = "" if self.sigma is None else f", σ {self.sigma:.3f}"
        shown, largest = self.overview(), np.abs(np.subtract(*self._frequencies[1:])).max()
        donors = self.joint.model.data.donors.nunique()
        who = f"transplants from {donors:,} donors" if self.settings["donor"] else "people"
        parts = [
            f"{self.settings['formula']} ({self.settings['family']}): {self.n:,} {who}{events}"
            + ("" if self.imputed else f"\nLog-likelihood {self.log_likelihood:.3f}")
            + sigma,
            as_text(shown) if len(shown) else "No term has an effect to show.",
        ]
        if len(self.tests):
            name, own = (
                ("Wald", "wald") if self._has_wald_tests_only else ("Likelihood-ratio", "lr")
            )
            tests = self.tests[["locus", "df", own, "p_value", "p_holm"]]
            parts.append(f"{name} tests\n{as_text(tests, '.3g')}")
        lines = [
            f"The outcome moves a frequency by {largest:.4f} at most (divergence "
            f"{self.divergence:.2g} bits).",
            *who_was_left_out(self.left_out),
            *self.remarks(),
            *(f"Caution: {caution}" for caution in self.cautions + self.prior.cautions),
        ]
        return "\n\n".join([*parts, "\n".join(lines)])

    @cached_property
    def inference(self) -> Estimates:
        return Estimates(self.joint, self.likelihood, self.selected)

    def _label(self, column: Column) -> str:
        events = self.joint.model.data.events
        return f"{column.term} ({events[column.cause]})" if len(events) > 1 else column.term
