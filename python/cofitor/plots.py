"""Matplotlib figures. They use no global state, so they work in scripts, servers and notebooks alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cofitor.arrays import Doubles
from cofitor.extras import require


def _figure(width: float) -> Any:
    return require("matplotlib.figure", "plot").Figure(figsize=(width, 3.6), dpi=110, layout="constrained")


def bars(values: Mapping[str, tuple[float, float]], label: str, title: str) -> Any:
    """A bar for each (mean, half-width of its error bar)."""
    figure = _figure(max(5, 1.3 * len(values)))
    axes, (means, errors) = figure.subplots(), zip(*values.values(), strict=True)
    drawn = axes.bar(range(len(values)), means, 0.65, yerr=np.nan_to_num(errors), capsize=4, color="#4a90c8")
    axes.bar_label(drawn, fmt="%.4f", padding=2)
    # Names are the user's text, not mathematics.
    axes.set_xticks(range(len(values)), list(values), parse_math=False)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_ylabel(label)
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def by_epoch(series: Mapping[str, Doubles]) -> Any:
    """A panel for each series that has a value."""
    shown = {name: values for name, values in series.items() if np.isfinite(values).any()} or series
    figure = _figure(4.2 * len(shown))
    for axes, (name, values) in zip(
        figure.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True
    ):
        known = np.flatnonzero(np.isfinite(values))
        axes.plot(known + 1, values[known], marker="." if len(known) < 50 else "")
        axes.set(xlabel="epoch", ylabel=name)
    return figure
