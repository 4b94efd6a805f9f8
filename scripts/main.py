"""The `rondel` command."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from ..algos.core.errors import RondelError
from .display import Notices

COMMANDS = ("train", "resume", "eval", "play", "export", "submit", "sweep", "bench")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "rondel", description="Distributed reinforcement learning on Ray."
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__package__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(
            name, help=summary, description=module.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return top


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments, unknown = parser().parse_known_args(argv)
    if unknown:
        raise RondelError(
            f"rondel {arguments.command} does not take {' '.join(unknown)}; "
            f"see `rondel {arguments.command} --help`"
        )
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    sys.path.insert(0, os.getcwd())  # as `python -m` does, for users' own envs and networks
    log = logging.getLogger("rondel")
    log.handlers, log.propagate = [Notices()], False
    log.setLevel(logging.INFO)
    try:
        arguments = parse(argv)
        return int(arguments.run(arguments) or 0)
    except (RondelError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
