"""The KIR ligands among a person's HLA alleles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pykir.calls.genotypes import Genotypes, LocusCalls
from pykir.calls.tables import Source, read_table
from pykir.core.errors import InputError, some
from pykir.haplotypes.reconstruction import Reconstruction
from pykir.numerics.ragged import distinct_rows, ranges
from pykir.region.genes import known_gene
from pykir.scores.allele_sets import Unsupported
from pykir.scores.ligand_alleles import C_GENOTYPES, CARRIED, LIGANDS, Lookup, locus_of
from pykir.scores.ligand_distribution import Distribution, of_calls, of_states, together

_SURE = 0.99


def _either(values: list[float]) -> float:
    return 1.0 if 1 in values else float(sum(values))


def _agreed(values: list[float]) -> float:
    return values[0] if all(value == values[0] for value in values) else np.nan


def _pattern(has: Sequence[Any], wanted: Sequence[int]) -> Any:
    """Whether each of `has` (1, 0 or NaN) is as wanted."""
    each = [own if yes else 1 - own for own, yes in zip(has, wanted, strict=True)]
    return np.where(np.any(np.equal(each, 0), axis=0), 0.0, np.prod(each, axis=0))


def _parts(ligand: str) -> tuple[list[str], tuple[int, ...]]:
    """The groups that decide a ligand, and whether the person must have or lack each."""
    if ligand in C_GENOTYPES:
        return ["C1", "C2"], C_GENOTYPES[ligand]
    return [CARRIED[ligand][0]], (1,)


def _from_calls(locus: LocusCalls, lookup: Lookup, ligand: str) -> np.ndarray:
    groups, wanted = _parts(ligand)
    genotypes, has = [g for call in locus.calls for g in call], []
    # A second copy that was not typed may be anything.
    untyped = [[np.nan] * (len(g.every_copy) < 2 or bool(g.more)) for g in genotypes]
    for group in groups:
        copies = {c: _agreed([lookup.has(a, group) for a in c]) for c in locus.distinct_copies}
        each = zip(genotypes, untyped, strict=True)
        has.append(np.array([_either([copies[c] for c in g.every_copy] + u) for g, u in each]))
    values = iter(_pattern(has, wanted).tolist())
    return np.array([_agreed([next(values) for _ in call]) for call in locus.calls])[locus.index]


def _from_fit(fit: Reconstruction, column: int, lookup: Lookup, ligand: str) -> np.ndarray:
    (groups, wanted), has = _parts(ligand), []
    e, states = fit.posterior, fit.locus_states[column].states
    for group in groups:
        held = np.array([*(_either([lookup.has(a, group) for a in s]) for s in states), np.nan])
        one, other = (held[e.haplotypes[:, column + 1]][end] for end in e.pairs[1:3])
        has.append(np.where((one == 1) | (other == 1), 1.0, one + other))
    value = _pattern(has, wanted)
    yes, no = e.per_pattern(value == 1), e.per_pattern(value == 0)
    return (yes / np.where(yes + no >= _SURE, yes + no, np.nan))[e.pattern]


def ligand_states(hla: Genotypes | Reconstruction, names: Sequence[str]) -> pd.DataFrame:
    """The joint distribution of these ligands: `id`, `probability`, and a column of 0 and 1 for
    each name (`C1`, or `recipient.C1`). People are in order, with a row for each combination that
    they may have. An untyped or unlisted allele is drawn from the cohort's."""
    at = {known_gene(name): i for i, name in enumerate(hla.loci)}
    bare = {name: name.rpartition(".")[2] for name in names}
    bits: dict[str, list[str]] = {}  # locus → its groups
    for name, ligand in bare.items():
        if ligand not in LIGANDS:
            raise InputError(f"No ligand is called {name!r}. There is: {some(LIGANDS, 20)}.")
        if (gene := locus_of(ligand)) not in at:
            problem = f"{name} needs HLA-{gene}; the typing has only {some(hla.loci)}."
            raise Unsupported(problem, f"{name.rpartition('.')[0]} HLA-{gene}".strip())
        bits[gene] = list(dict.fromkeys(bits.get(gene, []) + _parts(ligand)[0]))
    masks = _masks_of_calls if isinstance(hla, Genotypes) else _masks_of_fit
    found, pattern = masks(hla, at, bits)  # type: ignore[arg-type]
    for name, ligand in bare.items():
        (groups, wanted), gene = _parts(ligand), locus_of(ligand)
        has = [found[gene].to_numpy() >> bits[gene].index(group) & 1 for group in groups]
        found[f" {name}"] = _pattern(has, wanted)
    keys = ["pattern", *(f" {name}" for name in bare)]
    found = found.groupby(keys, as_index=False)["probability"].sum()
    found["probability"] /= found.groupby("pattern")["probability"].transform("sum")
    offsets = np.searchsorted(found["pattern"], np.arange(pattern.max() + 2))
    spans, rows = ranges(offsets, pattern)
    columns = {"probability": "probability"} | {name: f" {name}" for name in bare}
    each = {name: found[own].to_numpy()[rows] for name, own in columns.items()}
    return pd.DataFrame({"id": hla.ids.repeat(np.diff(spans))} | each)


def _long(distributions: list[Distribution], key: str, gene: str) -> pd.DataFrame:
    rows = [(i, *each) for i, own in enumerate(distributions) for each in own.items()]
    return pd.DataFrame(rows, columns=[key, gene, "share"])


