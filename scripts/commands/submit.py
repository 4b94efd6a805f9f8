"""Run train, resume or sweep as a job on a Ray cluster.

Rondel's code and your env's modules go with the job. Its output streams here, and its run is
mirrored into a local folder. Ctrl-C detaches, and leaves the job running.
Example: rondel submit --address http://head:8265 -- train dqn --env CartPole-v1
"""

import argparse
import shlex
from contextlib import ExitStack
from pathlib import Path

from rondel.algos.core.errors import RondelError
from rondel.cluster.config.settings import KWARGS
from rondel.scripts import flags
from rondel.scripts.ui.tensorboard import tensorboard

from .sweep import parse_grid, print_winner

SHIPPED_CONFIG = "rondel-config.yaml"

Files = dict[str, str | bytes]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--address", required=True, metavar="URL", help="the Ray dashboard's URL")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to keep a local copy (default: runs/JOB)"
    )
    parser.add_argument(
        "--include",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="also ship this file or folder",
    )
    flags.add_tensorboard(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--detach", action="store_true", help="return once the job is submitted")
    mode.add_argument("--attach", metavar="JOB", help="follow a job submitted earlier")
    mode.add_argument("--stop", metavar="JOB", help="make a job save and end")
    parser.add_argument("job", nargs="*", metavar="-- COMMAND", help="what the job runs")


def run(arguments: argparse.Namespace) -> int:
    from rondel.cluster.jobs.submit import Cluster, mirror_folder
    from rondel.cluster.jobs.sweep import WINNER
    from rondel.scripts.ui.run_output import print_next_steps

    job = arguments.attach or arguments.stop
    if bool(job) == bool(arguments.job):
        raise RondelError("give either a command after --, or --attach JOB, or --stop JOB")
    command, files = ([], {}) if job else _checked_command(arguments.job, arguments.out)
    cluster = Cluster(arguments.address)
    if arguments.stop:
        cluster.stop(job)
        print(f"Asked {job} to save and stop.")
        return 0
    with ExitStack() as stack:
        if job:
            cluster.details(job)
        out = arguments.out
        again = bool(job) or command[0] == "resume"
        marker = stack.enter_context(mirror_folder(out, again)) if out else None
        job = job or cluster.submit(command, arguments.include, files)
        out = out or Path("runs", job)
        (marker or stack.enter_context(mirror_folder(out, again))).write_text(job)
        prefix = f"rondel submit --address {shlex.quote(cluster.address)}"
        hints = f"  {prefix} --attach {job} --out {shlex.quote(str(out))}\n  {prefix} --stop {job}"
        if arguments.detach:
            print(f"Job {job} is submitted. To follow it or stop it:\n{hints}")
            return 0
        print(f"Job {job} is mirrored in {out}", flush=True)
        if arguments.tensorboard:
            stack.enter_context(tensorboard(out))
        try:
            status = cluster.follow(job, out)
        except KeyboardInterrupt:
            print(f"\nDetached; the job goes on. To follow it or stop it:\n{hints}")
            raise
    if (out / "checkpoints").exists():
        print_next_steps(str(out), resume=False)
    elif (out / WINNER).exists():
        print_winner(str(out))
    return status


def _checked_command(words: list[str], out: Path | None) -> tuple[list[str], Files]:
    """The job's command, and the content of each file to ship with it.

    Making the env here finds mistakes early, and imports the user's modules, which are shipped.
    """
    from rondel.cluster.config import yaml_files
    from rondel.cluster.config.resolve import resolve
    from rondel.cluster.jobs.sweep import candidates
    from rondel.cluster.storage import locations, stored_settings, trust
    from rondel.cluster.storage.folder import RunFolder
    from rondel.cluster.storage.init_from import shipped_copy
    from rondel.cluster.storage.locations import is_uri
    from rondel.cluster.storage.object_store import refuse_secrets
    from rondel.scripts.main import parse

    if words[0] not in ("train", "resume", "sweep"):
        raise RondelError(f"a job runs train, resume or sweep, not {words[0]}")
    inner = parse(words)
    location = str(inner.folder if words[0] == "resume" else inner.out)
    if is_uri(location):
        refuse_secrets(location)
    if getattr(inner, "tensorboard", False) or inner.address:
        raise RondelError("--address and --tensorboard belong before the --")
    words, files = _without_env_kwargs(words, inner)
    if words[0] == "resume":
        # The run is on the cluster. An earlier mirror of it tells which modules it needs.
        mirror, given = out or Path(inner.folder), flags.given_settings(inner)
        named = stored_settings.of_mirror(mirror, given, trust.Trust(inner.trust))
        if named:
            resolve(named).prepare()
        trust.remember(named)
        return words, files | {trust.SHIPPED_DIGESTS: "\n".join(trust.digests(named))}
    config = flags.given_config(inner)
    if (source := config.run.init_from) and RunFolder(Path(source).expanduser()).checkpoints():
        files[f"{shipped_copy(source)}/checkpoints/{1:09}.npz"] = locations.load(source).encode()
    elif source:  # it is on the cluster or in a store, and the job will check it
        if is_uri(source):
            refuse_secrets(source)
        config = config.with_run(init_from=None)
    # The job's mirror is the user's own run, so it must open without --trust.
    digests = set()
    for candidate in candidates(config, parse_grid(getattr(inner, "grid", [])), seeds=1):
        trust.remember(candidate.config.values())
        digests.update(trust.digests(candidate.config.values()))
    files[trust.SHIPPED_DIGESTS] = "\n".join(digests)
    if not inner.config:
        return words, files
    text = yaml_files.dump(yaml_files.read(inner.config))
    return [*words, "--config", SHIPPED_CONFIG], files | {SHIPPED_CONFIG: text}


def _without_env_kwargs(words: list[str], inner: argparse.Namespace) -> tuple[list[str], Files]:
    """Move the env's arguments into files: they may hold a token, and Ray logs a job's command."""
    from rondel.cluster.config import yaml_files

    given, files = flags.given_settings(inner), Files()
    for name in filter(given.get, KWARGS):
        flag = f"--{name.replace('_', '-')}"
        files[file := f"rondel-{flag[2:]}.yaml"] = yaml_files.dump(given[name])
        words = [
            word
            for before, word in zip(["", *words], words, strict=False)
            if flag not in (before, word.partition("=")[0])
        ]
        words.append(f"{flag}=@{file}")
    for number, word in enumerate(vars(inner).get(f"{flags.PREFIX}wrappers", ())):
        if isinstance(wrapper := given["wrappers"][number], dict):
            files[file := f"rondel-wrapper-{number}.yaml"] = yaml_files.dump(wrapper)
            forms = {word: f"@{file}", f"--wrappers={word}": f"--wrappers=@{file}"}
            words = [forms.get(other, other) for other in words]
    return words, files
