"""A table whose rows point at a donor's calls, and at the HLA of donor and recipient."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pykir.calls.genotypes import Genotypes
from pykir.calls.reader import read_calls
from pykir.calls.tables import Source, Table, distinct, read_table
from pykir.core.errors import InputError, some
from pykir.haplotypes.reconstruction import Reconstruction
from pykir.numerics.ragged import distinct_rows
from pykir.outcome.design.ids import column_of_ids
from pykir.outcome.design.links import Ligands, Links, ligands_of_typing
from pykir.outcome.design.phenotypes import Phenotypes
from pykir.outcome.design.response import Response, has_intervals, response
from pykir.region.genes import known_gene
from pykir.scores.allele_sets import Unsupported
from pykir.scores.expectation import Hla, read_hla
from pykir.scores.ligand_alleles import LIGANDS, SIDES, locus_of

_HEADS = {"donor": "donor", "recipient": "(?:recipient|patient)"}
_ANSWERS = dict.fromkeys(("0", "0.0", "no", "n", "false"), 0.0)
_ANSWERS |= dict.fromkeys(("1", "1.0", "yes", "y", "true"), 1.0)


@dataclass
class _NumberedTable(Table):
    """Its messages name the row, since a person may have several."""

    labels: pd.Index = field(default_factory=lambda: pd.Index([]))

    def error(self, problem: str, person: object = None, column: str | None = None) -> InputError:
        if person not in self.labels:
            return super().error(problem, person, column)
        name = re.sub(r" ?\(?\brow \d+\)?$", "", str(person))
        place = f"{self.name}, data row {self.labels.get_loc(person) + 1}"
        return Table(place + f" ({name})" * bool(name), [], []).error(problem, None, column)


@dataclass(kw_only=True)
class Transplants(Phenotypes):
    """`ids` label the rows. Columns such as `recipient.C1` are read from HLA."""

    donor_ids: pd.Index
    recipient_ids: pd.Index | None = None
    hla: dict[str, Genotypes | Reconstruction] = field(default_factory=dict)  # by role
    outcome: Response | None = None  # if it alone tells a second transplant from a repeated row
    _from_columns: dict[str, tuple[Genotypes, pd.Index]] = field(default_factory=dict)
    _ligands: dict[tuple[str, ...], Ligands] = field(default_factory=dict)

    @property
    def donors(self) -> pd.Index:
        return self.donor_ids

    def require(self, name: str) -> None:
        role = _role_of(name)
        if not role:
            super().require(name)
        elif self._is_from_hla(name):
            loci, gene = self._typing(role)[0].loci, locus_of(name)
            if gene not in map(known_gene, loci):
                raise Unsupported(f"{name} needs HLA-{gene}; the typing has only {some(loci)}.")
        elif not self._ready(name):
            gene = f"{role}_{locus_of(name)}"
            raise Unsupported(
                f"{name} needs the {role}'s HLA. Give {role}_hla, typed columns such as {gene}_1 "
                f"and {gene}_2, or a column {name.replace('.', '_')} of 0 and 1."
            )

    def column(
        self, name: str, as_labels: bool = False, known: Collection[str] | None = None
    ) -> pd.Series:
        """Of a ligand that is uncertain, the mean. `links` has its distribution."""
        if self.outcome and name == self.outcome.status:  # a prediction may repeat rows
            self._refuse_repeated_rows(self.outcome)
        if not _role_of(name):
            return super().column(name, as_labels, known)
        self.require(name)
        if self._is_from_hla(name):
            together = next((key for key in self._ligands if name in key), (name,))
            return pd.Series(self._ligands_of(together).mean(name), self.ids, name=name)
        header = self._ready(name) or name
        given = super().column(header, True, ())
        values = given.astype(object).str.lower().map(_ANSWERS).astype(float).rename(name)
        if (unread := values.isna() & given.notna()).any():
            problem = f"a ligand is 0 or 1. If it is uncertain, give {_role_of(name)}_hla instead."
            raise self.refuse(problem, unread, header)
        return values

    def links(self, names: Sequence[str]) -> Links:
        """With the joint distribution of those of these columns that come from HLA."""
        donors, recipients = (
            self._ligands_of(
                tuple(dict.fromkeys(n for n in names if _role_of(n) == r and self._is_from_hla(n)))
            )
            for r in SIDES
        )
        keys = [self.donors, self.transplant_ids, self.recipient_ids, recipients.person]
        codes = np.column_stack([pd.factorize(own)[0] for own in keys if own is not None])
        return Links(codes[:, 0], distinct_rows(codes)[1], (donors, recipients))

    def _refuse_repeated_rows(self, outcome: Response) -> None:
        if self.recipient_ids is None:
            return
        words = re.findall(r"`([^`]+)`|([^\W\d][\w.]*)", " ".join(outcome.times))
        named = (self.table.first_of(quoted or plain) for quoted, plain in words)
        columns = [self.table.find(outcome.status), *(at for at in named if at is not None)]
        keys = [pd.factorize(own)[0] for own in (self.recipient_ids, self.donors)]
        keys += [distinct(self.table.columns[at])[1] for at in columns]
        case = distinct_rows(np.column_stack(keys))[1]
        if (repeats := pd.Index(case).duplicated() & (self.recipient_ids != "")).any():
            row = repeats.argmax()
            raise self.table.error(
                f"this repeats data row {np.argmax(case == case[row]) + 1}: the same recipient, "
                f"donor ({self.donors[row]}) and outcome. Remove it; or, if it is a second "
                "transplant, give each row its own transplant_id.",
                self.ids[row],
            )

    def _is_from_hla(self, name: str) -> bool:
        role = _role_of(name)
        return role in self.hla or (not self._ready(name) and bool(self._typed(role)))

    def _ready(self, name: str) -> str | None:
        """The header of the column that holds this as it is."""
        role, _, ligand = name.partition(".")
        pattern = re.compile(rf"{_HEADS[role]}[ ._-]?{re.escape(ligand)}", re.IGNORECASE)
        found = [h for h in self.table.headers if pattern.fullmatch(h)]
        found = [h for h in found if h not in self._typed(role)]
        return name if name in found else next(iter(found), None)

    def _typed(self, role: str) -> dict[str, str]:
        """The headers of a role's alleles → those that `read_calls` knows. `donor_C1` may be a
        ligand or the first allele; its cells tell."""
        pattern = rf"(?i){_HEADS[role]}[ ._-]*(?:HLA[ ._-]*)?([ABC])(?:[ ._-]*([12]))?"
        return {
            header: f"HLA-{own[1].upper()}" + (f"_{own[2]}" if own[2] else "")
            for header, cells in zip(self.table.headers, self.table.columns, strict=True)
            if (own := re.fullmatch(pattern, header))
            and any(re.search(r"[*:]|^\d{3}", text) for text in distinct(cells)[0])
        }

    def _ligands_of(self, names: tuple[str, ...]) -> Ligands:
        if not names:
            return Ligands.none(len(self.ids))
        if names not in self._ligands:
            role = _role_of(names[0])
            hla, ids = self._typing(role)
            found, people = ligands_of_typing(hla, names)
            person = people.get_indexer(ids)
            if (person < 0).all():
                raise self.table.error(
                    f"none of its {role}s ({some(ids, 3)}) has the HLA for {some(names)}; those "
                    f"who were typed are {some(hla.ids, 3)}."
                )
            self._ligands[names] = replace(found, person=person)
        return self._ligands[names]

    def _typing(self, role: str) -> tuple[Genotypes | Reconstruction, pd.Index]:
        """The HLA calls of a role, and each row's id among them."""
        ids = self.donors if role == "donor" else self.recipient_ids
        if role in self.hla:
            if ids is None:
                raise self.table.error("name its column of recipients' ids with recipient=.")
            return self.hla[role], ids
        if role in self._from_columns:
            return self._from_columns[role]
        ids = next(own for own in (ids, self.transplant_ids, self.ids) if own is not None)
        ids = ids.where(ids != "", self.ids)
        cells = {
            locus: self.table.columns[self.table.find(header)].to_numpy(zero_copy_only=False)
            for header, locus in self._typed(role).items()
        }
        typed = pd.DataFrame({"id": ids} | cells).drop_duplicates()
        if (differs := typed["id"].duplicated()).any():
            problem = f"{role} {typed['id'][differs].iloc[0]} has other HLA in an earlier row."
            raise self.table.error(problem, self.ids[differs.idxmax()])
        try:
            self._from_columns[role] = read_calls(typed), ids
        except InputError as error:
            reason = str(error).removeprefix("the data frame")
            raise InputError(f"{self.table.name}, the {role}s' HLA{reason}") from None
        return self._from_columns[role]


