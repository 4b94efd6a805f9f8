"""A run folder on the local disk."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rondel.algos.core.errors import RondelError
from rondel.cluster.config import yaml_files

from .atomic import write_atomically
from .checkpoint import Checkpoint
from .tables import EVALUATIONS, PROGRESS, Table

log = logging.getLogger("rondel")

LOCK = ".lock"
JOB = ".job"  # marks the mirror of a job's run
EVENTS = "events.out.tfevents.{}.rondel"
EARLIER_ENV = "earlier-env-{}"  # a run folder inside the run, from before its env was changed


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.summary = path / "summary.json"
        self.audit = path / "audit.jsonl"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system releases the lock if this process dies."""
        for path in self.path.iterdir():
            if path.is_symlink():
                raise RondelError(
                    f"{path} is a link to {str(path.readlink())!r}, and writing to the run could "
                    "change files outside it. Delete the link, or replace it with a copy"
                )
        lock = FileLock(self.path / LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise RondelError(f"another run is writing to {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def is_empty(self) -> bool:
        return not self.path.exists() or all(f.name in (LOCK, JOB) for f in self.path.iterdir())

    def failed_at_start(self) -> bool:
        """Whether the summary is that of a run which failed before its first update."""
        try:
            summary = json.loads(self.summary.read_bytes())
            return bool(summary["status"] == "failed" and summary["updates"] == 0)
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def is_free(self) -> bool:
        """Whether a new run may have this folder: it holds nothing, or only a failed start."""
        if self.is_empty():
            return True
        if not self.failed_at_start():
            return False
        ours = {*self._files(), *(self.path / name for name in (LOCK, JOB, "checkpoints"))}
        if not ours.issuperset(self.path.rglob("*")):
            return False
        try:
            return not any(Checkpoint.read(path).state["updates"] for path in self.checkpoints())
        except Exception:  # a checkpoint that cannot be read may hold something learned
            return False

    def clear(self) -> None:
        """Delete the run. The summary goes last, so an interrupted call leaves the folder free."""
        for path in self._files():
            path.unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / "checkpoints").rmdir()

    def keep_earlier_env(self, checkpoint: Checkpoint) -> str:
        """Save `checkpoint` as a run of its own in a new subfolder, and return that one's name."""
        names = map(EARLIER_ENV.format, count(1))
        name = next(name for name in names if not (self.path / name).exists())
        earlier = RunFolder(self.path / name)
        earlier.save(checkpoint, keep=2)
        earlier.write_config(checkpoint.config)
        return name

    def write_config(self, values: dict[str, Any]) -> None:
        write_atomically(self.config, yaml_files.dump(values).encode())

    def write_tables(self, tables: dict[str, Table]) -> None:
        for name, table in tables.items():
            write_atomically(self.path / f"{name}.csv", table.csv())

    def set_users_tables_aside(self) -> None:
        """Older releases wrote no CSV files, so in their runs any of these names is the user's."""
        for path in (self.path / f"{name}.csv" for name in (PROGRESS, EVALUATIONS)):
            if path.exists():
                names = (path.with_suffix(".earlier" * n + ".csv") for n in count(1))
                kept = path.rename(next(name for name in names if not name.exists()))
                log.warning(f"{path.name} is now Rondel's own; yours is kept as {kept.name}")

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_atomically(self.summary, json.dumps(summary, indent=2, allow_nan=False).encode())

    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob(f"checkpoints/{'[0-9]' * 9}.npz"))

    def save(self, checkpoint: Checkpoint, keep: int) -> None:
        older = self.checkpoints()
        number = int(older[-1].stem) + 1 if older else 1
        write_atomically(self.path / "checkpoints" / f"{number:09}.npz", checkpoint.encode())
        for path in older[: 1 - keep]:
            path.unlink()

    def load(self) -> Checkpoint:
        """The newest checkpoint that is whole."""
        for path in reversed(self.checkpoints()):
            try:
                return Checkpoint.read(path)
            except RondelError:
                raise
            except Exception as error:
                log.warning(f"{path} is damaged ({error}); trying the checkpoint before it")
        if not self.path.is_dir():
            raise RondelError(f"there is no run folder at {self.path}")
        raise RondelError(f"{self.path} holds no checkpoint that can be read")

    def _files(self) -> list[Path]:
        events = self.path.glob(EVENTS.format("*"))
        tables = [self.path / f"{name}.csv" for name in (PROGRESS, EVALUATIONS)]
        return [*self.checkpoints(), *events, *tables, self.audit, self.config, self.summary]
