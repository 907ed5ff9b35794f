"""Where caches go. An install may be read-only, and a job may have no home."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def is_trusted(status: os.stat_result) -> bool:
    """Whether nobody could have written this but the user, or one who can change pykir itself."""
    if sys.platform == "win32":  # no owners to compare, and each user has a temporary folder
        return True
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or stat.S_ISLNK(status.st_mode)
    return not is_shared and status.st_uid in (os.geteuid(), 0, _PACKAGE.stat().st_uid)


def find_temporary_folder() -> None:
    """For this process and its workers. A read-only container can write to its memory alone."""
    try:
        tempfile.gettempdir()
    except OSError:
        os.environ["TMPDIR"] = "/dev/shm"


def _places(chosen: str) -> Iterator[Path]:
    if chosen:
        yield Path(chosen) / "pykir"
    else:
        yield _PACKAGE / "__pycache__" / "kernels"
        variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
        with suppress(RuntimeError):  # no home
            yield Path(os.environ.get(variable) or Path.home() / ".cache") / "pykir"
    user = "" if sys.platform == "win32" else f"-{os.geteuid()}"
    find_temporary_folder()
    with suppress(OSError):
        yield Path(tempfile.gettempdir()) / f"pykir{user}"


def cache_folders(chosen: str = "", create: bool = False) -> Iterator[Path]:
    """The trusted ones, best first. Writing to any of them may still fail."""
    for folder in _places(chosen):
        try:
            if create:
                folder.mkdir(0o755, parents=True, exist_ok=True)
            status = folder.lstat()
        except OSError:
            continue
        if stat.S_ISDIR(status.st_mode) and is_trusted(status):
            yield folder


def house_matplotlib() -> None:
    """Before it is imported. Without folders of its own it would warn, and list the fonts anew in
    each run."""
    if "matplotlib" in sys.modules:
        return
    home, chosen = Path(os.path.expanduser("~")), os.environ.get("MPLCONFIGDIR")
    if chosen or sys.platform != "linux":
        usual = [Path(chosen or home / ".matplotlib")]
    else:
        usual = [
            Path(os.environ.get(f"XDG_{name.upper()}_HOME") or home / f".{name}", "matplotlib")
            for name in ("config", "cache")
        ]
    if not all(map(_can_hold_files, usual)):
        for folder in filter(_can_hold_files, cache_folders(create=True)):
            os.environ["MPLCONFIGDIR"] = str(folder)
            return


def _can_hold_files(folder: Path) -> bool:
    nearest = next(filter(os.path.lexists, [folder, *folder.parents]), folder)
    return (
        "~" not in folder.parts and os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)
    )
