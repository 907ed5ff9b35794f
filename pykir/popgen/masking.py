"""`check`: mask calls that are known, and see how well the reconstruction recovers them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pykir.calls.genotypes import UNKNOWN, Call, Genotype, Genotypes, LocusCalls, gene_of, untyped
from pykir.calls.tables import located
from pykir.core.display import Displayed, as_text
from pykir.core.errors import InputError, number, one_of, silenced, warn, whole
from pykir.core.folders import PathLike
from pykir.core.output import filled_tables, save_result
from pykir.core.runtime import track
from pykir.haplotypes.diplotypes import NO_STATE
from pykir.haplotypes.reconstruct import reconstruct
from pykir.haplotypes.reconstruction import Reconstruction
from pykir.numerics.ragged import distinct_rows

_BINS = [0, 0.2, 0.4, 0.6, 0.8, 0.95, 1 + 1e-9]
_COMMONEST = 0.5  # a locus is polymorphic if no genotype is commoner


@dataclass(frozen=True, repr=False, eq=False)
class Check(Displayed):
    """The result of `check`: how well masked calls were recovered."""

    calls: pd.DataFrame
    """Per masked call: the likeliest genotype's `confidence`, whether it was `right`, `brier`."""
    settings: dict[str, Any]

    @property
    def scores(self) -> dict[str, float]:
        """Over all masked calls: the share recovered, the mean confidence, the Brier score, and the
        share right among those over 95% sure."""
        return _scores(self.calls)

    @property
    def by_locus(self) -> pd.DataFrame:
        """The `scores` of each locus."""
        rows = [{"locus": name} | _scores(own) for name, own in self.calls.groupby("locus")]
        return pd.DataFrame(rows)

    @property
    def calibration(self) -> pd.DataFrame:
        """In bins of confidence: how often the likeliest genotype was right."""
        bins = self.calls.groupby(pd.cut(self.calls["confidence"], _BINS), observed=True)
        table = bins.agg(
            calls=("right", "size"), confidence=("confidence", "mean"), right=("right", "mean")
        )
        return table.reset_index(drop=True)

    def overview(self) -> pd.DataFrame:
        return self.calibration

    def save(self, folder: PathLike) -> None:
        """Keep the results of a check.

        Args:
            folder: Gets the tables as CSV, and a summary.

        Examples:
            >>> pykir.check(pykir.read_calls(pykir.simulate(n=100).calls), draws=1).save("check")
        """
        tables = {"hidden_calls": self.calls} | filled_tables(self, "calibration", "by_locus")
        scores = {name: value for name, value in self.scores.items() if np.isfinite(value)}
        save_result(folder, "check", tables, {"settings": self.settings} | scores)

    def __repr__(self) -> str:
        s = self.scores
        sure = f"{s['right_when_sure']:.1%} of those were right" if s["sure"] else "none to judge"
        tables = (as_text(t, ".3f") for t in (self.calibration, self.by_locus))
        head = (
            f"{s['calls']:,} known calls were masked; {s['recovered']:.1%} were recovered, at a "
            f"mean confidence of {s['confidence']:.1%}. Brier score {s['brier']:.3f}\n"
            f"{s['sure']:.1%} were over 95% sure; {sure}"
        )
        return "\n\n".join([head, *tables])


def _scores(calls: pd.DataFrame) -> dict[str, float]:
    sure = calls["confidence"] > 0.95
    return {
        "calls": len(calls),
        "recovered": calls["right"].mean(),
        "confidence": calls["confidence"].mean(),
        "brier": calls["brier"].mean(),
        "sure": sure.mean(),
        "right_when_sure": calls["right"][sure].mean(),
    }


