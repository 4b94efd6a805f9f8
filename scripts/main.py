"""The `rondel` command."""

import argparse
import importlib
import logging
import os
import signal
import site
import sys
import traceback
from collections.abc import Sequence
from itertools import takewhile

import rondel
from rondel.algos.core.errors import RondelError
from rondel.scripts.flags import add_own_settings
from rondel.scripts.ui.display import Notices, discard_output

COMMANDS = ("train", "resume", "eval", "play", "compare", "export", "submit", "sweep", "bench")


def parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser(
        "rondel", description="Distributed reinforcement learning on Ray."
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__package__}.commands.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(
            name,
            help=summary,
            description=module.__doc__,
            allow_abbrev=False,
            usage=getattr(module, "USAGE", None),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return top, commands.choices


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    words = list(sys.argv[1:] if argv is None else argv)
    top, commands = parser()
    if words and words[0] in commands:
        add_own_settings(commands[words[0]], words[0], words[1:])
    # argparse would take an unknown flag's value for the algorithm, and complain about that.
    known = commands[words[0]]._option_string_actions if words and words[0] in commands else None
    for word in takewhile(lambda word: known and word != "--", words):
        flag = word.partition("=")[0]
        if known and flag.startswith("--") and flag not in known:
            from rondel.cluster.config.validation import suggestion

            raise RondelError(f"rondel {words[0]} does not take {flag}{suggestion(flag, known)}")
    return top.parse_args(words)


def _users_frames(error: BaseException | None) -> list[str]:
    """The lines of a traceback that lie in the user's own files, not in an installed package."""
    installed = (sys.prefix, sys.base_prefix, site.getuserbase(), *rondel.__path__)
    frames = traceback.extract_tb(error.__traceback__) if error else []
    own = [frame for frame in frames if not frame.filename.startswith((*installed, "<"))]
    return [text.rstrip() for text in traceback.format_list(own)]


def main(argv: Sequence[str] | None = None) -> int:
    # Users' own modules are in the current folder. Commands that open a stored run look there
    # only once they have checked it, because the folder may have come with someone else's run.
    if not {"resume", "eval", "play", "compare", "export"} & {
        *(sys.argv[1:] if argv is None else argv)[:1]
    }:
        sys.path.insert(0, os.getcwd())
    log = logging.getLogger("rondel")
    log.handlers, log.propagate = [Notices()], False
    log.setLevel(logging.INFO)
    try:
        arguments = parse(argv)
        status = int(arguments.run(arguments) or 0)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader of our output has left, as `head` does
        discard_output(sys.stdout)
        return 128 + signal.SIGPIPE
    except (RondelError, OSError) as error:
        print(f"error: {error}", *_users_frames(error.__cause__), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
