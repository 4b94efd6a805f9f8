"""Decides whether the code that a stored run names may be run.

A run folder may come from anyone, so nothing in it can vouch for it. A setting that could run code
is followed only if it is harmless by its form, or if this user has used the same value before.
Digests of the values that the user has trained with or allowed are kept in their home folder.
"""

import hashlib
import importlib.metadata
import logging
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium

from rondel.algos.core.errors import RondelError
from rondel.cluster.config.redaction import redact
from rondel.cluster.config.settings import ARGUMENTS, KWARGS
from rondel.cluster.config.yaml_files import dump

from .locations import Location, is_uri, job_id, local_path

log = logging.getLogger("rondel")

Settings = Mapping[str, Any]

SHIPPED_DIGESTS = "rondel-trusted.txt"  # in a job's working directory, from its submitter
HOW_TO_ALLOW = "If you trust it, add --trust (in Python, trust=True)"


def _harmless_env(env: Any, settings: Settings) -> bool:
    """A Gymnasium id, alone or after a module that is already imported or an installed package."""
    if not isinstance(env, str) or env.endswith("()"):
        return False
    module, colon, _ = env.partition(":")
    if not colon or module in sys.modules:
        return True
    return module in importlib.metadata.packages_distributions()


def _harmless_kwargs(kwargs: Any, settings: Settings) -> bool:
    """Numbers and switches. An env may take a string for a file to write or a class to import.

    Gymnasium's own envs do neither with a single word, such as FrozenLake's map name.
    """
    spec = gymnasium.registry.get(str(settings.get("env")))
    words_allowed = bool(spec and str(spec.entry_point).startswith("gymnasium.envs."))

    def is_word(value: Any) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(r"\w*", value))

    def harmless(value: Any) -> bool:
        if isinstance(value, dict):
            return all((is_word(k) or harmless(k)) and harmless(v) for k, v in value.items())
        if isinstance(value, list | tuple):
            return all(map(harmless, value))
        return isinstance(value, int | float) or value is None or (words_allowed and is_word(value))

    return harmless(kwargs)


# Every setting that can make Rondel run code, with a test for its harmless values.
CODE_SETTINGS: dict[str, Callable[[Any, Settings], bool]] = {
    "algorithm": lambda name, _: isinstance(name, str) and ":" not in name,
    "network": lambda *_: False,
    "env": _harmless_env,
    "env_kwargs": _harmless_kwargs,
    "eval_env_kwargs": _harmless_kwargs,
    "wrappers": lambda *_: False,
}
# A policy is loaded with these alone. The others are needed only to make the env.
POLICY_SETTINGS = ("algorithm", "network")


@dataclass(frozen=True)
class Trust:
    """What the user allows a run that is being opened."""

    granted: bool = False  # by --trust: whatever the run names may run, now and later
    module_folder: Path | None = None  # where the command line looks for the user's own modules

    def check(self, location: Location, stored: Settings, keys: Collection[str]) -> None:
        """Refuse the run unless each of `keys` in its `stored` settings may be followed."""
        unknown = [key for key in _risky(stored, keys) if not _known(key, stored)]
        if unknown and not self.granted:
            lines = "".join(f"\n  {key}: {stored[key]!r}" for key in unknown)
            raise RondelError(
                f"the run in {location} names code or arguments that you have not used on this "
                f"machine before:{redact(lines, [*map(stored.get, ARGUMENTS)])}\n"
                "Opening it would import and call them, which can do anything that you can. "
                f"{HOW_TO_ALLOW}. That is needed only once"
            )
        remember(stored, unknown)

    def find_modules(self, location: Location, settings: Settings, keys: Collection[str]) -> None:
        """Let Python import from `module_folder`, but only if `keys` need the user's own code."""
        folder = self.module_folder
        # A module that the user trained with may be a working copy of an installed one.
        own_env = "env" in keys and ":" in str(settings.get("env")) and _known("env", settings)
        if folder and (own_env or _risky(settings, keys)):
            self.check_working_directory(location)
            sys.path.insert(0, str(folder))

    def check_working_directory(self, location: Location) -> None:
        """Refuse to import from inside the run folder, where a file could pose as any module."""
        here = Path.cwd()
        if self.granted or is_uri(location):
            return
        if here.is_relative_to(local_path(location).resolve()):
            for path in here.rglob("*"):
                if path.suffix in (".py", ".pyc", ".so") or path.is_symlink():
                    raise RondelError(
                        f"the current folder is part of the run, so {str(path)!r} could be "
                        f"imported. Run the command from another folder. {HOW_TO_ALLOW}"
                    )


def digests(settings: Settings, keys: Collection[str] = CODE_SETTINGS) -> list[str]:
    """Harmless values count too: a module that is imported now may not be the next time."""
    return [_digest(key, settings) for key in keys if settings.get(key)]


def remember(settings: Settings, keys: Collection[str] = CODE_SETTINGS) -> None:
    """Record that the user chose these settings, so that runs which have them open freely."""
    if new := set(digests(settings, keys)) - _read(_record()):
        try:
            _record().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _record().open("a") as file:
                file.write("".join(f"{digest}\n" for digest in new))
        except OSError as error:
            if _risky(settings, keys):
                log.warning(f"opening this run will need --trust, as Rondel cannot write: {error}")


def _risky(settings: Settings, keys: Collection[str]) -> list[str]:
    return [k for k in keys if settings.get(k) and not CODE_SETTINGS[k](settings[k], settings)]


def _digest(key: str, settings: Settings) -> str:
    """Arguments are allowed for one env only, because another may read them differently."""
    env = settings.get("env") if key in KWARGS else None
    return hashlib.sha256(dump({key: settings[key], "for": env}).encode()).hexdigest()


def _record() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "rondel", "trusted.txt")


def _known(key: str, settings: Settings) -> bool:
    known = _read(_record())
    if (job_id() or "").startswith("rondel-"):  # `rondel submit` filled the working directory
        known |= _read(Path(SHIPPED_DIGESTS))
    return _digest(key, settings) in known


def _read(path: Path) -> set[str]:
    try:
        return set(path.read_text().split())
    except OSError:
        return set()
