"""The settings that a stored run is opened with: its own, under those that the caller gives."""

import inspect
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rondel.cluster.config import yaml_files
from rondel.cluster.config.settings import KWARGS

from .checkpoint import Checkpoint
from .folder import RunFolder
from .locations import Location
from .migrations import migrated_settings
from .trust import CODE_SETTINGS, Trust


def config_file(folder: RunFolder, checkpoint: Checkpoint) -> dict[str, Any]:
    """The settings in the run's config.yaml, which the user may have edited."""
    if not folder.config.exists():
        return {}
    values = migrated_settings(yaml_files.read(folder.config), checkpoint.stored_format)
    # Older releases wrote strings such as "no" without quotes. Unedited, they are still strings.
    if values.get("env_kwargs") == checkpoint.config["env_kwargs"]:
        values["env_kwargs"] = checkpoint.config["env_kwargs"]
    return values


def overrides(
    location: Location,
    stored: Mapping[str, Any],
    given: Mapping[str, Any],
    trust: Trust,
    keys: Collection[str],
) -> dict[str, Any]:
    """The settings to lay over `stored`, once it is safe to follow the remaining ones of `keys`."""
    stored, given = _with_underscores(stored), dict(given)
    followed = [key for key in keys if key not in given]
    for name in KWARGS:
        if callable(given.get("env")) and name not in given and isinstance(stored.get(name), dict):
            given[name] = _left_open(given["env"], stored[name])
            followed = [key for key in followed if key != name or given[name]]
    trust.check(location, stored, followed)
    trust.find_modules(location, stored | given, keys)
    return given


def of_mirror(path: Path, given: Mapping[str, Any], trust: Trust) -> dict[str, Any]:
    """The settings of the run that `path` mirrors, if any, with the code that `given` names."""
    folder, stored = RunFolder(path), {}
    if folder.checkpoints():
        checkpoint = folder.load()
        stored = _with_underscores(checkpoint.config | config_file(folder, checkpoint))
    code = {key: value for key, value in given.items() if key in CODE_SETTINGS}
    return stored | overrides(path, stored, code, trust, CODE_SETTINGS)


def _with_underscores(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """A file may spell a setting with hyphens, which must not get it past the check."""
    return {str(key).replace("-", "_"): value for key, value in settings.items()}


def _left_open(factory: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Those of `kwargs` that `factory` takes, and that the caller has not bound in a partial."""
    call = partial(factory)  # nested partials collapse into one
    signature = inspect.signature(call.func)
    bound = {*call.keywords, *signature.bind_partial(*call.args).arguments}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    return {
        name: value
        for name, value in kwargs.items()
        if name not in bound and (takes_any or name in signature.parameters)
    }
