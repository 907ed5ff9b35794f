"""Plots, and the HTML report."""

from pykir.core.cache_folders import house_matplotlib

house_matplotlib()
