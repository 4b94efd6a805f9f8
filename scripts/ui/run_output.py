"""What `train` and `resume` show before, during and after a run."""

import argparse
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout

from rondel.cluster.config.resolve import Config
from rondel.cluster.config.settings import LIMITS
from rondel.cluster.run import Result, RunOptions
from rondel.cluster.storage.locations import OpenRun, is_uri, job_id

from .display import Display, SafeOutput
from .formatting import number
from .tensorboard import tensorboard


def show_run(arguments: argparse.Namespace, start: Callable[[RunOptions], Result]) -> int:
    """Calls `start`, and shows the run that it trains. Returns the exit status."""
    output = SafeOutput(sys.stdout)
    with redirect_stdout(output), redirect_stderr(SafeOutput(sys.stderr)):
        result = _show_progress(arguments, start, output)
        _show_result(result)
        output.flush()
    return 128 + result.signal if result.signal else 0


def _show_progress(
    arguments: argparse.Namespace, start: Callable[[RunOptions], Result], output: SafeOutput
) -> Result:
    with ExitStack() as stack:
        display = stack.enter_context(closing(Display(output)))

        def on_start(open_run: OpenRun, config: Config) -> None:
            display.limits = config.run
            print(f"Training {config.name} on {config.values()['env']}, {_until(config)}.")
            print(
                f"Run folder{' on the cluster' if job_id() else ''}: {open_run.location}",
                flush=True,
            )
            if arguments.tensorboard:
                stack.enter_context(tensorboard(open_run.folder.path))

        return start(RunOptions(arguments.address, on_start, display.show))


def _show_result(result: Result) -> None:
    summary = result.summary
    print(
        f"{summary['status'].capitalize()}: {summary['env_steps']:,} steps in "
        f"{summary['train_seconds']:,.1f} s of training ({summary['steps_per_second']:,.0f}/s). "
        f"Best greedy return: {number(summary['best_eval_return'])}."
    )
    if job_id():
        print(f"The run stays on the cluster, in {result.location}")
    elif summary["env_steps"]:
        print_next_steps(result.location)


def print_next_steps(location: str, resume: bool = True) -> None:
    folder = shlex.quote(f"./{location}" if location.startswith("-") else location)
    print(f"Next:\n  rondel eval {folder}\n  rondel play {folder}")
    if not is_uri(location):
        print(f"  tensorboard --logdir {folder}")
    if resume:
        print(f"  rondel resume {folder} --seconds 60")


def _until(config: Config) -> str:
    words = dict(zip(LIMITS, ("{:,} steps", "{:g} s have passed", "a return of {:g}"), strict=True))
    values = vars(config.run)
    limits = [text.format(values[key]) for key, text in words.items() if values[key] is not None]
    return "until " + (" or ".join(limits) or "stopped")