def _split(found: pd.DataFrame, by: pd.DataFrame, key: str) -> pd.DataFrame:
    found = found.merge(by, on=key).drop(columns=key)
    found["probability"] *= found.pop("share")
    return found


def _masks_of_calls(
    hla: Genotypes, at: dict[str | None, int], bits: dict[str, list[str]]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The masks of each pattern of calls, and each person's pattern."""
    loci = {gene: hla.by_locus[at[gene]].as_typed for gene in bits}
    calls, pattern = distinct_rows(np.column_stack([locus.index for locus in loci.values()]))
    found = pd.DataFrame({"pattern": np.arange(len(calls)), "probability": 1.0})
    for (gene, locus), call in zip(loci.items(), calls.T, strict=True):
        found["call"] = call[found["pattern"]]
        each = of_calls(tuple(locus.headcounts), gene, tuple(bits[gene]))
        found = _split(found, _long(each, "call", gene), "call")
    return found, pattern


def _masks_of_fit(
    fit: Reconstruction, at: dict[str | None, int], bits: dict[str, list[str]]
) -> tuple[pd.DataFrame, np.ndarray]:
    e = fit.posterior
    found = pd.DataFrame({"pattern": e.pairs.owner, "probability": e.probability})
    found["pair"], done = np.arange(len(found)), ["pattern"]
    for gene, groups in bits.items():
        states, own = fit.locus_states[at[gene]].states, e.haplotypes[:, at[gene] + 1]
        each = of_states(states, np.bincount(own[1:], e.counts[1:], len(states)), gene, groups)
        own = np.where(own < 0, len(states), own)
        ends, index = distinct_rows(np.column_stack([own[e.pairs.first], own[e.pairs.second]]))
        found["ends"] = index[found["pair"]]
        both = [together([each[one], each[other]]) for one, other in ends.tolist()]
        found = _split(found, _long(both, "ends", gene), "ends")
        done.append(gene)
    found = found[found["probability"] > 0].groupby(done, as_index=False)["probability"].sum()
    return found, e.pattern


def ligands(
    hla: Genotypes | Reconstruction,
    table: Source | None = None,
    pairs: Mapping[str, str] | Source | None = None,
) -> pd.DataFrame:
    """Which KIR ligands each person has, as a receptor matters only beside its ligand.

    Args:
        hla: Calls at HLA-A, B and C, or their reconstruction.
        table: Alleles, then their groups. It takes precedence over the built-in one.
        pairs: Donor → recipient, or a table of the two. The result then has the donors' ids.

    Returns:
        Per person and ligand: 1, 0, or NaN if it cannot be told; from a fit, the probability.
        `unknown` lists the person's alleles whose group is not known.

    Examples:
        >>> import pandas as pd
        >>> hla = pykir.read_calls(pd.DataFrame({"id": ["a"], "HLA-C": ["07:01+04:01"]}))
        >>> pykir.ligands(hla)[["C1", "C2"]].to_numpy(int).tolist()
        [[1, 1]]
    """
    if not isinstance(hla, Genotypes | Reconstruction):
        raise InputError("ligands takes the result of read_calls or of reconstruct.")
    lookup, at = Lookup(table), {known_gene(name): i for i, name in enumerate(hla.loci)}
    found = pd.DataFrame(index=hla.ids)
    for name in LIGANDS:
        gene = locus_of(name)
        if gene in at and isinstance(hla, Genotypes):
            found[name] = _from_calls(hla.by_locus[at[gene]].as_typed, lookup, name)
        elif gene in at and isinstance(hla, Reconstruction):
            found[name] = _from_fit(hla, at[gene], lookup, name)
    if found.columns.empty:
        raise InputError(f"Ligands need HLA-A, B or C; there is only {some(hla.loci)}.")
    found["unknown"] = _unknown(hla, lookup.unknown)
    return (found if pairs is None else _by_donor(found, pairs)).rename_axis("id").reset_index()


def _unknown(hla: Genotypes | Reconstruction, alleles: set[str]) -> np.ndarray:
    listed = np.full(len(hla.ids), "", dtype=object)
    if isinstance(hla, Genotypes):
        for locus in (own.as_typed for own in hla.by_locus):
            own = (
                {a for g in call for c in g.every_copy for a in c} & alleles for call in locus.calls
            )
            listed += np.array(["".join(f" {a}" for a in sorted(s)) for s in own], object)[
                locus.index
            ]
    else:
        copies = hla.posterior.expected_copies()
        for fitted, states in zip(hla.locus_states, hla.posterior.haplotypes.T[1:], strict=True):
            for allele in sorted(alleles.intersection(fitted.alleles)):
                has = np.array([*(allele in state for state in fitted.states), False])[states]
                listed[copies @ has > 1 - _SURE] += f" {allele}"
    return np.array([text.strip() for text in listed], dtype=object)


def _by_donor(found: pd.DataFrame, pairs: Mapping[str, str] | Source) -> pd.DataFrame:
    given = (
        pd.DataFrame(pairs.items(), columns=["donor", "recipient"])
        if isinstance(pairs, Mapping)
        else pairs
    )
    table = read_table(given)
    donors, recipients = table.ids(table.find("donor")), table.ids(table.find("recipient"), False)
    if not recipients.isin(found.index).any():
        raise table.error(f"none of its recipients ({some(recipients, 3)}) has HLA calls.")
    return found.reindex(recipients).set_axis(donors).fillna({"unknown": "no HLA calls"})
