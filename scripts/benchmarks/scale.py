"""Time and steps to a goal as workers are added, with no setting changed.

In the `wait` rows the env waits 4 or 20 ms at each step, as for an outside simulator. Workers
then need no core each, so a small machine can show what a cluster would gain.
"""

import math
import statistics
from collections import defaultdict
from itertools import product
from typing import Any

from rondel.scripts.extras import require

from .measure import measure_run
from .suite import Benchmark, Run, spread, tally

GOALS = {  # each env's, and the most steps that it gets
    "acrobot": ("Acrobot-v1", -100, 100_000),
    "lunarlander": ("LunarLander-v3", 200, 600_000),
    "halfcheetah": ("HalfCheetah-v5", 3000, 1_500_000),
}
ALGORITHMS = "ppo", "a3c", "dqn"


def _row(task: str, algorithm: str, workers: int, wait: int) -> dict[str, Any]:
    """A waiting run stops by its own rule, and is scored afterwards for when it had the goal."""
    env, goal, steps = GOALS[task]
    common = {"algorithm": algorithm, "workers": workers, "steps": steps}
    if not wait:
        scoring = {"eval_every": steps // 75, "eval_episodes": 8, "until": goal}
        return common | scoring | {"env": env, "ray": False}
    scoring = {"stop_return": goal, "race": goal, "curve_games": 20, "last_games": 20}
    waiting = {
        "env": f"{__package__}.envs:Waiting()",
        "env_kwargs": {"name": env, "milliseconds": wait},
    }
    return common | scoring | waiting | {"curve_env": env}


ROWS: dict[str, dict[str, Any]] = {
    **{
        f"wait{wait}-{task}-{algorithm}-{workers}": _row(task, algorithm, workers, wait)
        for wait in (4, 20)
        for task, algorithm, workers in product(("acrobot", "lunarlander"), ALGORITHMS, (2, 8, 32))
    },
    **{
        f"simulated-{task}-ppo-{workers}": _row(task, "ppo", workers, wait=0)
        for task, workers in product(("lunarlander", "halfcheetah"), (2, 32, 128))
    },
    **{
        f"simulated-game-a3c-{workers}": {"workers": workers, "ray": False, "stop_return": 5900}
        for workers in (2, 32, 128)
    },
}


def measure(benchmark: Benchmark, name: str) -> list[Run]:
    entry = ROWS[name] | {"seconds": benchmark.seconds(1200)}
    seeds = benchmark.seeds(3)
    return [measure_run("ours", benchmark.place(name, seed), seed=seed, **entry) for seed in seeds]


def line(name: str, runs: list[Run]) -> dict[str, str]:
    return {
        "row": name,
        "solved": tally(run["solved"] for run in runs),
        "s from first update": spread(map(_seconds, runs)),
        "s until it stopped": spread(run["train_seconds"] for run in runs),
        "s from launch": spread(run["solved"] and run["solved"][0] for run in runs),
        "steps to solve": spread(run["solved"] and run["solved"][1] for run in runs),
        "steps/s": spread(run["steps_per_second"] for run in runs),
    }


def finish(benchmark: Benchmark) -> None:
    """Plots how many times sooner than two workers the `wait` rows reached their goals."""
    require("bench", "matplotlib")
    from matplotlib.figure import Figure

    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for name, runs in benchmark.runs.items():
        if name.startswith("wait"):
            wait, task, algorithm, _ = name.split("-")
            label = f"{algorithm} on {task}, {wait[4:]} ms"
            seconds = statistics.median(_seconds(run) or math.inf for run in runs)
            curves[label][ROWS[name]["workers"]] = seconds
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="real workers", ylabel="times sooner than with two")
    axes.set_title("An env that waits at each step, and does not compute")
    axes.loglog([2, 32], [1, 16], "k:", base=2, label="in proportion")
    for label, times in curves.items():
        if 2 in times:
            axes.plot(
                [*times], [times[2] / seconds for seconds in times.values()], "o-", label=label
            )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(benchmark.folder / "scale.png", dpi=100)


def _seconds(run: Run) -> float | None:
    """From the first update to the goal."""
    return run["solved"] and run["solved"][0] - run["first_update"]
