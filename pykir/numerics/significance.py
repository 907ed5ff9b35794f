"""P-values and their adjustment. `scipy.stats` would take half a second to load, and far longer
than these to answer."""

from typing import Any

import numpy as np
from scipy import special


def two_sided(z: Any, df: Any = np.inf) -> Any:
    """Of Student's t; with endless degrees of freedom, of the normal."""
    return 2 * special.stdtr(df, -np.abs(z))


def critical_value(level: float, df: Any = np.inf) -> Any:
    """The standard errors that an interval of this coverage reaches on either side."""
    return special.stdtrit(df, (1 + level) / 2)


def upper_tail(statistic: Any, terms: Any, df: float = np.inf) -> Any:
    """Of χ² on `terms` degrees of freedom; with a residual `df`, of statistic / terms as F."""
    statistic = np.maximum(statistic, 0.0)
    if np.isinf(df):
        return np.where(terms > 0, special.chdtrc(terms, statistic), np.nan)[()]
    return special.fdtrc(terms, df, statistic / terms)


def holm(p: np.ndarray) -> np.ndarray:
    """NaN stays NaN, and is not counted."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p))))
    return adjusted.clip(max=1)


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment; NaN as for `holm`."""
    count, adjusted = np.isfinite(p).sum(), np.full(len(p), np.nan)
    falling = np.argsort(p)[:count][::-1]
    adjusted[falling] = np.minimum.accumulate(p[falling] * count / np.arange(count, 0, -1))
    return adjusted