def check(
    calls: Genotypes,
    share: float = 0.2,
    draws: int = 5,
    seed: int = 0,
    *,
    how: str = "hide",
    **fitting: Any,
) -> Check:
    """Whether a fit's probabilities can be trusted on your own data.

    One certain call at a polymorphic locus is masked in some people, and then recovered.

    Args:
        calls: From `read_calls`.
        share: The share of people who have a call masked, in each draw.
        draws: How many times to mask and reconstruct.
        seed: For the choice of calls, and the fits.
        how: `hide` the call, or `blur` it into an ambiguous call of someone else that allows it.
        fitting: Any options of `reconstruct`.

    Returns:
        The masked `calls`, with their `scores`, `calibration`, and scores `by_locus`.

    Examples:
        >>> result = pykir.check(pykir.read_calls(pykir.simulate(n=100).calls), draws=1)
        >>> table = result.calibration
    """
    if not isinstance(calls, Genotypes):
        raise InputError("check takes the result of read_calls.")
    one_of("how", how, ("hide", "blur"))
    settings = {"share": number("share", share, 1e-6, 1), "draws": whole("draws", draws, 1, 1_000)}
    settings |= {"seed": whole("seed", seed, 0, 2**53)}
    blurred = [_blurred_calls(locus, how) for locus in calls.by_locus]
    eligible = np.array(
        [np.isin(x.index, list(own)) for x, own in zip(calls.by_locus, blurred, strict=True)]
    ).T
    variety = [
        np.bincount(x.index[own]).max(initial=0) / max(own.sum(), 1)
        for x, own in zip(calls.by_locus, eligible.T, strict=True)
    ]
    is_polymorphic = eligible.any(axis=0) & (np.array(variety) <= _COMMONEST)
    eligible &= is_polymorphic if is_polymorphic.any() and how == "hide" else True
    if not eligible.any():
        raise located(calls.source, f"no call is certain enough to {how}.")
    by_id, tables = np.asarray(calls.ids.argsort()), []
    able = by_id[eligible[by_id].any(axis=1)]
    for draw in track(range(int(draws)), "Masking"):
        rng = np.random.default_rng([int(seed), draw])
        people = rng.permutation(able)[: max(round(share * len(calls)), 1)]
        where = (rng.random(eligible[people].shape) * eligible[people]).argmax(axis=1)
        loci = [
            _changed(x, people[where == k], blurred[k], rng) for k, x in enumerate(calls.by_locus)
        ]
        with silenced():
            fit = reconstruct(replace(calls, by_locus=loci), seed=seed, **fitting)
        warn([] if fit.converged else [f"The fit of draw {draw + 1} did NOT converge."])
        rows = [
            _recovered(fit, calls.by_locus[k], k, person)
            for person, k in zip(people, where, strict=True)
        ]
        tables.append(pd.DataFrame(rows).assign(draw=draw + 1))
    return Check(pd.concat(tables, ignore_index=True), fit.settings | settings | {"how": how})


def _certain(call: Call) -> tuple[str, ...] | None:
    copies = call[0].every_copy
    is_open = (
        len(call) > 1 or call[0].more or any(len(c) > 1 or c[0].endswith(UNKNOWN) for c in copies)
    )
    return None if is_open else tuple(sorted(copy[0] for copy in copies))


def _blurred_calls(locus: LocusCalls, how: str) -> dict[int, list[Call]]:
    """Each certain call's stand-ins, as often as people have them."""
    certain = {i: own for i, call in enumerate(locus.calls) if (own := _certain(call)) is not None}
    if how == "hide":
        genes = sorted({gene_of(allele) for allele in locus.alleles})
        return {i: [untyped(*genes)] for i in certain} if len(certain) > 1 else {}
    people, found = np.bincount(locus.index), dict[int, list[Call]]()
    ambiguous = [
        (call, n) for call, n in zip(locus.calls, people, strict=True) if _certain(call) is None
    ]
    for i, alleles in certain.items():
        for call, count in ambiguous:
            if any(_allows(g, alleles) for g in call):
                found.setdefault(i, []).extend([call] * count)
    return found


def _allows(genotype: Genotype, alleles: tuple[str, ...]) -> bool:
    def fits(copies: tuple, left: tuple[str, ...]) -> bool:
        if not copies:
            return not left
        return any(
            a in copies[0] and fits(copies[1:], left[:i] + left[i + 1 :])
            for i, a in enumerate(left)
        )

    return genotype == Genotype(genotype.copies) and fits(genotype.copies, alleles)


def _changed(
    locus: LocusCalls, people: np.ndarray, blurred: dict[int, list[Call]], rng: np.random.Generator
) -> LocusCalls:
    new = [own[rng.integers(len(own))] for own in map(blurred.__getitem__, locus.index[people])]
    index = locus.index.copy()
    index[people] = len(locus.calls) + np.arange(len(people))
    return LocusCalls.of(locus.name, locus.calls + new, index)


def _recovered(fit: Reconstruction, locus: LocusCalls, column: int, person: int) -> dict[str, Any]:
    e, states = fit.posterior, fit.locus_states[column].states
    at = slice(*e.pairs.offsets[e.pattern[person] :][:2])
    ends = e.haplotypes[:, column + 1][np.column_stack([e.pairs.first[at], e.pairs.second[at]])]
    rows, index = distinct_rows(ends)
    probabilities: dict[tuple[str, ...], float] = {}
    for (one, other), probability in zip(
        rows.tolist(), np.bincount(index, e.probability[at]), strict=True
    ):
        if NO_STATE not in (one, other):
            genotype = tuple(sorted(states[one] + states[other]))
            probabilities[genotype] = probabilities.get(genotype, 0.0) + probability
    truth = _certain(locus.calls[locus.index[person]]) or ()
    best = max(probabilities, key=probabilities.__getitem__, default=("collapsed",))
    return {
        "id": fit.ids[person],
        "locus": locus.name,
        "truth": "+".join(truth) or "NEG",
        "likeliest": "+".join(best) or "NEG",
        "confidence": max(probabilities.get(best, 0.0), 1e-12),
        "right": best == truth,
        "brier": 1 - 2 * probabilities.get(truth, 0.0) + sum(c**2 for c in probabilities.values()),
    }
