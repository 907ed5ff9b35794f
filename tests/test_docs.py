"""Runs the `python` and `sh` blocks of each page, in order, in an empty folder."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from manual import PAGES, agrees, check_output, examples, name, prepare_file


def has_examples(page):
    return any(example.language in ("python", "sh") for example in examples(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name)
def test_examples_run_and_print_what_is_shown(page, run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for example in examples(page):
        fails = (example.shown or "").startswith("Error:")
        if example.is_file:
            prepare_file(example, Path())
        elif example.language == "python":
            with pd.option_context("display.width", 200, "display.max_columns", 50):
                exec(example.code, variables)
        elif example.language == "sh":
            for line in example.code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, run(*arguments)) == ("pykir", 2 * fails), line
        else:
            continue
        printed = capsys.readouterr()
        check_output(example, printed.err if fails else printed.out)


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("ratio  0.53 (50%)", "ratio 0.54 (50%)\n", True),
        ("ratio 0.53", "ratio 0.56", False),
        ("ratio 0.53", "ratio -0.53", False),
        ("475 people", "495 people", False),
        ("D1,01502", "D1,01501", False),
        ("weak", "strong", False),
        ("a\n...\nd", "a\nb\nc\nd", True),
        ("a\n...\nd", "a\nd\ne", False),
        ("a\nb", "a", False),
    ],
)
def test_only_last_digits_and_skipped_lines_may_differ(shown, printed, same):
    assert agrees(shown, printed) == same


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    """`make docs` also checks their anchors."""
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
