"""Public and applied tasks with default settings, and races against other libraries' PPO."""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.make import Environment
from rondel.cluster.config import yaml_files
from rondel.scripts.extras import require
from rondel.scripts.ui.formatting import number

from .measure import measure_run
from .suite import Benchmark, Run, spread

WORKERS, LAST_GAMES, CURVE_GAMES = 2, 20, 5
MOST_SECONDS, BARE_SECONDS = 900, 3
LABELS = {"ppo": "Rondel PPO", "sb3": "SB3 PPO", "sbx": "SBX PPO", "rllib": "RLlib PPO"}
TASKS = yaml_files.read(Path(__file__).with_suffix(".yaml"))


def _rows() -> dict[str, dict[str, Any]]:
    rows = {}
    for name, task in TASKS.items():
        common = {"env": task["env"], "curve_games": task.get("curve_games", CURVE_GAMES)}
        common |= {"env_kwargs": task.get("env_kwargs", {})} if "contrib" in task else {}
        for algorithm in task["targets"]:
            rows[f"{name}-{algorithm}"] = common | {
                "system": "ours",
                "algorithm": algorithm,
                "tuned": False,
                "workers": WORKERS,
                "steps": task["steps"],
                "seconds": MOST_SECONDS,
                "race": task.get("race"),
                "last_games": task.get("games", LAST_GAMES),
                **task.get("settings", {}),
            }
        if task.get("bare"):
            rows[f"{name}-bare"] = {"env": task["env"], "system": "bare"}
        if "race" in task:
            race = common | {"algorithm": "PPO", "stop_return": task["race"], "normalize": True}
            for peer, entry in _peers(task).items():
                rows[f"{name}-{peer}"] = race | {"seconds": task["peer_seconds"]} | entry
    return rows


def _peers(task: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Stock settings keep their batch of steps, but draw it from eight normalised envs."""
    if "contrib" in task:
        return {"contrib": {"system": "sb3", **task["contrib"]}}
    peers: dict[str, dict[str, Any]] = {}
    for system in ("sb3", "sbx"):
        library = {"system": "sb3", "jax": system == "sbx"}
        peers[f"{system}-stock"] = library | {"envs": 8, "settings": {"n_steps": 256}}
        peers[f"{system}-tuned"] = library | {
            "envs": 1,
            "settings": task["zoo"],
            "zoo_network": True,
        }
    rllib = {"system": "rllib", "model": {}}
    peers["rllib-stock"] = rllib | {"envs": 8, "settings": {}}
    peers["rllib-tuned"] = rllib | {"envs": 32, "settings": task["rllib"]}
    return peers


ROWS = _rows()


def measure(benchmark: Benchmark, name: str) -> list[Run]:
    entry = ROWS[name]
    if entry["system"] == "bare":
        with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
            return [{"rate": sum(pool.map(bare_rate, [entry["env"]] * WORKERS))}]
    if entry["system"] == "sb3":
        require("bench", "stable_baselines3")
    if entry.get("jax") and not find_spec("sbx"):  # in no extra, because JAX is large
        raise RondelError("this row needs SBX: pip install sbx-rl")
    if name.endswith("contrib") and not find_spec("sb3_contrib"):
        raise RondelError("this row needs sb3-contrib: pip install sb3-contrib")
    entry = entry | {"seconds": benchmark.seconds(entry["seconds"])}
    runs = []
    for seed in benchmark.seeds(3 if entry["system"] == "ours" else 1):
        run = measure_run(folder=benchmark.place(name, seed), seed=seed, **entry)
        runs.append(run | {"rate": run["env_steps"] / run["train_seconds"]})
    return runs


def bare_rate(name: str) -> float:
    """The steps a second of one env on one core, with nothing else to do. Resets do not count."""
    env, spent, steps = Environment(name).make(), 0.0, 0
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(1000)]
    while spent < BARE_SECONDS:
        began = time.perf_counter()
        _, _, terminated, truncated, _ = env.step(actions[steps % len(actions)])
        spent, steps = spent + time.perf_counter() - began, steps + 1
        if terminated or truncated:
            env.reset()
    return steps / spent


def line(name: str, runs: list[Run]) -> dict[str, str]:
    task, _, system = name.partition("-")
    titles = (
        "target",
        "env steps",
        "last policy",
        "by seed",
        "worst fall from best",
        "s to race return",
    )
    cells = {"row": name, **dict.fromkeys(titles, ""), "steps/s": spread(r["rate"] for r in runs)}
    if target := TASKS[task]["targets"].get(system):
        falls = (max(run["best"] - run["last"], 0) / (abs(run["best"]) or 1) for run in runs)
        cells["env steps"] = spread(run["env_steps"] for run in runs)
        cells["target"] = number(target)
        cells["last policy"] = number(statistics.fmean(run["last"] for run in runs))
        cells["by seed"] = "; ".join(number(run["last"]) for run in runs)
        cells["worst fall from best"] = f"{max(falls):.0%}"
    if "race" in TASKS[task] and system != "bare":
        cells["s to race return"] = spread(run["solved"] and run["solved"][0] for run in runs)
        if not (target or any(run["solved"] for run in runs)):
            seconds, _, score = runs[0]["curve"][-1]
            cells["s to race return"] = f"over {seconds:.0f} (then at {number(score)})"
    return cells


def finish(benchmark: Benchmark) -> None:
    """Plots return against time from launch, for the MuJoCo races."""
    require("bench", "matplotlib")
    from matplotlib.figure import Figure

    raced = [task for task in TASKS if "zoo" in TASKS[task]]
    figure = Figure((5.5 * len(raced), 3.8), layout="constrained")
    for column, task in enumerate(raced, 1):
        axes = figure.add_subplot(1, len(raced), column, title=TASKS[task]["env"])
        axes.set(xlabel="seconds from launch", ylabel="greedy return")
        axes.axhline(TASKS[task]["race"], color="grey", linestyle=":")
        for colour, (system, label) in enumerate(LABELS.items()):
            for suffix, style in (("", "-"), ("-stock", "-"), ("-tuned", "--")):
                for index, run in enumerate(benchmark.runs.get(f"{task}-{system}{suffix}", [])):
                    seconds, _, returns = zip(*run["curve"], strict=True)
                    text = None if index else label + suffix.replace("-", ", ")
                    axes.plot(seconds, returns, f"C{colour}{style}", label=text)
        axes.set_xlim(0, 1.1 * TASKS[task]["peer_seconds"])
        if column == len(raced) and axes.get_legend_handles_labels()[0]:
            figure.legend(
                *axes.get_legend_handles_labels(), loc="outside right upper", frameon=False
            )
    figure.savefig(benchmark.folder / "tasks.png", dpi=100)
