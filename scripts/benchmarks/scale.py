"""Time and steps to a goal as workers are added, with no setting changed.

In the `wait` rows the env waits 4 or 20 ms at each step, as for an outside simulator. Workers
then need no core each, so a small machine can show what a cluster would gain.
"""

import math
import statistics
from itertools import product
from typing import Any

import numpy as np

from rondel.cluster.storage import locations
from rondel.cluster.storage.tables import PROGRESS, SECONDS, STEPS, Table
from rondel.scripts.extras import require

from .measure import measure_run
from .suite import Benchmark, Run, spread, tally

GOALS = {  # each env's, and the most steps that it gets
    "acrobot": ("Acrobot-v1", -100, 150_000),
    "lunarlander": ("LunarLander-v3", 200, 600_000),
    "halfcheetah": ("HalfCheetah-v5", 3000, 1_500_000),
}
# An untrained greedy policy can swing Acrobot up by luck, so there the training return is timed.
TRAINING_GOALS, TRAINING_WINDOW = {"acrobot": -120}, 3000  # the latter in steps
ALGORITHMS = "ppo", "a3c", "dqn"
WAITS, WAITING_TASKS, WORKERS = (4, 20), ("acrobot", "lunarlander"), (2, 8, 32)


def _row(task: str, algorithm: str, workers: int, wait: int) -> dict[str, Any]:
    """A waiting run stops by its own rule, and is scored afterwards for when it had the goal."""
    env, goal, steps = GOALS[task]
    common = {"algorithm": algorithm, "workers": workers, "steps": steps}
    if not wait:
        scoring: dict[str, float] = {"eval_every": steps // 75, "eval_episodes": 20, "until": goal}
        if task in TRAINING_GOALS:
            scoring |= {"eval_episodes": 1, "until": math.inf}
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
        for wait, task, algorithm, workers in product(WAITS, WAITING_TASKS, ALGORITHMS, WORKERS)
    },
    **{
        f"simulated-{task}-{algorithm}-{workers}": _row(task, algorithm, workers, wait=0)
        for task, algorithm, workers in product(GOALS, ALGORITHMS, (2, 32, 128))
        if (task, algorithm) != ("halfcheetah", "dqn")
    },
    **{
        f"simulated-game-a3c-{workers}": {"workers": workers, "ray": False, "stop_return": 5900}
        for workers in (2, 32, 128)
    },
}


def measure(benchmark: Benchmark, name: str) -> list[Run]:
    entry = ROWS[name] | {"seconds": benchmark.seconds(1200)}
    runs = []
    for seed in benchmark.seeds(3):
        folder = benchmark.place(name, seed)
        runs.append(run := measure_run("ours", folder, seed=seed, **entry))
        if goal := TRAINING_GOALS.get(name.split("-")[1]):
            # A run that confirms its greedy goal may end before its training return gets there.
            end = run["curve"][-1] if run["status"] == "solved" else None
            run["solved"] = trained_to(goal, locations.load(folder).tables[PROGRESS]) or end
    return runs


def trained_to(goal: float, progress: Table) -> list[float] | None:
    """The seconds from launch and the steps at which the training return's mean first got there."""
    returns = progress["rollout/ep_rew_mean"]
    known = ~np.isnan(returns)
    steps, seconds, returns = progress[STEPS][known], progress[SECONDS][known], returns[known]
    for step, second in zip(steps, seconds, strict=True):
        recent = returns[(step - TRAINING_WINDOW < steps) & (steps <= step)]
        if step - steps[0] >= TRAINING_WINDOW and recent.mean() >= goal:
            return [second, step, goal]
    return None


def line(name: str, runs: list[Run]) -> dict[str, str]:
    return {
        "row": name,
        "solved": tally(run["solved"] for run in runs),
        "s from first update": spread(map(_seconds, runs)),
        "s until it stopped": spread(run["train_seconds"] for run in runs),
        "share of that after deserving to": spread(map(late_share, runs)),
        "s from launch": spread(run["solved"] and run["solved"][0] for run in runs),
        "steps to solve": spread(run["solved"] and run["solved"][1] for run in runs),
        "steps/s": spread(run["steps_per_second"] for run in runs),
    }


def finish(benchmark: Benchmark) -> None:
    """Plots how many times sooner than two workers the `wait` rows reached their goals."""
    require("bench", "matplotlib")
    from matplotlib.figure import Figure

    figure = Figure((8.5, 4.2), layout="constrained")
    figure.suptitle("Real workers, on an env that waits at each step and does not compute")
    waits = [w for w in WAITS if any(name.startswith(f"wait{w}-") for name in benchmark.runs)]
    for number, wait in enumerate(waits, 1):
        axes = figure.add_subplot(1, len(waits), number)
        axes.set(title=f"{wait} ms a step", xlabel="workers", ylabel="times sooner than with two")
        axes.loglog([2, 32], [1, 16], "k:", base=2, label="in proportion")
        for colour, (task, algorithm) in enumerate(product(WAITING_TASKS, ALGORITHMS)):
            points, projected = speed_ups(benchmark.runs, wait, f"{task}-{algorithm}")
            if len(points) > 1:
                label = f"{algorithm}, {task}" + " (two workers projected)" * projected
                axes.plot([*points], [*points.values()], "o-", c=f"C{colour}", label=label)
        axes.legend(frameon=False, fontsize=8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    figure.savefig(benchmark.folder / "scale.png", dpi=100)


def speed_ups(runs: dict[str, list[Run]], wait: int, case: str) -> tuple[dict[int, float], bool]:
    """By the number of workers; and whether the time of two was projected.

    Two real workers are slow to measure. Without their row, they get the steps that they need with
    the shortest wait, or else in simulation, and the least time in which they could take those.
    """
    seconds = {
        workers: statistics.median(_seconds(run) or math.inf for run in runs[name])
        for workers in WORKERS
        if (name := f"wait{wait}-{case}-{workers}") in runs
    }
    if projected := 2 not in seconds:
        known = runs.get(f"wait{WAITS[0]}-{case}-2") or runs.get(f"simulated-{case}-2")
        needed = [run["solved"][1] if run["solved"] else math.inf for run in known or ()]
        steps = statistics.median(needed or [math.inf])
        seconds = {2: steps / 2 * wait / 1000} | seconds
    if math.isinf(seconds[2]):
        return {}, projected
    return {workers: seconds[2] / own for workers, own in seconds.items()}, projected


def late_share(run: Run) -> float | None:
    """How much of its training came after it had a policy that the goal's rule would confirm."""
    deserved = _seconds(run, "deserved")
    return 1 - deserved / run["train_seconds"] if deserved and run["status"] == "solved" else None


def _seconds(run: Run, event: str = "solved") -> float | None:
    """From the first update to the goal."""
    return run[event][0] - run["first_update"] if run.get(event) else None
