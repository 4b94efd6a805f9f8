"""Measure Rondel: against RLlib and Stable-Baselines3, on known envs, and at scale.

Run it with nothing else running. Each suite prints a table, and writes it with its raw figures
into --out.
"""

import argparse
import importlib
from pathlib import Path

from rondel.scripts.ui.formatting import table

SUITES = {
    "peers": "speed and time to solve the game, beside RLlib and Stable-Baselines3 (the default)",
    "tasks": "default settings on public and applied tasks, and races against other libraries",
    "atari": "scores from pixels, and speed beside Stable-Baselines3",
    "results": "time to the goal with each set of tuned settings",
    "stay": "the last weights of long runs, beside the best",
    "scale": "time and steps to a goal against the number of workers",
    "server": "the parameter server's capacity, with synthetic pushers",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    described = "; ".join(f"{name}: {text}" for name, text in SUITES.items())
    parser.add_argument("suite", nargs="?", default="peers", choices=SUITES, help=described)
    parser.add_argument(
        "--row", action="append", metavar="PATTERN", help="only these rows; * is a wildcard"
    )
    parser.add_argument("--list", action="store_true", help="name the rows, and run nothing")
    parser.add_argument("--seeds", metavar="N", help="runs for each row (default: the row's own)")
    parser.add_argument("--first-seed", default=100, metavar="N", help="default: 100")
    parser.add_argument("--seconds", metavar="S", help="training time (default: the row's own)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")


def run(arguments: argparse.Namespace) -> None:
    from rondel.algos.core.settings import Count, Positive, Whole
    from rondel.cluster.config.validation import convert
    from rondel.scripts.benchmarks.suite import Benchmark

    suite = importlib.import_module(f"rondel.scripts.benchmarks.{arguments.suite}")
    if arguments.list:
        print("\n".join(suite.ROWS))
        return
    benchmark = Benchmark(
        arguments.suite,
        arguments.out,
        convert("seeds", Count | None, arguments.seeds),
        convert("first-seed", Whole, arguments.first_seed),
        convert("seconds", Positive | None, arguments.seconds),
    )
    print(table(benchmark.run(suite, arguments.row or ["*"])))
    print(f"The figures are in {benchmark.folder}")
