"""A run's whole configuration, and the layers that it is resolved from."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from rondel import algos
from rondel.algos.algorithm import Algorithm
from rondel.algos.core.errors import RondelError
from rondel.algos.core.imports import name_of
from rondel.algos.env_io import wrappers
from rondel.algos.env_io.copies import conflict_between_copies
from rondel.algos.env_io.make import Environment, explained
from rondel.algos.env_io.spaces import Spaces, check_same_spaces
from rondel.algos.env_io.vector import Reading
from rondel.algos.training.learner_settings import LearnerSettings
from rondel.algos.training.task import Task

from . import yaml_files
from .algorithms import algorithm_class, algorithm_name
from .redaction import redacted
from .settings import FIXED, LIMITS, RunSettings
from .validation import checked, suggestion

log = logging.getLogger("rondel")

DATA = Path(algos.__file__).parent
DEFAULT_ALGORITHM, GAME_ALGORITHM, DEFAULT_SECONDS = "ppo", "a3c", 600


@dataclass(frozen=True)
class Config:
    name: str
    algorithm: Algorithm
    learner: LearnerSettings
    run: RunSettings
    # For a new run that is not prepared yet: the settings that were given. `prepare` may pick the
    # others to suit the env.
    given: frozenset[str] | None = field(default=None, compare=False)
    tuned: frozenset[str] = field(default=frozenset(), compare=False)  # of those, by a tuned file

    @staticmethod
    def of(values: Mapping[str, Any]) -> Config:
        """From one flat mapping. What it leaves out has the generic default."""
        reference = values.get("algorithm", DEFAULT_ALGORITHM)
        own = _checked(values, reference)
        run, learner = (
            {f.name: own.pop(f.name) for f in fields(owner) if f.name in own}
            for owner in (RunSettings, LearnerSettings)
        )
        if run.get("device", "cpu") not in ("cpu", "cuda"):
            raise RondelError(f"device: must be cpu or cuda (got {run['device']!r})")
        algorithm = algorithm_class(reference)(**own)
        return Config(
            algorithm_name(reference), algorithm, LearnerSettings(**learner), RunSettings(**run)
        )

    def values(self) -> dict[str, Any]:
        """As plain data. A factory or a class is recorded by its name."""
        values = {"algorithm": self.name} | self._settings()
        if callable(self.run.env):
            values["env"] = f"{name_of(self.run.env)}()"
        if callable(self.algorithm.network):
            values["network"] = name_of(self.algorithm.network)
        values["wrappers"] = [*map(wrappers.as_data, self.run.wrappers)]
        return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}

    @property
    def environment(self) -> Environment:
        run, lives = self.run, bool(self.run.atari) and self.run.atari_lives
        return Environment(
            run.env,
            run.env_kwargs,
            run.native,
            run.atari_side if run.atari else 0,
            run.wrappers,
            run.index_kwarg,
            run.masks,
            Reading(None, self.algorithm.scores_are_q_values, run.info_keys, lives),
            bool(run.atari and run.atari_last_action),
        )

    @property
    def eval_environment(self) -> Environment:
        return replace(self.environment, kwargs=self.run.env_kwargs | self.run.eval_env_kwargs)

    def with_run(self, **changes: Any) -> Config:
        return replace(self, run=replace(self.run, **changes))

    def with_settings(self, changes: Mapping[str, Any]) -> Config:
        """These count as given."""
        values = _overlaid(self._settings(), changes)
        changed = Config.of(values | {"algorithm": type(self.algorithm)})
        given = None if self.given is None else self.given | set(changes)
        return replace(changed, name=self.name, given=given, tuned=self.tuned - set(changes))

    def prepare(self) -> tuple[Config, Task]:
        """Make the env and any user's network once, to check them and to settle defaults."""
        _check_lock_step(self.learner, self.run.workers)
        with redacted(self.run.env_arguments):
            environment, spaces = self.environment.settled()
            held_out = self._held_out(spaces)
            config = self._with_defaults(spaces, environment.time_limit)
            config = replace(config._with_safe_copies(environment), given=None)
        if config.learner.sync:  # stored, it would clash with another number of workers later
            config = replace(config, learner=replace(config.learner, aggregate=None))
        config.algorithm.check(spaces, workers=0)
        if config.algorithm.network:
            _check_network(config.algorithm, spaces, new=self.given is not None)
        seed = secrets.randbelow(10**9) if self.run.seed is None else self.run.seed
        device = self.run.device
        task = Task(config.algorithm, config.learner, environment, spaces, seed, device, held_out)
        return config.with_run(seed=seed), task

    def _with_defaults(self, spaces: Spaces, time_limit: int | None) -> Config:
        if self.given is None:
            return self
        defaults = self.algorithm.defaults(spaces)
        if time_limit:
            usual = defaults.get("gamma", self.algorithm.gamma)
            defaults = defaults | {"gamma": min(usual, self.algorithm.most_gamma(time_limit))}
        if self.run.atari:
            defaults = defaults | {"clip_rewards": True}
        values = _overlaid(defaults, {k: v for k, v in self._settings().items() if k in self.given})
        if "rollout" in self.given or (values.get("envs") and {"envs", "rollout"} <= {*defaults}):
            values = {"stretch_rollout": False} | values
        return replace(self.with_settings(values), given=self.given, tuned=self.tuned)

    def _held_out(self, spaces: Spaces) -> Environment | None:
        if not self.run.eval_env_kwargs:
            return None
        environment, others = self.eval_environment.settled()
        check_same_spaces(spaces, others, "eval_env_kwargs give the env other spaces")
        return environment

    def _with_safe_copies(self, environment: Environment) -> Config:
        """One env in each process, if that is all that the env allows."""
        if environment.native or (self.algorithm.envs == 1 and self.run.ray):
            return self
        if not (conflict := conflict_between_copies(environment)):
            return self
        advice = "If each copy needs a port or a seat of its own, give --index-kwarg"
        chosen = self.given is None or "envs" in self.given
        if not self.run.ray and (conflict.certain or not chosen):
            raise RondelError(
                f"{conflict.cause}, and with --no-ray all share one. "
                f"Run on Ray, with --envs 1. {advice}"
            )
        if not chosen:
            log.warning(f"{conflict.cause}, so this run uses --envs 1. {advice}")
            return self.with_settings({"envs": 1})
        if conflict.certain:
            raise RondelError(f"{conflict.cause}. Give --envs 1. {advice}")
        log.warning(f"{conflict.cause}, which spoils training. Give --envs 1, on Ray")
        return self

    def _settings(self) -> dict[str, Any]:
        parts = self.run, self.algorithm, self.learner
        return {f.name: getattr(part, f.name) for part in parts for f in fields(part)}


