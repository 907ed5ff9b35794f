"""Which column of a table holds the ids of the people whose calls were read."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pykir.calls.tables import Table
from pykir.core.errors import some

_ID_WORDS = r"(ids?|no|nr|num|number|code|name)"
_ANYONE = ("", "sample", "subject", "person", "individual", "i", "index", "x", "unnamed0")
_ROLES = {"donor": "donor", "patient": "patient", "recipient": "patient", "upn": "patient"}


def _stem(header: str) -> str:
    """Whose ids it names: `Donor ID` and `donor_no` are `donor`, and `sample_id` is nobody's."""
    stem = re.sub(rf"^{_ID_WORDS}|{_ID_WORDS}$", "", re.sub(r"[\W_]", "", header.lower()))
    return "" if stem in _ANYONE or stem.isdigit() else _ROLES.get(stem, stem)


def _is_row_names(header: str) -> bool:
    return bool(re.fullmatch(r"|index|X|Unnamed: 0|\.\.\.1", header))


def _names_people(header: str) -> bool:
    is_id = re.search(r"(^|[\W_])(?i:id)($|[\W_])|[a-z]I[Dd]$", header)
    return bool(is_id) or (_stem(header) in ("", *_ROLES) and not _is_row_names(header))


def column_of_ids(table: Table, ids: pd.Index, header: str | None) -> int:
    """The column with the `header` that the calls' ids had. Failing that, the only one that holds
    such ids; but a number may be anyone's, so its header must not then suggest someone else's."""
    own = table.first_of(header.lower()) if header else None
    if header and own is not None and _stem(header):
        return table.find(header)
    texts = pa.array(ids, pa.large_string())
    are_numbers = bool(pc.any(pc.utf8_is_decimal(texts)).as_py())
    found = _holding(table, texts, are_numbers, own)
    if not found:
        return table.id_column() if own is None else own
    most = [i for i in found if found[i] == max(found.values())]
    if header and own in most:
        return table.find(header)
    theirs = _stem(header or "")
    if len(same := [i for i in found if theirs and _stem(table.headers[i]) == theirs]) == 1:
        return same[0]
    name = table.headers[most[0]]
    is_another_role = theirs in _ROLES and _stem(name) in _ROLES
    is_doubtful = are_numbers and (_stem(name) or (_is_row_names(name) and theirs))
    if len(found) == 1 and own is None and not (is_another_role or is_doubtful):
        return table.id_column() if are_numbers and _is_row_names(name) else most[0]
    source = f"came from column {header!r}, and here " if header else ""
    raise table.error(
        f"cannot tell which column holds the calls' ids. They {source}match numbers or names in "
        f"{some(repr(table.headers[i]) for i in found)}. Name it with phenotype_id "
        "(for logic regression, id_column)."
    )


def _holding(table: Table, ids: pa.Array, are_numbers: bool, own: int | None) -> dict[int, int]:
    """Column → how many of the ids it has, without copies of a column. Ages and counts would
    match ids that are numbers, so for those only the headers of ids are tried, or the first."""
    every = range(len(table.headers))
    named = [i for i in every if i == own or _names_people(table.headers[i])]
    found: dict[int, int] = {}
    for i in sorted((named or [0]) if are_numbers else every, key=lambda i: i != own):
        cells = table.columns[i]
        count = len(ids) if cells.equals(ids) else pc.sum(pc.is_in(ids, cells)).as_py()
        if i == own and count == len(ids):  # no other can hold more
            return {i: count}
        if count and not any(table.columns[i].equals(table.columns[k]) for k in found):
            found[i] = count
    return found
