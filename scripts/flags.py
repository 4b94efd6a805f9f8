"""Flags made from the settings' dataclasses. Their values are checked as a config file's are."""

import argparse
import re
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, fields
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium.spaces import Box, Discrete

from rondel.algos import algorithms
from rondel.algos.env_io.spaces import Spaces
from rondel.algos.training.learner_settings import LearnerSettings
from rondel.cluster.config.settings import KWARGS, RunSettings

if TYPE_CHECKING:
    from rondel.cluster.config.resolve import Config
    from rondel.cluster.storage.trust import Trust

PREFIX = "setting:"
COMMONEST = ("env", "env_kwargs", "steps", "seconds", "stop_return", "workers", "seed")
VECTOR_SPACES = Spaces(Box(-1, 1), Discrete(2))

Variants = dict[str, Field[Any]]  # one setting's field, by the name of each algorithm that has it


def setting_groups() -> dict[str, list[Variants]]:
    """Every built-in setting, under a title that says whose it is."""
    known = algorithms()
    by_name: dict[str, Variants] = {}
    for algorithm, kind in known.items():
        for field in fields(kind):
            by_name.setdefault(field.name, {})[algorithm] = field
    groups = {"the run": [{"": field} for field in fields(RunSettings)]}
    groups["the learner"] = [{"": field} for field in fields(LearnerSettings)]
    for variants in by_name.values():
        title = "every algorithm" if len(variants) == len(known) else " and ".join(variants)
        groups.setdefault(title, []).append(variants)
    return groups


def default_text(variants: Variants) -> str:
    """For an env with vector observations, by algorithm where they differ."""
    name = _first(variants).name
    texts = {
        algorithm: _text(kind.defaults(VECTOR_SPACES).get(name, field.default))
        for algorithm, kind in algorithms().items()
        if (field := variants.get(algorithm, variants.get("")))
    }
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return ", ".join(f"{name} {text or 'unset'}" for name, text in texts.items())


def add_settings(parser: argparse.ArgumentParser, without: Iterable[str] = ()) -> None:
    """The commonest come first in the help, among the command's own flags."""
    groups = setting_groups()
    by_name = {_first(variants).name: variants for group in groups.values() for variants in group}
    for name in COMMONEST:
        if name not in without:
            _add_setting(parser, _first(by_name[name]), default_text(by_name[name]))
    for title, settings in groups.items():
        group = parser.add_argument_group(f"more settings of {title}")
        for variants in settings:
            if _first(variants).name not in (*COMMONEST, *without):
                _add_setting(group, _first(variants), default_text(variants))


