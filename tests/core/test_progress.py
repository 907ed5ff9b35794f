import io
import re
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from pykir.core import progress, progress_displays
from pykir.core.progress import compiling, track, working


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when a test says so."""
    own = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "monotonic", lambda: own.now)
    monkeypatch.setattr(
        progress_displays, "current_process", lambda: SimpleNamespace(name="MainProcess")
    )
    monkeypatch.setattr(progress_displays.Log, "has_told_of_compiling", False)
    monkeypatch.delenv("PYKIR_PROGRESS", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    return own


def loop(clock, steps, seconds, description="Phasing"):
    for _ in track(range(steps), description):
        clock.now += seconds


def on_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    return sys.stderr


def test_a_terminal_has_one_line_which_is_erased(clock, monkeypatch, capsys):
    terminal = on_terminal(monkeypatch)
    loop(clock, 4, 2)
    lines = terminal.getvalue().split("\r")
    assert "[========        ] Phasing 2/4, 0:04, about 0:04 left" in map(str.strip, lines)
    assert lines[-2].isspace() and len(lines[-2]) >= len(lines[-3].rstrip())
    assert "\n" not in terminal.getvalue() and not capsys.readouterr().out


def test_short_work_shows_nothing(clock, monkeypatch):
    terminal = on_terminal(monkeypatch)
    for _ in range(5):
        loop(clock, 9, 0.1)
    assert terminal.getvalue() == ""


def test_a_log_gets_ever_fewer_whole_lines(clock, capsys):
    loop(clock, 3_600, 1)
    shown = capsys.readouterr()
    lines = shown.err.splitlines()
    assert lines[0] == "pykir: Phasing 10/3,600, 0:10, about 59:50 left"
    assert 5 < len(lines) < 15 and "\r" not in shown.err and not shown.out


def test_the_outermost_loop_has_the_bar(clock, monkeypatch):
    terminal = on_terminal(monkeypatch)
    with working("Checking"):
        for _ in track(range(2), "Masking"):
            loop(clock, 7, 1)
    assert set(re.findall(r"\] ([^,]*),", terminal.getvalue())) == {
        f"Checking: Masking {done}/2" for done in range(2)
    }


def test_the_line_moves_while_one_step_lasts(clock, monkeypatch):
    terminal = on_terminal(monkeypatch)
    with working("Reading"):
        clock.now, end = 61, time.monotonic() + 20
        while not terminal.getvalue() and time.monotonic() < end:
            time.sleep(0.01)
    assert "Reading, 1:01" in terminal.getvalue()


def test_a_log_is_told_once_of_compiling(clock, capsys):
    for _ in range(3):
        with compiling("search"):
            pass
    assert capsys.readouterr().err.count("compiling for this machine") == 1


def test_it_can_be_silenced(clock, monkeypatch, run, capsys):
    monkeypatch.setenv("PYKIR_PROGRESS", "1")
    assert run("--no-progress", "fit", "--help") == 0
    with compiling("search"):
        loop(clock, 99, 9)
    assert capsys.readouterr().err == ""


def test_an_error_or_a_closed_stream_leaves_nothing_open(clock, monkeypatch):
    terminal = on_terminal(monkeypatch)
    with pytest.raises(ZeroDivisionError):
        for k in track([2, 1, 0], "Dividing"):
            clock.now += 2 / k
    assert terminal.getvalue().endswith(" \r")
    terminal.close()
    loop(clock, 3, 2)
    assert not progress._board.tasks


def test_a_notebook_has_one_output_which_is_updated(clock, monkeypatch, capsys):
    shown = []
    handle = SimpleNamespace(update=lambda content, raw: shown.append(content["text/html"]))
    modules = {
        "ipykernel": SimpleNamespace(),
        "IPython": SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)),
        "IPython.display": SimpleNamespace(display=lambda *_, **__: shown.append("new") or handle),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    loop(clock, 2, 1, "<b>")
    assert shown == ["new", '<progress value="1.000"></progress> &lt;b&gt; 2/2, 0:02', ""]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("is_wanted", [True, False])
def test_the_console_of_r_is_written_to_from_its_own_thread(clock, monkeypatch, capsys, is_wanted):
    class R:
        def __getitem__(self, code):
            assert threading.current_thread() is threading.main_thread()
            return "interactive()" in code or not is_wanted

    monkeypatch.setitem(sys.modules, "rpycall", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(r=R()))
    for _ in track(range(2), "Searching"):
        worker = threading.Thread(target=loop, args=(clock, 3, 1))
        worker.start()
        worker.join()
    lines = re.findall(r"\r\[.*?\] (\w+ \S+),", capsys.readouterr().err)
    assert lines == ["Searching 1/2", "Searching 2/2"] * is_wanted
