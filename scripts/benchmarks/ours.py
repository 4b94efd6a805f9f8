"""Rondel as a contestant: an ordinary run, whose evaluations count against its clock."""

import time
from pathlib import Path
from typing import Any

from ...cluster.config import resolve
from ...cluster.recorder import Progress
from ...cluster.run import Launch, train


def play(
    folder: Path, launched: float, preset: str | None = None, **settings: Any
) -> dict[str, Any]:
    curve: list[list[float]] = []
    result: dict[str, Any] = {"curve": curve, "solved": None}

    def watch(progress: Progress) -> None:
        now, score = time.time() - launched, progress.scalars.get("eval/mean_reward")
        if progress.seconds:
            result.setdefault("first_update", now - progress.seconds)
        if score is not None and (not curve or curve[-1][2] != score):
            curve.append([now, progress.env_steps, score])
        if progress.reached and not result["solved"]:
            result["solved"] = [now, progress.env_steps, score]

    summary = train(resolve(settings, preset=preset), folder, Launch(watch=watch)).summary
    return summary | result
