"""Compare runs, grouped by the settings that differ, with intervals over their seeds.

Example: rondel compare runs/small runs/large --plot both.png
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from rondel.scripts.extras import require
from rondel.scripts.ui.formatting import number, table

if TYPE_CHECKING:
    from rondel.cluster.metrics.comparison import Group


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="a run, a sweep, or a folder of runs"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="a .png, .pdf or .svg to write")
    parser.add_argument(
        "--metric", metavar="KEY", help="one of the info keys, in place of the return"
    )
    parser.add_argument("--lowest", action="store_true", help="put the lowest first")


def run(arguments: argparse.Namespace) -> None:
    from rondel.algos.training.metrics import info_tag
    from rondel.cluster.metrics.comparison import compare
    from rondel.cluster.metrics.curves import RETURN
    from rondel.cluster.storage.atomic import write_atomically

    if arguments.plot:
        require("plot", "matplotlib")
    key = arguments.metric
    groups = compare(arguments.folders, info_tag(key, evaluation=True) if key else RETURN)
    sign = 1 if arguments.lowest else -1
    groups.sort(
        key=lambda group: sign * sum(r.curve["score"][-1] for r in group.runs) / len(group.runs)
    )
    print(table([_row(group, key) for group in groups]))
    print(
        "Means over runs, with 95% bootstrap intervals. With under five runs those are too narrow."
    )
    if arguments.plot:
        from rondel.scripts.ui.plot import plot

        picture = plot(groups, key or "greedy return", arguments.plot.suffix[1:].lower())
        write_atomically(arguments.plot, picture)
        print(f"Wrote {arguments.plot}")


def _row(group: "Group", key: str | None) -> dict[str, str]:
    from rondel.cluster.storage.tables import SECONDS, STEPS

    def last(column: str) -> list[float]:
        return [run.curve[column][-1] for run in group.runs]

    row = {"runs": str(len(group.runs)), f"last {key or 'return'}": _with_interval(last("score"))}
    if not key:
        row["best return"] = _with_interval([r.best for r in group.runs if r.best is not None])
    for title, column in (("env steps", STEPS), ("wall seconds", SECONDS)):
        row[title] = number(sum(last(column)) / len(group.runs))
    return group.settings | row


def _with_interval(values: list[float]) -> str:
    import numpy as np

    from rondel.cluster.metrics.comparison import mean_and_interval

    if len(values) < 2:
        return number(values[0]) if values else ""
    return "{} ({} to {})".format(*(number(float(x)) for x in mean_and_interval(np.array(values))))
