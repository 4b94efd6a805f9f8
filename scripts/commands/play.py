"""Watch a trained policy play, record it, or play yourself.

In the window, space pauses and Esc quits.
"""

import argparse
import os
import sys
from pathlib import Path

from rondel.algos.core.errors import RondelError
from rondel.cluster.config.settings import RunSettings
from rondel.scripts import flags

GIF_SIDE = 480


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_trained(parser, nargs="?")
    flags.add_other_env(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--gif", type=Path, metavar="FILE", help="record one game, with no window")
    mode.add_argument("--human", action="store_true", help="play with the arrow keys")
    parser.add_argument(
        "--frames", default=500, metavar="N", help="the most frames in a GIF (default: 500)"
    )
    parser.add_argument("--seed", metavar="N", help="picks the game (default: a random one)")


def run(arguments: argparse.Namespace) -> None:
    from rondel.algos.core.settings import Size, Whole
    from rondel.algos.env_io.make import Environment
    from rondel.algos.policy.policy import Player
    from rondel.algos.policy.video import Video
    from rondel.cluster.config.redaction import redacted
    from rondel.cluster.config.validation import convert
    from rondel.cluster.evaluation.trained import Trained
    from rondel.cluster.storage.atomic import write_atomically

    seed = convert("seed", Whole | None, arguments.seed)
    if not (arguments.folder or arguments.human):
        raise RondelError("give a run folder to watch, or --human to play yourself")
    trust = flags.given_trust(arguments)
    given = flags.given_settings(arguments)
    trained = (
        Trained(arguments.folder, arguments.last, trust, **given) if arguments.folder else None
    )
    with redacted(trained.config.run.env_arguments if trained else given):
        if trained:
            environment = trained.environment()
        else:
            sys.path.insert(0, os.getcwd())
            environment = Environment(
                given.get("env", RunSettings.env), given.get("env_kwargs", {})
            )
        if trained and arguments.gif:
            frames = convert("frames", Size, arguments.frames)
            write_atomically(
                arguments.gif,
                Video(environment, Player(trained.policy), seed).gif(frames, GIF_SIDE),
            )
            print(f"Wrote {arguments.gif}")
            return
        from rondel.scripts.ui.window import watch

        watch(environment, trained.policy if trained else None, arguments.human, seed)
