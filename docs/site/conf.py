"""Sphinx's settings. The site mirrors the repository, so a page's links work in both."""

import pykir

project = html_title = "pykir"
release = pykir.__version__
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "vignettes/*.md"]
exclude_patterns = [".*", "site"]
myst_heading_anchors = 3

html_theme = "furo"
html_extra_path = ["extra"]
html_show_copyright = False


def add_contents(app, name, source):
    if name == root_doc:
        source[0] += "\n```{toctree}\n:hidden:\n:glob:\nvignettes/*\ndocs/*\nCHANGELOG\n```\n"


def setup(app):
    app.connect("source-read", add_contents)
