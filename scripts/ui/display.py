"""A run's progress: a live panel on a terminal, and plain lines in a log."""

from __future__ import annotations

import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

from .formatting import duration, number

if TYPE_CHECKING:
    from rondel.cluster.config.settings import RunSettings
    from rondel.cluster.metrics.recorder import Progress

LINE_SECONDS = 5.0


class Notices(logging.Handler):
    """Prints log records. It looks stderr up each time, because the live panel replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # nobody reads it any more
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


class SafeOutput:
    """A stream that discards its text once a write has failed, so that printing fails no run."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.reader_left = False  # as `head` does when it has its lines

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            self.reader_left |= isinstance(error, BrokenPipeError)
            discard_output(self._stream)


def discard_output(stream: TextIO) -> None:
    """Also keeps Python from failing at exit, when it flushes what is left in the buffer."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, stream.fileno())
    os.close(null)


def figures(progress: Progress) -> dict[str, str]:
    scalars = progress.scalars
    return {
        "time": f"{progress.seconds:,.0f} s",
        "steps": f"{progress.env_steps:,}",
        "steps/s": f"{scalars.get('time/fps', 0):,.0f}",
        "updates": f"{progress.updates:,}",
        "workers": f"{scalars.get('cluster/workers', 0):.0f}",
        "return": number(scalars.get("rollout/ep_rew_mean"), "no episode has ended yet"),
        "greedy": number(scalars.get("eval/mean_reward")),
        "best": number(progress.best),
    }


def outlook(progress: Progress, limits: RunSettings) -> tuple[float | None, str]:
    """The share of the run that is done, if it has a limit; and what there is to wait for."""
    scalars, waits = progress.scalars, []
    if limits.seconds:
        waits.append(limits.seconds - progress.seconds)
    if limits.steps:
        waits += [(limits.steps - progress.env_steps) / fps for fps in [scalars["time/fps"]] if fps]
    limited = limits.seconds or limits.steps
    share = limits.share_done(progress.env_steps, progress.seconds) if limited else None
    if not progress.seconds and (filling := scalars.get("time/replay_filled_in")):
        return share, f"filling the replay buffer; learning starts in about {duration(filling)}"
    if not waits:
        return share, ""
    at_most = "" if limits.stop_return is None else "at most "
    return share, f"{share:.0%} done, {at_most}{duration(max(min(waits), 0))} left"


class Display:
    limits: RunSettings  # set when the run starts

    def __init__(self, output: SafeOutput) -> None:
        self._output = output
        self._printed = float("-inf")
        self._live = None
        if sys.stdout.isatty():
            from rich.live import Live

            self._live = Live(auto_refresh=False)

    def show(self, progress: Progress) -> None:
        if "train/n_updates" not in progress.scalars:  # no worker has pushed yet
            return
        shown, (share, remark) = figures(progress), outlook(progress, self.limits)
        if self._live:
            from rich import box
            from rich.console import Group
            from rich.progress_bar import ProgressBar
            from rich.table import Table

            panel = Table(*shown, box=box.SIMPLE_HEAD)
            panel.add_row(*shown.values())
            line = Table.grid(padding=(0, 2), pad_edge=True)
            line.add_row(*([] if share is None else [ProgressBar(1, share, width=30)]), remark)
            self._live.start()
            self._live.update(Group(panel, line), refresh=True)
        elif time.monotonic() - self._printed >= LINE_SECONDS:
            self._printed = time.monotonic()
            parts = [f"{name} {text}" for name, text in shown.items()]
            print(" | ".join(filter(None, [*parts, remark])), flush=True)
        if self._output.reader_left:
            signal.raise_signal(signal.SIGHUP)  # save and stop, as when the terminal closes

    def close(self) -> None:
        if self._live:
            self._live.stop()
