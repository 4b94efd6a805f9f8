"""Try settings over several seeds with Ray Tune, and rank them.

Every trial gets the same budget, --steps or --seconds, and one worker unless told otherwise.
Example: rondel sweep --env CartPole-v1 --steps 2e5 --try lr=1e-3,3e-3 --try rollout=8,16
"""

import argparse
import shlex
from typing import Any

from rondel.algos.core.errors import RondelError
from rondel.scripts import flags
from rondel.scripts.ui.formatting import number, table

USAGE = "rondel sweep [ALGORITHM] --try NAME=A,B [FLAG ...]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--try",
        dest="grid",
        action="append",
        required=True,
        metavar="NAME=A,B",
        help="values of one setting; give it again for more",
    )
    parser.add_argument("--seeds", default=3, metavar="N", help="from --seed or 0 up (default: 3)")
    parser.add_argument(
        "--early-stop",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="end trials that trail the median (default: on)",
    )
    parser.add_argument(
        "--rank-by", metavar="KEY", help="a number in the env's info, in place of the return"
    )
    parser.add_argument("--lowest", action="store_true", help="rank the lowest first")
    parser.add_argument("--out", metavar="DIR", help="the sweep's folder (default: under runs/)")
    flags.add_address(parser)
    flags.add_config(parser)


def run(arguments: argparse.Namespace) -> None:
    from rondel.algos.core.settings import Count
    from rondel.cluster.config.validation import convert
    from rondel.cluster.jobs.sweep import Ranking, candidates, sweep
    from rondel.cluster.storage.locations import job_id

    base = flags.given_config(arguments)
    if base.run.stop_return is not None or not (base.run.steps or base.run.seconds):
        raise RondelError(
            "a sweep compares on an equal budget: give --steps or --seconds, and no stop_return "
            "(--stop-return none unsets a config file's)"
        )
    ranking = Ranking(arguments.rank_by, arguments.lowest)
    if ranking.key and ranking.key not in base.run.info_keys:
        base = base.with_run(info_keys=(*base.run.info_keys, ranking.key))
    count, first = convert("seeds", Count, arguments.seeds), base.run.seed or 0
    field = candidates(base, parse_grid(arguments.grid), count)
    location, standings = sweep(
        field,
        range(first, first + count),
        arguments.out,
        arguments.address,
        arguments.early_stop,
        ranking,
    )
    rows = [
        {
            "trial": str(standing.number),
            **{name: str(value) for name, value in standing.choices.items()},
            f"mean {ranking.key or 'return'}": number(standing.mean, "none"),
            "by seed": "; ".join(map(number, standing.scores)),
            "status": ", ".join(standing.statuses),
        }
        for standing in standings
    ]
    print(table(rows))
    if not job_id():  # its submitter names the mirror's copy
        print_winner(location)


def print_winner(location: str) -> None:
    from rondel.cluster.jobs.sweep import WINNER
    from rondel.cluster.storage.locations import is_uri

    if is_uri(location):
        print(f"Download {WINNER} from {location}")
    file = WINNER if is_uri(location) else f"{location}/{WINNER}"
    if not is_uri(location):
        print(f"Plot the trials:\n  rondel compare {shlex.quote(location)} --plot sweep.png")
    print(f"Train with the winner:\n  rondel train --config {shlex.quote(file)}")


def parse_grid(entries: list[str]) -> dict[str, list[Any]]:
    from rondel.cluster.config.yaml_files import parse

    grid: dict[str, list[Any]] = {}
    for entry in entries:
        name, _, text = entry.partition("=")
        name = name.strip().replace("-", "_")
        if name in grid or not (values := parse(f"[{text}]", f"--try {name}")):
            raise RondelError(f"--try takes each setting once, as NAME=A,B, not {entry!r}")
        grid[name] = values
    return grid