def add_config(parser: argparse.ArgumentParser) -> None:
    """All that describes a new run."""
    names = ", ".join(algorithms())
    parser.add_argument(
        "algorithm",
        nargs="?",
        help=f"{names}, or your own as module:Class (default: ppo; a3c for the built-in game)",
    )
    add_settings(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings in YAML; flags win")
    parser.add_argument("--preset", metavar="NAME", help="a named set of settings: classic")


def add_own_settings(parser: argparse.ArgumentParser, command: str, words: list[str]) -> None:
    """Add flags for the settings of a user's own algorithm, if the command's `words` name one."""
    known = parser._option_string_actions
    if command == "resume":
        _add_unknown_flags(parser, words)
    elif command in ("train", "sweep") and (reference := _own_algorithm(known, words)):
        from rondel.cluster.config.algorithms import algorithm_class

        group = parser.add_argument_group(f"settings of {reference}".replace("%", "%%"))
        for field in fields(algorithm_class(reference)):
            if _flag(field.name) not in known:
                _add_setting(group, field, _text(field.default))


def _own_algorithm(known: Mapping[str, argparse.Action], words: list[str]) -> str | None:
    """A `module:Class` that is no flag's value, or else that of the config file."""
    file = None
    in_list = False
    for before, word in pairwise(["", *words]):
        in_list = known[before].nargs == "*" if before in known else in_list and before[:1] != "-"
        is_value = in_list or (before in known and known[before].nargs != 0)
        if not is_value and re.fullmatch(r"[\w.]+:[\w.]+", word):
            return word
        if before == "--config" or word.startswith("--config="):
            file = Path(word.removeprefix("--config="))
    if not file:
        return None
    from rondel.cluster.config.yaml_files import read

    name = str(read(file).get("algorithm"))
    return name if ":" in name else None


def _add_unknown_flags(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """A stored run's algorithm is not known until the run is open. It checks these names then."""
    built_in = {_first(one).name for group in setting_groups().values() for one in group}
    for flag in {word.partition("=")[0] for word in words if re.match(r"--\w", word)}:
        name = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
        if flag not in parser._option_string_actions and name not in built_in:
            value = not flag.startswith("--no-")
            parser.add_argument(
                flag, dest=PREFIX + name, nargs="?", const=value, help=argparse.SUPPRESS
            )


def _add_setting(group: argparse._ActionsContainer, field: Field[Any], default: str) -> None:
    text = field.metadata.get("doc", "") + (f" (default: {default})" if default else "")
    options: dict[str, Any] = {"metavar": "X"}
    if isinstance(field.default, bool) or field.type == bool | None:
        options = {"action": argparse.BooleanOptionalAction}
    elif isinstance(field.default, tuple):
        options["nargs"] = "*"
    group.add_argument(
        _flag(field.name),
        dest=PREFIX + field.name,
        default=argparse.SUPPRESS,
        help=text.replace("%", "%%"),
        **options,
    )


def _first(variants: Variants) -> Field[Any]:
    return next(iter(variants.values()))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_address(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--address", help="attach to a Ray cluster, as HOST:PORT or auto, instead of starting one"
    )


def add_trained(parser: argparse.ArgumentParser, **options: Any) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run folder or its URI", **options)
    parser.add_argument("--last", action="store_true", help="the latest policy, not the best")
    add_trust(parser)


def add_other_env(parser: argparse.ArgumentParser) -> None:
    """For a trained policy."""
    texts = {
        "env": "another env to play in, with the same spaces",
        "env_kwargs": "arguments that replace or add to the run's, as {name: value} or @FILE",
    }
    for name, text in texts.items():
        options: dict[str, Any] = {"metavar": "X", "default": argparse.SUPPRESS, "help": text}
        parser.add_argument(_flag(name), dest=PREFIX + name, **options)


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="store_true",
        help="run the code that the run names, though you have not used it before",
    )


def given_trust(arguments: argparse.Namespace) -> "Trust":
    from rondel.cluster.storage.trust import Trust

    return Trust(arguments.trust, module_folder=Path.cwd())


def add_tensorboard(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tensorboard", action="store_true", help="serve TensorBoard on loopback during the run"
    )


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    from rondel.cluster.config.yaml_files import parse, read

    given = {k.removeprefix(PREFIX): v for k, v in vars(arguments).items() if k.startswith(PREFIX)}

    def mapping(name: str, text: str) -> Any:
        from_file = text.startswith("@")  # no YAML starts with this
        return read(Path(text[1:])) if from_file else parse(text, _flag(name))

    for name in given.keys() & KWARGS:
        given[name] = mapping(name, given[name])
    if words := given.get("wrappers"):
        given["wrappers"] = [mapping("wrappers", w) if w[:1] in "{@" else w for w in words]
    if getattr(arguments, "algorithm", None):
        given["algorithm"] = arguments.algorithm
    return given


def given_config(arguments: argparse.Namespace) -> "Config":
    from rondel.cluster.config.resolve import resolve

    return resolve(given_settings(arguments), arguments.config, arguments.preset)


def _text(default: Any) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    if isinstance(default, tuple):
        return " ".join(map(str, default))
    return "" if default in (None, MISSING) else str(default)
