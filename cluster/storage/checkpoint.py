"""The checkpoint format: a NumPy .npz of plain arrays and one JSON text. Nothing is pickled."""

from __future__ import annotations

import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rondel.algos.core.errors import RondelError
from rondel.algos.training.learner import State
from rondel.cluster.config import yaml_files

from .migrations import FORMAT, Stored, migrate
from .tables import Table


@dataclass
class History:
    """What a run has done, beyond the learner's state."""

    train_seconds: float = 0.0
    warmup_seconds: float = 0.0  # spent playing before the first update; not in train_seconds
    wall_seconds: float = 0.0
    best_eval_return: float | None = None
    best_selection_return: float | None = None  # on the games that made that policy the best
    eval_games_cut: bool = False  # whether any evaluation game was stopped before its end
    last_eval_return: float | None = None
    last_eval_info: dict[str, float] = field(default_factory=dict)  # means of the user's metrics
    instances: int = 0  # workers started so far; each gets random streams of its own
    restarts: int = 0


@dataclass
class Checkpoint:
    config: dict[str, Any]
    spaces: list[Any]
    state: State = field(default_factory=dict)
    best: State = field(default_factory=dict)  # the policy of the best evaluation
    history: History = field(default_factory=History)
    stored_format: int = FORMAT  # the format of the file that this was read from
    tables: dict[str, Table] = field(default_factory=dict)

    def encode(self) -> bytes:
        header = {
            "format": FORMAT,
            "config": yaml_files.dump(self.config),
            "spaces": self.spaces,
            "history": asdict(self.history),
            "columns": {name: table.columns for name, table in self.tables.items()},
        }
        arrays = {f"state.{key}": value for key, value in self.state.items()}
        arrays |= {f"best.{key}": value for key, value in self.best.items()}
        arrays |= {f"tables.{name}": table.cells for name, table in self.tables.items()}
        buffer = io.BytesIO()
        np.savez(buffer, header=json.dumps(header).encode(), allow_pickle=False, **arrays)
        return buffer.getvalue()

    @staticmethod
    def read(path: Path) -> Checkpoint:
        """Raises `RondelError` for a newer format. Any other error means damage."""
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if damaged := archive.zip.testzip():
                raise ValueError(f"bad checksum in {damaged}")
            header = json.loads(archive["header"].item())
            if header["format"] > FORMAT:
                raise RondelError(
                    f"{path} has format {header['format']}, and this Rondel reads up to "
                    f"{FORMAT}; upgrade Rondel"
                )
            parts: dict[str, State] = {"state": {}, "best": {}, "tables": {}}
            for name in set(archive) - {"header"}:
                part, key = name.split(".")
                array = archive[name]
                parts[part][key] = array if array.ndim else array.item()
        config = yaml_files.parse(header["config"], str(path), literal=True)
        state, best = parts["state"], parts["best"]
        migrate(Stored(config, state, best, header["history"], header["spaces"]), header["format"])
        history = History(**header["history"])
        tables = {
            name: Table(header["columns"][name], cells) for name, cells in parts["tables"].items()
        }
        return Checkpoint(config, header["spaces"], state, best, history, header["format"], tables)
