"""Keeps a run's two tables up to date, and within their sizes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rondel.algos.policy.evaluation import Game
from rondel.cluster.storage.checkpoint import Checkpoint
from rondel.cluster.storage.tables import EVALUATIONS, PROGRESS, SECONDS, STEPS, Table, thinned

RETURN = "eval/mean_reward"
MOST_POINTS, MOST_GAMES = 1000, 20_000  # the first for reports, and again for evaluations


class Curves:
    def __init__(self, checkpoint: Checkpoint, folder: Path) -> None:
        """A run from before there were tables gets its curves from the event files in `folder`."""
        games = Table([STEPS, SECONDS, "evaluation", "game", "return", "length", "cut"])
        self.progress = checkpoint.tables.setdefault(PROGRESS, Table())
        self.games = checkpoint.tables.setdefault(EVALUATIONS, games)
        if checkpoint.stored_format < 3:
            from .tensorboard import read_scalars

            self.progress.add(read_scalars(folder))
            self._thin_progress()
        self.rewind(checkpoint.state.get(STEPS, 0))

    def add_report(self, steps: int, seconds: float, scalars: Mapping[str, float]) -> None:
        self.progress.add([{STEPS: steps, SECONDS: seconds, **scalars}])
        self._thin_progress()

    def add_evaluation(
        self, steps: int, now: float, scalars: Mapping[str, float], games: Sequence[Game]
    ) -> None:
        """It is dated to when the run had taken `steps`."""
        known = self.progress[STEPS], self.progress[SECONDS]
        seconds = float(np.interp(steps, *known, right=now)) if len(self.progress) else now
        self.add_report(steps, seconds, scalars)
        common = {
            STEPS: steps,
            SECONDS: seconds,
            "evaluation": self.games["evaluation"].max(initial=0) + 1,
        }
        self.games.add(
            common
            | {"game": number, "return": game.total, "length": game.length, "cut": game.cut}
            | {f"info/{key}": value for key, value in game.info.items()}
            for number, game in enumerate(games, 1)
        )
        if len(self.games) > MOST_GAMES:  # whole evaluations go, so that each keeps its mean
            firsts = self.games["game"] == 1
            most = int(firsts.sum() * MOST_GAMES / len(self.games))
            kept = self.games["evaluation"][firsts][thinned(self.games[STEPS][firsts], most)]
            self.games.keep(np.isin(self.games["evaluation"], kept))

    def rewind(self, steps: int) -> None:
        for table in (self.progress, self.games):
            table.keep(table[STEPS] <= steps)

    def _thin_progress(self) -> None:
        evaluated = ~np.isnan(self.progress[RETURN])
        kept = np.ones(len(evaluated), bool)
        for kind in (evaluated, ~evaluated):
            kept[kind] = thinned(self.progress[STEPS][kind], MOST_POINTS)
        self.progress.keep(kept)
