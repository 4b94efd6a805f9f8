"""Groups runs by their settings, and averages over the seeds of each group."""

import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rondel.algos.core.errors import RondelError
from rondel.cluster.config.redaction import redact
from rondel.cluster.config.settings import ARGUMENTS
from rondel.cluster.storage import locations
from rondel.cluster.storage.folder import RunFolder
from rondel.cluster.storage.tables import SECONDS, STEPS

from .curves import RETURN, Curves

log = logging.getLogger("rondel")

# These change nothing that is learned, so they do not tell groups apart.
IGNORED = {"seed", "audit", "clip_seconds", "checkpoint_seconds", "keep_checkpoints", "info_keys"}
RESAMPLES, CURVE_POINTS = 2000, 200


class Run(NamedTuple):
    settings: dict[str, str]
    secrets: list[Any]
    curve: dict[str, np.ndarray]  # the steps and seconds of its evaluations, and their "score"
    best: float | None  # its best policy's return


class Group(NamedTuple):
    settings: dict[str, str]  # those that set it apart
    runs: list[Run]

    def band(self, axis: str) -> tuple[np.ndarray, ...]:
        """Points along `axis`, and the mean and its interval there.

        It begins when every run has a score. A run that has ended keeps its last one.
        """
        places = np.unique(np.concatenate([run.curve[axis] for run in self.runs]))
        places = places[places >= max(run.curve[axis][0] for run in self.runs)]
        if len(places) > CURVE_POINTS:
            places = np.linspace(places[0], places[-1], CURVE_POINTS)
        scores = [np.interp(places, run.curve[axis], run.curve["score"]) for run in self.runs]
        return places, *mean_and_interval(np.array(scores))


def mean_and_interval(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Over the first axis: the mean, and the ends of its 95% percentile bootstrap interval."""
    count = len(values)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return values.mean(0), *np.quantile(draws @ values / count, [0.025, 0.975], axis=0)


def compare(places: Iterable[str], tag: str = RETURN) -> list[Group]:
    """`places` are run folders, or folders with runs anywhere in them. `tag` is the score."""
    with tempfile.TemporaryDirectory() as copies:
        found = dict(pair for place in places for pair in _runs_in(place, Path(copies)))
        runs = [run for folder, name in found.items() if (run := _read(folder, name, tag))]
    if not runs:
        raise RondelError(f"none of the runs has an evaluation with {tag}")
    names, grouped = _differing(runs), defaultdict(list)
    for run in runs:
        grouped[tuple(run.settings.get(name, "") for name in names)].append(run)
    secrets = [run.secrets for run in runs]
    return [
        Group({name: redact(text, secrets) for name, text in zip(names, texts, strict=True)}, own)
        for texts, own in grouped.items()
    ]


def _runs_in(place: str, copies: Path) -> list[tuple[Path, str]]:
    """Each run's folder on this machine, and its name for the user."""
    root, runs = locations.local_path(place), []
    if locations.is_uri(place):
        from rondel.cluster.storage.object_store import ObjectStore

        root = copies / str(hash(place))
        ObjectStore(place).download(root, lambda name: ".npz" in name or "tfevents" in name)
    for folder, inner, _ in os.walk(root):
        inner.sort()
        if RunFolder(Path(folder)).checkpoints():
            runs.append((Path(folder).resolve(), folder.replace(str(root), place, 1)))
            inner.clear()
    if not runs:
        raise RondelError(f"there is no run in {place}")
    return runs


def _read(folder: Path, location: str, tag: str) -> Run | None:
    checkpoint = RunFolder(folder).load()
    table = Curves(checkpoint, folder).progress
    if not (scored := ~np.isnan(table[tag])).any():
        log.warning(f"{location} has no {tag}, and is left out")
        return None
    curve = {
        STEPS: table[STEPS][scored],
        SECONDS: table[SECONDS][scored],
        "score": table[tag][scored],
    }
    config = checkpoint.config
    settings = dict(_flat({key: value for key, value in config.items() if key not in IGNORED}))
    return Run(settings, [*map(config.get, ARGUMENTS)], curve, checkpoint.history.best_eval_return)


def _flat(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", "none" if value is None else str(value)


def _differing(runs: Sequence[Run]) -> list[str]:
    """The learner, the env, and whatever else differs between runs that share those two."""
    kinds = defaultdict(list)
    for run in runs:
        kinds[run.settings["algorithm"], run.settings["env"]].append(run)

    def differs(name: str, among: Sequence[Run]) -> bool:
        return len({run.settings.get(name, "") for run in among}) > 1

    names = [name for name in ("algorithm", "env") if differs(name, runs)]
    others = dict.fromkeys(name for run in runs for name in run.settings)
    names += [name for name in others if any(differs(name, own) for own in kinds.values())]
    return names or ["algorithm"]
