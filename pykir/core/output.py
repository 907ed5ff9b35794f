"""Writing results whole or not at all. Every file that pykir keeps goes through here."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pykir.core.atomic import exchange, flush, scratch_in
from pykir.core.errors import InputError
from pykir.core.folders import MANIFEST, PAGE, SUMMARY, Holdings, writing
from pykir.core.folders import PathLike as PathLike
from pykir.core.folders import check_folder as check_folder
from pykir.core.version import __version__

# A spreadsheet runs a cell that opens like this, unless it is a plain number.
_FORMULA = r"^(?:[=@\t\r]|[+-].*[^0-9.].*)"
_SEAL = b"<!-- pykir sha256 "


@dataclass
class Draft:
    kind: str | None
    files: Path


_drafts: ContextVar[dict[Path, Draft]] = ContextVar("drafts")


@contextmanager
def together(folder: PathLike, kind: str | None = None) -> Iterator[Draft]:
    """All that is staged for `folder` inside this block is one result, which appears at its end or
    not at all. Its `kind` is by default that of the first part."""
    target, drafts = Path(folder).expanduser(), _drafts.get({})
    if target in drafts:
        yield drafts[target]
        return
    with _writing_in(target) as scratch:
        draft = Draft(kind, Path(tempfile.mkdtemp(dir=scratch)))
        token = _drafts.set(drafts | {target: draft})
        try:
            yield draft
        finally:
            _drafts.reset(token)
        if draft.kind is not None:
            held, paths = Holdings.read(target), sorted(draft.files.iterdir())
            old = held.replaced_by(draft.kind, (path.name for path in paths))
            new = {held.name_for(draft.kind, path.name): path for path in paths}
            _publish(scratch, held, draft.kind, new, old)


@contextmanager
def staged(folder: PathLike, kind: str) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are written.

    They take the place of all files of an unchanged result of this `kind`; all others stay.
    """
    with together(folder) as draft:
        draft.kind = draft.kind or kind
        yield draft.files


def save_result(
    folder: PathLike,
    kind: str,
    tables: Mapping[str, pd.DataFrame | None],
    summary: Mapping[str, Any],
) -> None:
    """Each table that there is as CSV, and `summary.json`."""
    seed = {"seed": summary["settings"]["seed"]} if "settings" in summary else {}
    with staged(folder, kind) as scratch:
        for name, table in tables.items():
            if table is not None:
                write_csv(table, scratch / f"{name}.csv")
        write_json({"version": __version__, **seed, "left_out": [], **summary}, scratch / SUMMARY)


def save_page(path: PathLike, kind: str, page: str) -> None:
    """A report on a result of this `kind`. It may stand anywhere, so it carries its own checksum,
    by which it is known later as pykir's and unchanged."""
    file, content = Path(path).expanduser(), sealed(page.encode())
    file = file.resolve() if file.is_symlink() else file
    with _writing_in(file.parent, path) as scratch:
        (new := scratch / "page").write_bytes(content)
        if file.name == PAGE and PAGE in (held := Holdings.read(file.parent)).entries:
            held.check_file(kind, PAGE)
            _publish(scratch, held, kind, {PAGE: new}, [PAGE])
            return
        flush(new)
        if file.exists():
            _make_way(file, opening=content.partition(b"<title>")[0])
        os.replace(new, file)


def add_file(folder: Path, name: Path, content: bytes) -> None:
    """One of the many files, at `name` within `folder`, that a long job leaves as it goes. It holds
    nobody's data."""
    with writing(folder), scratch_in(folder, is_private=False) as scratch:
        (new := scratch / "file").write_bytes(content)
        flush(new)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(new, folder / name)


@contextmanager
def _writing_in(folder: Path, named: PathLike | None = None) -> Iterator[Path]:
    with writing(named or folder):
        is_new = not check_folder(folder).exists()
        folder.resolve().mkdir(parents=True, exist_ok=True)
        try:
            with scratch_in(folder) as scratch:
                yield scratch
        except BaseException:
            if is_new:
                with suppress(OSError):  # another run has filled it
                    folder.rmdir()
            raise


def _publish(
    scratch: Path, held: Holdings, kind: str, new: dict[str, Path], old: list[str]
) -> None:
    manifest = held.manifest(scratch, kind, new, old)
    listed = [MANIFEST] * (held.folder / MANIFEST).exists()
    exchange(scratch, new | {MANIFEST: manifest}, old + listed)


def sealed(page: bytes) -> bytes:
    """With its checksum, in a last comment."""
    return b"%s%s%s -->\n" % (page, _SEAL, hashlib.sha256(page).hexdigest().encode())


def _make_way(file: Path, opening: bytes) -> None:
    """Refuse all but an unchanged report. One without a checksum may have been edited, and stays
    under another name."""
    is_small = file.is_file() and file.stat().st_size < 2**30
    content = file.read_bytes() if is_small else b""
    body, is_sealed, _ = content.rpartition(_SEAL)
    earlier = file.with_suffix(f".earlier{file.suffix}")
    if not content.replace(b"\r", b"").startswith(opening):
        problem = "exists and is not one of pykir's reports"
    elif not os.access(file, os.W_OK):
        problem = "is read-only"
    elif content == sealed(body):
        return
    elif is_sealed or os.path.lexists(earlier):
        problem = "has changed since pykir wrote it"
    else:
        os.replace(file, earlier)
        return
    raise InputError(f"{file} {problem}. Move it away, or write elsewhere.")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cells: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(cells):
            return cells
        text = cells.astype("string")
        is_formula = text.str.match(_FORMULA).fillna(False)
        return text.mask(is_formula, "'" + text) if is_formula.any() else text

    safe = pd.DataFrame({i: inert(table.iloc[:, i]) for i in range(table.shape[1])}, copy=False)
    header = list(inert(pd.Series(table.columns, dtype=object)))
    safe.to_csv(path, index=False, header=header, chunksize=5_000)


def write_json(content: Mapping[str, Any], path: Path) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, default=lambda value: value.tolist())
    path.write_text(text + "\n", encoding="utf-8")


def filled_tables(result: object, *names: str) -> dict[str, pd.DataFrame]:
    """Those of these attributes that hold a table with rows."""
    return {name: t for name in names if (t := getattr(result, name)) is not None and len(t)}
