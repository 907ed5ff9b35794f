"""`logic_regression`: the Boolean rules that best explain an outcome."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from pykir.calls.tables import Source
from pykir.core.display import who_was_left_out
from pykir.core.errors import InputError, as_list, number, one_of, warn, whole
from pykir.core.folders import PathLike
from pykir.core.runtime import single_threaded
from pykir.core.workers import worker_count
from pykir.haplotypes.reconstruction import Reconstruction
from pykir.logic.chosen_model import chosen_model, refit_over_draws
from pykir.logic.data.bits import AND, OR
from pykir.logic.data.inputs import read_inputs, scored_columns
from pykir.logic.data.trees import predictors_in
from pykir.logic.model import LogicModel
from pykir.logic.search.annealing import Search
from pykir.logic.search.logicreg import LogicRegSearch
from pykir.logic.selection import diplotype_draws
from pykir.logic.selection.analysis import Analysis, Searcher
from pykir.numerics.families import family_named
from pykir.outcome.design.matching import for_outcome

MAX_TREES, MAX_LEAVES = 32, 64
_OPERATORS = {"both": [AND, OR], "and": [AND], "or": [OR]}
Counts = int | Sequence[int] | None


@single_threaded()
def logic_regression(
    table: Source,
    formula: str,
    predictors: str | Sequence[str] | None = None,
    family: str | None = None,
    trees: Counts = None,
    leaves: Counts = None,
    seed: int = 0,
    *,
    genotypes: PathLike | None = None,
    fit: Reconstruction | None = None,
    terms: str | Sequence[str] = ("genes", "alleles"),
    draws: int = 10,
    test: Source | None = None,
    folds: int = 10,
    groups: str | None = None,
    weights: str | None = None,
    event: object = None,
    missing: str = "draw",
    thresholds: int = 9,
    min_mass: int | None = None,
    operators: str = "both",
    search: str = "anneal",
    chains: int | None = None,
    iterations: int | None = None,
    temperatures: Sequence[float] | None = None,
    backend: str = "native",
    id_column: str | None = None,
    workers: int | None = None,
) -> LogicModel:
    """Find Boolean combinations of predictors that explain an outcome (Kooperberg et al. 2001).

    Args:
        table: Outcomes, covariates and predictors.
        formula: The outcome and separate covariates, as for `associate`.
        predictors: Columns, or patterns such as `rs*`. By default all that have no other use.
        family: `gaussian`, `binomial`, `cox`, `exponential` or `classification`. By default
            one of the first three, by the outcome.
        trees: The most trees; or several numbers to choose from, by default 1 to 3.
        leaves: The most leaves in all trees; or several numbers, by default 1 to 8.
        seed: For the search, folds, draws and permutations.
        genotypes: SNPs to use as predictors: PLINK's `.bed`, `.ped` or `.raw`, or a VCF.
        fit: A reconstruction, whose diplotypes give the predictors in `terms`.
        terms: `genes`, `alleles`, `pairs` (of genes on one chromosome), `features`, names,
            scores or published models.
        draws: How many sets of diplotypes are drawn from `fit`. Each is searched.
        test: Independent people, who choose the size in place of cross-validation.
        folds: The number of folds in the cross-validation that chooses the size.
        groups: A column of families, which folds keep together.
        weights: A column of case weights.
        event: The level of the outcome that is the event.
        missing: `draw` a missing predictor from its column's known values, or `drop` the person.
        thresholds: How many quantiles of a continuous predictor are tried as cuts.
        min_mass: The fewest people on either side of a tree. By default 1 for `gaussian` and
            `classification`, else 15 or 5%.
        operators: Those that a tree may use: `both`, `and` or `or`.
        search: `anneal` or `greedy`.
        chains: Independent runs of the annealer; by default 24.
        iterations: The steps of each chain; by default from the size of the problem.
        temperatures: The annealer's first and last temperature, in deviance; by default from a
            greedy search.
        backend: `r` searches with LogicReg.
        id_column: The table's column of ids; by default `id`, `IID` or that of the fit's calls.
        workers: Threads; by default one per core.

    Returns:
        The chosen model: its `trees` and `coefficients`, and the scores of all `sizes`.

    Examples:
        >>> cohort = pykir.simulate("demo", n=100).calls
        >>> fit = pykir.reconstruct(pykir.read_calls(cohort))
        >>> model = pykir.logic_regression(cohort, "y ~ 1", fit=fit, trees=1, leaves=2, draws=2)
        >>> rules = [str(tree) for tree in model.trees]
    """
    settings = {
        k: v
        for k, v in locals().items()
        if k not in ("table", "genotypes", "fit", "test", "workers")
    }
    kind = family_named("gaussian" if family is None else family, for_logic=True)
    one_of("missing", missing, ("draw", "drop"))
    one_of("operators", operators, _OPERATORS)
    for name, low, high in (
        ("seed", 0, 2**53),
        ("draws", 1, 1_000),
        ("folds", 2, 1_000),
        ("thresholds", 1, 1_000),
    ):
        settings[name] = whole(name, settings[name], low, high)
    settings["trees"] = _counts("trees", trees, 3 if kind.is_likelihood else 1, MAX_TREES)
    settings["leaves"] = _counts("leaves", leaves, max(8, *settings["trees"]), MAX_LEAVES)
    settings |= {"predictors": as_list(predictors), "terms": as_list(terms) if fit else []}
    sizes = [(t, n) for t in settings["trees"] for n in settings["leaves"] if t <= n]
    sizes = sizes or [(max(settings["leaves"]),) * 2]
    if not kind.is_likelihood and max(settings["trees"]) > 1:
        raise InputError("Classification has one tree.")
    if fit is not None and (weights or test is not None or kind.logic_only):
        raise InputError("With a fit, family is one that associate takes, without weights or test.")
    searcher = _searcher(settings)

    fit = None if fit is None else for_outcome(fit)
    inputs = read_inputs(table, genotypes, fit, settings)
    as_read = inputs.data.ids
    inputs, found = inputs.with_predictors(settings["thresholds"], settings["seed"])
    data, outcome, kind = inputs.data, inputs.outcome, inputs.data.family
    genetic = None
    if fit is not None and inputs.prior is not None:
        catalogue = diplotype_draws.catalogue_of(fit, inputs.prior.counts)
        own = diplotype_draws.carrier_terms(catalogue, settings["terms"])
        found.notes += dict.fromkeys(catalogue.notes)
        read = data.columns[scored_columns(settings["terms"])]
        genetic = diplotype_draws.Genes(inputs.prior, own, found, read)
        found = genetic.drawn(settings["seed"], 0)
    if not found.names:
        raise inputs.sources.table.people.table.error(
            " ".join(["no predictor varies.", *found.notes])
        )
    usual = 1 if kind.is_linear or not kind.is_likelihood else max(min(15, len(data.y) // 20), 1)
    mass = usual if min_mass is None else whole("min_mass", min_mass, 1, len(data.y) // 2)
    analysis = Analysis(
        outcome,
        found,
        searcher,
        mass,
        np.array(_OPERATORS[operators]),
        settings["seed"],
        worker_count(workers),
    )

    candidates = analysis.by_size(outcome, sizes)
    model = chosen_model(analysis, inputs, candidates, test, genotypes, settings)
    if genetic:
        refit_over_draws(model, analysis, inputs, genetic)
    model.places = data.ids.get_indexer(as_read)
    model.candidates = {
        size: own._replace(values=own.values[:, model.places]) for size, own in candidates.items()
    }
    used = predictors_in(model.trees)
    model.rules = {name: found.rules[name] for name in used}
    model.equivalents = {
        name: found.equivalents[name] for name in used if name in found.equivalents
    }
    warn(model.cautions + who_was_left_out(model.left_out))
    return model


def _counts(name: str, given: Counts, usual: int, most: int) -> list[int]:
    if given is None:
        return list(range(1, usual + 1))
    listed: Any = [given] if isinstance(given, Real | str) or not np.size(given) else given
    return sorted({whole(name, value, 1, most) for value in listed})


def _searcher(settings: dict[str, Any]) -> Searcher:
    one_of("search", settings["search"], ("anneal", "greedy"))
    one_of("backend", settings["backend"], ("native", "r"))
    options = {"method": settings["search"]}
    for name, low in (("chains", 1), ("iterations", 100)):
        if settings[name] is not None:
            options[name] = settings[name] = whole(name, settings[name], low)
    if (heats := settings["temperatures"]) is not None:
        if np.shape(heats) != (2,):
            raise InputError("temperatures are two numbers: the first and the last.")
        options["temperatures"] = tuple(number("temperatures", t, 1e-6, 1e9) for t in heats)
    return (Search if settings["backend"] == "native" else LogicRegSearch)(**options)
