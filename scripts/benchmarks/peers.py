"""Rondel beside RLlib and Stable-Baselines3."""

from pathlib import Path
from typing import Any

from rondel.cluster.config import yaml_files
from rondel.cluster.config.resolve import resolve
from rondel.scripts.extras import require
from rondel.scripts.ui.formatting import number

from .measure import measure_run
from .suite import Benchmark, Run, spread, tally

WORKERS = 2


def _rows() -> dict[str, dict[str, Any]]:
    rows = {}
    wide = WORKERS * resolve({}).algorithm.envs_per_worker(WORKERS)
    for game, table in yaml_files.read(Path(__file__).with_suffix(".yaml")).items():
        for name, row in table["rows"].items():
            ours, wider = row["system"] == "ours", row.pop("wide", {})
            entry = table["all"] | ({"workers": WORKERS} if ours else table.get("peers", {})) | row
            rows[f"{game}-{name}"] = entry
            if "peers" in table and not ours:
                rows[f"{game}-{name}-wide"] = entry | {"envs": wide} | wider
    return rows


ROWS = _rows()


def measure(benchmark: Benchmark, name: str) -> list[Run]:
    require("bench", "stable_baselines3", "matplotlib")
    entry: dict[str, Any] = ROWS[name] | {"seconds": benchmark.seconds(ROWS[name]["seconds"])}
    seeds = benchmark.seeds(entry.pop("seeds"))
    runs = [measure_run(folder=benchmark.place(name, seed), seed=seed, **entry) for seed in seeds]
    return [run | {"limit": entry["seconds"]} for run in runs]


def line(name: str, runs: list[Run]) -> dict[str, str]:
    race = {
        "limit, s": number(runs[0]["limit"]),
        "solved": tally(run["solved"] for run in runs),
        "s from launch": spread(run["solved"] and run["solved"][0] for run in runs),
        "s from first update": spread(
            run["solved"] and run["solved"][0] - run["first_update"] for run in runs
        ),
        "steps to solve": spread(run["solved"] and run["solved"][1] for run in runs),
    }
    return {
        "row": name,
        "steps/s": spread(run["env_steps"] / run["train_seconds"] for run in runs),
        "updates/s": spread(run["updates"] / run["train_seconds"] for run in runs),
        "peak GB": spread(run["peak_memory"] / 1e9 for run in runs),
        **(race if ROWS[name]["stop_return"] else dict.fromkeys(race, "")),
    }


def finish(benchmark: Benchmark) -> None:
    from matplotlib.figure import Figure

    races = {name: runs for name, runs in benchmark.runs.items() if ROWS[name]["stop_return"]}
    goals = {ROWS[name]["env"]: ROWS[name]["stop_return"] for name in races}
    figure = Figure((9 * max(len(goals), 1), 5), layout="constrained")
    for column, (env, goal) in enumerate(goals.items(), 1):
        axes = figure.add_subplot(1, len(goals), column, title=env)
        axes.set(xlabel="seconds from launch", ylabel="greedy return")
        axes.axhline(goal, color="grey", linestyle=":")
        colours: dict[str, int] = {}
        for name in (name for name in races if ROWS[name]["env"] == env):
            colour = colours.setdefault(name.removesuffix("-wide"), len(colours))
            for index, run in enumerate(races[name]):
                seconds, returns = ([point[i] for point in run["curve"]] for i in (0, 2))
                style = "--" if name.endswith("-wide") else "-"
                axes.plot(seconds, returns, f"C{colour}{style}", label=None if index else name)
        axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(benchmark.folder / "peers.png")