def resolve(
    settings: Mapping[str, Any], file: Path | None = None, preset: str | None = None
) -> Config:
    """A new run. Later layers win: defaults, tuned settings, the preset, the file, `settings`."""
    stored = yaml_files.read(file) if file else {}
    algorithm = settings.get("algorithm") or stored.get("algorithm")
    algorithm = algorithm or _default_algorithm(settings.get("env", stored.get("env")), preset)
    name = algorithm_name(algorithm)
    asked = _overlaid(_checked(stored, algorithm, file), _checked(settings, algorithm))
    base = _preset(preset, name) if preset else {}
    chosen = Config.of(base | asked | {"algorithm": algorithm})
    with explained(chosen.run.env):
        spec = chosen.environment.spec()
        atari = chosen.environment.shows_atari_screen()
    if chosen.run.atari is None:
        asked["atari"] = atari
    tuned = DATA / "tuned" / f"{'ALE' if atari else spec.id}.yaml" if spec else None
    own = {*base, *asked}
    if asked.get("atari", chosen.run.atari):  # users' own code would expect plain frames
        base = {"atari_last_action": not (chosen.algorithm.network or chosen.run.wrappers)} | base
    if tuned and chosen.run.tuned and tuned.exists():
        base = yaml_files.read(tuned).get(name, {}) | base
    if not any(key in base for key in LIMITS):
        base |= {"seconds": DEFAULT_SECONDS, "stop_return": spec and spec.reward_threshold}
    values = _layered(base, asked)
    config = Config.of(values | {"algorithm": algorithm})
    _check_lock_step(config.learner, config.run.workers)
    given = frozenset(key for key, value in values.items() if value is not None)
    return replace(config, given=given, tuned=given - own)


