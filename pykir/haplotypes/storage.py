"""Saved fits and panels, as Parquet and JSON."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pykir.calls.genotypes import Genotype, LocusCalls
from pykir.core.errors import InputError
from pykir.core.folders import PathLike
from pykir.core.output import write_json
from pykir.haplotypes.diplotypes import Diplotypes
from pykir.haplotypes.estimate import Estimate
from pykir.haplotypes.posterior import Posterior
from pykir.haplotypes.reference import Reference
from pykir.haplotypes.states import Locus
from pykir.numerics.ragged import offsets_of

FORMAT_VERSION, PANEL_VERSION = 3, 1
_PANEL_NUMBERS = ("copies", "presence", "information")
_PANEL_PLAIN = ("groups", "people", "order", "converged", "settings")
_SCALARS = ("log_likelihood", "converged", "iterations", "order")


def write(fit: Estimate, folder: Path) -> None:

    posterior, pairs = fit.posterior, fit.posterior.pairs

    tables = {
        "haplotypes": _state_columns(posterior.haplotypes)
        | {name: getattr(posterior, name) for name in ("frequency", "pseudo_counts")},
        "pairs": {name: getattr(pairs, name) for name in ("first", "second", "factor")}
        | {"probability": posterior.probability},
        "patterns": {name: getattr(posterior, name) for name in ("group", "in_em", "discarded")}
        | {"pairs": pairs.sizes},
        "people": {"id": fit.ids.to_series(), "pattern": posterior.pattern}
        | {f"call_{i}": locus.index for i, locus in enumerate(fit.calls or ())},
    }
    for name, columns in tables.items():
        _write_table(columns, folder / f"fit-{name}.parquet")
    frames = {"conflicts": fit.conflicts, "starts": fit.starts}
    description = {
        "format": "pykir-reconstruction",
        "format_version": FORMAT_VERSION,
        "loci": list(map(_described, fit.locus_states)),
        **{
            name: getattr(fit, name) for name in ("groups", "settings", "notes", "outcome_informed")
        },
        **{name: getattr(posterior, name) for name in _SCALARS},
        "constants": posterior.constants,
        "calls": [locus.calls for locus in fit.calls or ()],
        **{name: None if f is None else f.to_dict("list") for name, f in frames.items()},
    }
    write_json(description, folder / "fit.json")


def _described(locus: Locus) -> dict[str, Any]:
    return {field.name: getattr(locus, field.name) for field in fields(locus)}


def write_panel(panel: Reference, folder: Path) -> None:
    numbers = {name: getattr(panel, name) for name in _PANEL_NUMBERS}
    _write_table(_state_columns(panel.haplotypes) | numbers, folder / "panel-haplotypes.parquet")
    description = {"format": "pykir-panel", "format_version": PANEL_VERSION}
    description |= {"loci": list(map(_described, panel.locus_states))}
    write_json(
        description | {name: getattr(panel, name) for name in (*_PANEL_PLAIN, "constants")},
        folder / "panel.json",
    )


def read(folder: PathLike) -> Estimate | Reference:
    path = Path(folder).expanduser()
    kind = next((name for name in ("fit", "panel") if (path / f"{name}.json").is_file()), None)
    if kind is None:
        raise InputError(f"{folder} is not a saved fit or panel: it has no fit.json or panel.json.")
    newest, reader = (FORMAT_VERSION, _read_fit) if kind == "fit" else (PANEL_VERSION, _read_panel)
    try:
        description = json.loads((path / f"{kind}.json").read_text("utf-8"))
        version = description["format_version"]
        if version <= newest:
            return reader(path, description)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise InputError(f"{folder}: this saved {kind} is damaged ({error}).") from None
    raise InputError(f"{folder} is in format {version}, from a newer pykir. Upgrade to open it.")


def _state_columns(haplotypes: np.ndarray) -> dict[str, np.ndarray]:
    return {f"state_{i}": column for i, column in enumerate(haplotypes.T)}


def _write_table(columns: dict[str, Any], path: Path) -> None:
    pq.write_table(pa.table(columns), path, write_page_checksum=True)


def _array(table: pa.Table, name: str) -> Any:
    return np.array(table[name].to_numpy())


def _population(
    table: pa.Table, description: dict
) -> tuple[list[Locus], np.ndarray, np.ndarray | None]:
    """The loci, the haplotypes' states, and the estimator's constants."""
    loci = [
        Locus(**locus | {"states": [tuple(state) for state in locus["states"]]})
        for locus in description["loci"]
    ]
    states = np.column_stack([_array(table, f"state_{i}") for i in range(len(loci) + 1)])
    # Kernels do not check their indices, so files of different fits must not get that far.
    sizes, settings = (
        [len(description["groups"]), *(len(x.states) for x in loci)],
        description["settings"],
    )
    is_whole = sorted(description["order"]) == sorted(locus.name for locus in loci) and {
        "method",
        "seed",
        "reading",
    } <= set(settings)
    if not is_whole or (states.max(axis=0) >= sizes).any():
        raise ValueError("its files do not belong together")
    return (
        loci,
        states,
        np.array(description["constants"]) if description.get("constants") else None,
    )


def _read_panel(path: Path, description: dict) -> Reference:
    table = pq.read_table(path / "panel-haplotypes.parquet", page_checksum_verification=True)
    loci, states, constants = _population(table, description)
    numbers = {name: _array(table, name) for name in _PANEL_NUMBERS}
    plain = {name: description[name] for name in _PANEL_PLAIN}
    return Reference(loci, haplotypes=states, constants=constants, **numbers, **plain)


def _read_fit(path: Path, description: dict) -> Estimate:
    haplotypes, pairs, patterns, people = (
        pq.read_table(path / f"fit-{name}.parquet", page_checksum_verification=True)
        for name in ("haplotypes", "pairs", "patterns", "people")
    )

    loci, states, constants = _population(haplotypes, description)
    if description["format_version"] == 1:  # smoothing gave each haplotype half a copy
        half = np.full(len(states), 0.5 * bool(description.get("smoothing")))
        haplotypes = haplotypes.append_column("pseudo_counts", [half])
    offsets = offsets_of(_array(patterns, "pairs"))
    posterior = Posterior(
        haplotypes=states,
        pseudo_counts=_array(haplotypes, "pseudo_counts"),
        frequency=_array(haplotypes, "frequency"),
        pairs=Diplotypes(offsets, *(_array(pairs, n) for n in ("first", "second", "factor"))),
        probability=_array(pairs, "probability"),
        pattern=_array(people, "pattern"),
        **{name: _array(patterns, name) for name in ("group", "in_em", "discarded")},
        **{name: description[name] for name in _SCALARS},
        constants=constants,
    )
    ends = np.concatenate([posterior.pairs.first, posterior.pairs.second])
    if (
        offsets[-1] != len(pairs)
        or posterior.pattern.max() != len(patterns) - 1
        or not 0 <= ends.min() <= ends.max() < len(haplotypes)
    ):
        raise ValueError("its files do not belong together")
    conflicts, starts = (description[name] for name in ("conflicts", "starts"))
    return Estimate(
        pd.Index(people["id"].to_pandas(), name="id"),
        loci,
        description["groups"],
        posterior,
        description["settings"],
        description["notes"],
        None if conflicts is None else pd.DataFrame(conflicts),
        None if starts is None else pd.DataFrame(starts),
        description["outcome_informed"],
        _calls(description, people) if description.get("calls") else None,
    )


def _calls(description: dict, people: pa.Table) -> list[LocusCalls]:
    def as_tuples(value: Any) -> Any:
        return tuple(map(as_tuples, value)) if isinstance(value, list) else value

    found = []
    for i, (locus, own) in enumerate(zip(description["loci"], description["calls"], strict=True)):
        calls = [tuple(Genotype(*genotype) for genotype in call) for call in as_tuples(own)]
        index = _array(people, f"call_{i}")
        if not 0 <= index.min() <= index.max() < len(calls):
            raise ValueError("its files do not belong together")
        found.append(LocusCalls(locus["name"], calls, index))
    return found