def _role_of(name: str) -> str:
    role, _, ligand = name.partition(".")
    return role if ligand in LIGANDS and role in SIDES else ""


def read_transplants(
    source: Source | Table,
    fit: Reconstruction,
    phenotype_id: str | None = None,
    donor: str | None = None,
    recipient: str | None = None,
    donor_hla: Hla | None = None,
    recipient_hla: Hla | None = None,
    *,
    formula: str = "",
) -> Transplants:
    """Without `donor`, the rows are the people of `fit`. They may then repeat only as intervals of
    follow-up."""
    table = source if isinstance(source, Table) else read_table(source)

    repeats = has_intervals(formula)

    def cells(at: int) -> pd.Index:
        return pd.Index(table.columns[at].to_pandas(), name="id")

    usual = table.first_of("recipient_id", "recipient.id", "patient_id", "recipient", "patient")
    of_recipient = table.find(recipient) if recipient is not None else usual
    at: int | None
    if donor is None:
        own = fit.settings.get("id_column")
        at = table.find(phenotype_id) if phenotype_id else column_of_ids(table, fit.ids, own)
        donors = ids = table.ids(at, unique=False)
        if not repeats:
            advice = (
                f"If the rows are transplants that share a donor, set donor={table.headers[at]!r}."
            )
            _refuse_repeats(table, at, f"{advice} If ids are elsewhere, set phenotype_id.")
    else:
        of_donor = table.find(donor)
        at = table.find(phenotype_id) if phenotype_id else table.first_of("transplant_id", "id")
        at = of_recipient if at is None or (at == of_donor and not phenotype_id) else at
        donors, ids = (
            pd.Index(cells(of_donor), name=table.headers[of_donor]),
            None if at is None else cells(at),
        )
        if at is not None and at != of_recipient and not donors.equals(ids):
            if not repeats:
                _refuse_repeats(
                    table, at, "A transplant has one row, unless it has a start and stop."
                )
            elif of_recipient is not None and not phenotype_id and cells(at).is_unique:
                ids = cells(at := of_recipient)  # those were the ids of intervals
    labels = _labels(donors if ids is None else ids)
    if donor is not None or repeats:
        parts = table.name, table.headers, table.columns, table.notes, table.levels
        table = _NumberedTable(*parts, labels, separator=table.separator)
    typed = zip(SIDES, (donor_hla, recipient_hla), strict=True)
    may_repeat = not repeats and isinstance(formula, str) and (ids is None or not ids.is_unique)
    return Transplants(
        table,
        labels,
        None if at is None else table.headers[at],
        donor_ids=donors,
        donor_header=None if donor is None else table.headers[table.find(donor)],
        recipient_ids=None if of_recipient is None else cells(of_recipient),
        transplant_ids=ids if repeats else labels,
        outcome=response(formula.partition("~")[0]) if may_repeat else None,
        hla={role: read_hla(own) for role, own in typed if own is not None},
    )


def _refuse_repeats(table: Table, column: int, advice: str) -> None:
    if len(table.columns[column].unique()) == len(table):
        return
    ids = pd.Index(table.columns[column].to_pandas())
    if len(repeated := ids[ids.duplicated() & (ids != "")]):
        problem = f"this id is repeated. {advice}"
        raise table.error(problem, repeated[0], table.headers[column] or "1")


def _labels(ids: pd.Index) -> pd.Index:
    """Where an id does not tell the row, with its number."""
    if ids.is_unique and "" not in ids:
        return ids.rename("id")
    labels = ids.to_numpy(object, copy=True)
    for i in np.flatnonzero(ids.duplicated(keep=False) | (ids == "")):
        labels[i] = f"{labels[i]} (row {i + 1})" if labels[i] else f"row {i + 1}"
    return pd.Index(labels, dtype=ids.dtype, name="id")