def resumed(
    saved: Mapping[str, Any], stored: Mapping[str, Any], settings: Mapping[str, Any], file: Path
) -> Config:
    """Later layers win: a checkpoint's settings, those `stored` in the run's `file`, `settings`."""
    algorithm = settings.get("algorithm", stored.get("algorithm", saved["algorithm"]))
    # A user's class may have moved, or have no name to import it by.
    own = ":" in saved["algorithm"] and ":" in algorithm_name(algorithm)
    if not own and algorithm_name(algorithm) != saved["algorithm"]:
        raise RondelError(
            f"algorithm cannot change within a run; this one has {saved['algorithm']}"
        )
    before = _checked(saved, algorithm)
    after = _layered(before | _checked(stored, algorithm, file), _checked(settings, algorithm))
    for key in FIXED:
        if after.get(key) != before.get(key):
            raise RondelError(f"{key} cannot change within a run; this one has {before.get(key)}")
    if after.get("init_from") != before.get("init_from"):
        raise RondelError("init_from is for a new run; a resumed one goes on from its own weights")
    return Config.of(after | {"algorithm": algorithm})


def _default_algorithm(env: Any, preset: str | None) -> str:
    """A3C for the built-in game, whose steps cost next to nothing, and for a preset."""
    if preset or env is None:
        return GAME_ALGORITHM
    with explained(env):
        spec = Environment(env).spec()
    is_game = spec and str(spec.entry_point).startswith("rondel.envs.")
    return GAME_ALGORITHM if is_game else DEFAULT_ALGORITHM


def _layered(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """A layer that sets any limit also replaces all the limits under it."""
    if any(top.get(key) is not None for key in LIMITS):
        base = {key: value for key, value in base.items() if key not in LIMITS}
    return _overlaid(base, top)


def _overlaid(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """`top` wins. If it has `total_envs`, an `envs` under it must not override that."""
    return {**base, **({"envs": None} if "total_envs" in top else {}), **top}


def _checked(values: Mapping[str, Any], algorithm: Any, file: Path | None = None) -> dict[str, Any]:
    settings = {key: value for key, value in values.items() if key != "algorithm"}
    try:
        owners = RunSettings, LearnerSettings, algorithm_class(algorithm)
        return checked(settings, owners, algorithm_name(algorithm))
    except RondelError as error:
        raise RondelError(f"{file}: {error}" if file else str(error)) from None


def _check_lock_step(learner: LearnerSettings, workers: int | None) -> None:
    if learner.sync and learner.aggregate and workers and learner.aggregate != workers:
        raise RondelError(
            f"sync averages all {workers} workers, so aggregate cannot be {learner.aggregate}"
        )


def _check_network(algorithm: Algorithm, spaces: Spaces, new: bool) -> None:
    from rondel.algos.networks.modules import build_network, refuse_batch_statistics

    network = build_network(algorithm.architecture(spaces), spaces.observations, 0)
    if new:  # stored runs with batch norm must still resume
        refuse_batch_statistics(network)


def _preset(preset: str, name: str) -> dict[str, Any]:
    files = {path.stem: path for path in (DATA / "presets").glob("*.yaml")}
    if preset not in files:
        raise RondelError(f"there is no preset {preset!r}{suggestion(preset, files)}")
    sections = yaml_files.read(files[preset])
    if name not in sections:
        raise RondelError(f"the preset {preset} is for {' and '.join(sections)}, not {name}")
    return dict(sections[name])
