"""Progress on a console, in a notebook and in a log. None of it goes to standard output."""

import os
import shutil
import sys
from html import escape
from multiprocessing import current_process
from typing import Any

from pykir.core.reticulate import r_host

_BAR = 16  # characters
_FIRST_LINE, _LONGEST_GAP = 10.0, 600.0  # seconds


class Display:
    """Shows nothing."""

    def show(self, text: str, share: float | None, elapsed: float, is_compiling: bool) -> None:
        pass

    def clear(self) -> None:
        pass


class Console(Display):
    """One line, rewritten. It has no escape codes, which R's consoles would print."""

    width = 0

    def show(self, text: str, share: float | None, elapsed: float, is_compiling: bool) -> None:
        if share is None or is_compiling:
            sign = "|/-\\"[int(5 * elapsed) % 4]
        else:
            sign = f"[{'=' * int(share * _BAR):{_BAR}}]"
        line = f"{sign} {text}"[: _columns() - 1]
        _write(f"\r{line:{self.width}}")
        self.width = len(line)

    def clear(self) -> None:
        _write(f"\r{'':{self.width}}\r")


class Notebook(Display):
    handle: Any = None

    def show(self, text: str, share: float | None, elapsed: float, is_compiling: bool) -> None:
        value = "" if share is None else f' value="{share:.3f}"'
        content = {"text/plain": text, "text/html": f"<progress{value}></progress> {escape(text)}"}
        if self.handle:
            self.handle.update(content, raw=True)
        else:
            self.handle = sys.modules["IPython.display"].display(content, raw=True, display_id=True)

    def clear(self) -> None:
        if self.handle:
            self.handle.update({"text/plain": "", "text/html": ""}, raw=True)


class Log(Display):
    """Whole lines, ever more rarely."""

    due = _FIRST_LINE
    has_told_of_compiling = False

    def show(self, text: str, share: float | None, elapsed: float, is_compiling: bool) -> None:
        if is_compiling and not Log.has_told_of_compiling:
            Log.has_told_of_compiling = True
            _write("pykir: compiling for this machine; later runs reuse it.\n")
        if elapsed >= self.due:
            self.due = elapsed + min(elapsed, _LONGEST_GAP)
            _write(f"pykir: {text}\n")


def is_worker() -> bool:
    """Its parent shows the progress."""
    return current_process().name != "MainProcess"


def display_here() -> Display:
    is_off = os.environ.get("PYKIR_PROGRESS", "").lower() in ("0", "false", "no", "off")
    if is_off or sys.stderr is None or is_worker():
        return Display()
    if (r := r_host()) is not None:
        if r['isFALSE(getOption("pykir.progress"))']:
            return Display()
        if r['interactive() && !isTRUE(getOption("knitr.in.progress"))']:
            return Console()
    elif "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return Notebook()
    return Console() if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else Log()


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (AttributeError, OSError, ValueError):
        return shutil.get_terminal_size().columns


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
