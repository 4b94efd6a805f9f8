"""A run's curves and evaluation games. Checkpoints hold them, and the CSV files are copies."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

STEPS, SECONDS = "env_steps", "wall_seconds"
PROGRESS, EVALUATIONS = "progress", "evaluations"


class Table:
    """Numbers in named columns, of which the first is the env steps. NaN is an empty cell."""

    def __init__(
        self, columns: Sequence[str] = (STEPS, SECONDS), cells: np.ndarray | None = None
    ) -> None:
        self.columns = list(columns)
        self.cells = np.empty((0, len(columns))) if cells is None else cells

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, column: str) -> np.ndarray:
        known = column in self.columns
        return self.cells[:, self.columns.index(column)] if known else np.full(len(self), np.nan)

    def add(self, rows: Iterable[Mapping[str, float]]) -> None:
        """Rows stay in the order of their steps."""
        rows = list(rows)
        self.columns = list(dict.fromkeys([*self.columns, *(name for row in rows for name in row)]))
        new = np.array([[row.get(name, np.nan) for name in self.columns] for row in rows], float)
        wider = (0, 0), (0, len(self.columns) - self.cells.shape[1])
        old = np.pad(self.cells, wider, constant_values=np.nan)
        cells = np.vstack([old, new.reshape(-1, len(self.columns))])
        self.cells = cells[cells[:, 0].argsort(kind="stable")]

    def keep(self, rows: np.ndarray) -> None:
        self.cells = self.cells[rows]

    def csv(self) -> bytes:
        """Users' text occurs only after a prefix such as `info/`, so it cannot be a formula."""
        text = io.StringIO()
        csv.writer(text).writerow(self.columns)
        text.writelines(",".join(map(_cell, row)) + "\r\n" for row in self.cells.tolist())
        # Spreadsheets read other characters rightly only after a byte order mark.
        return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def thinned(steps: np.ndarray, most: int) -> np.ndarray:
    """Which of these rising `steps` to keep: all, or else about half of `most`, evenly spread.

    The first and the last are among them.
    """
    kept = np.ones(len(steps), bool)
    if len(steps) > most:
        stretch = (steps - steps[0]) // max((steps[-1] - steps[0]) / max(most // 2, 1), 1)
        kept[1:-1] = np.diff(stretch)[:-1] > 0
    return kept


def _cell(value: float) -> str:
    if math.isnan(value):
        return ""
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.8g}"
