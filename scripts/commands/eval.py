"""Measure a trained policy on fresh games."""

import argparse
import json
import math

from rondel.algos.env_io.info import SUCCESS
from rondel.scripts import flags
from rondel.scripts.ui.formatting import number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_trained(parser)
    flags.add_other_env(parser)
    parser.add_argument("--episodes", default=100, metavar="N", help="default: 100")
    parser.add_argument("--seed", metavar="N", help="picks the games (default: random ones)")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with each game")


def run(arguments: argparse.Namespace) -> None:
    from rondel.cluster.evaluation.trained import Trained

    trust, given = flags.given_trust(arguments), flags.given_settings(arguments)
    trained = Trained(arguments.folder, arguments.last, trust, **given)
    score = trained.evaluate(arguments.episodes, arguments.seed)
    if arguments.json:
        games = [
            {
                "return": game.total,
                "length": game.length,
                "cut": game.cut,
                "info": {key: v if math.isfinite(v) else None for key, v in game.info.items()},
            }
            for game in score.games
        ]
        more = {"interval": score.interval, "success_rate": score.success_rate, "info": score.info}
        print(json.dumps(score._asdict() | more | {"games": games}))
        return
    print(
        f"Mean return {number(score.mean_return)} (standard deviation "
        f"{number(score.std_return)}) over {score.episodes:,} games "
        f"of {number(score.mean_length)} steps on average."
    )
    if score.interval:
        print(f"95% interval for the mean: {' to '.join(map(number, score.interval))}.")
    if score.cut_episodes:
        print(f"{score.cut_episodes:,} of the games were cut off before the env ended them.")
    for key, mean in score.info.items():
        print(f"{'Success rate' if key == SUCCESS else f'Mean {key}'}: {number(mean)}")
