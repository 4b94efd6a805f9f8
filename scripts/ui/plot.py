"""The picture of `rondel compare`."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rondel.algos.core.errors import RondelError
from rondel.cluster.metrics.comparison import Group
from rondel.cluster.storage.tables import SECONDS, STEPS

from .formatting import printable

FORMATS = "png", "pdf", "svg"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
LINES = "-", "--", ":"
STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def plot(groups: Sequence[Group], score: str, format_: str) -> bytes:
    """The score against steps and against time, for as many groups as can be told apart."""
    if format_ not in FORMATS:
        raise RondelError(f"the plot's name must end in .{', .'.join(FORMATS)}")
    shown = groups[: len(COLOURS) * len(LINES)]
    labels = [_label(group) for group in shown]
    columns = max(min(110 // (max(map(len, labels)) + 8), len(labels)), 1)
    labels = [textwrap.fill(label, 120) for label in labels]
    lines = sum(label.count("\n") + 1 for label in labels) / columns
    with matplotlib.rc_context(STYLE):
        figure = Figure((10, 4 + 0.22 * lines), layout="constrained")
        left, right = figure.subplots(1, 2, sharey=True)
        for axes, axis, title in (
            (left, STEPS, "env steps"),
            (right, SECONDS, "seconds from launch"),
        ):
            for index, group in enumerate(shown):
                places, mean, low, high = group.band(axis)
                colour, line = COLOURS[index % len(COLOURS)], LINES[index // len(COLOURS)]
                axes.plot(places, mean, line, color=colour, marker="o" if len(places) < 2 else "")
                axes.fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
            axes.set(xlabel=title, xlim=(0, None))
            axes.grid(alpha=0.25)
        left.xaxis.set_major_formatter(EngFormatter(sep=""))
        left.set_ylabel(printable(score))
        envs = {run.settings["env"] for group in shown for run in group.runs}
        title = printable(*envs) + ": " if len(envs) == 1 else ""
        some = (
            f", for the first {len(shown)} of {len(groups)} groups"
            if len(shown) < len(groups)
            else ""
        )
        figure.suptitle(f"{title}mean over runs, with 95% bootstrap intervals{some}")
        figure.legend(left.lines, labels, loc="outside lower center", ncols=columns, frameon=False)
        figure.savefig(picture := io.BytesIO(), format=format_, dpi=150)
    return picture.getvalue()


def _label(group: Group) -> str:
    named = [f"{name}={text}" for name, text in group.settings.items() if text]
    count = len(group.runs)
    label = ", ".join(named).removeprefix("algorithm=") or "default"
    return printable(f"{label} ({count} run{'s' * (count > 1)})")
