"""Atari from pixels: scores with default settings, and speed beside Stable-Baselines3."""

from typing import Any

from rondel import evaluate
from rondel.scripts.extras import require
from rondel.scripts.ui.formatting import number

from .measure import measure_run
from .suite import Benchmark, Run, spread

GAMES, MOST_SECONDS, SPEED_SECONDS = 20, 7200, 20
PONG = {"env": "ALE/Pong-v5"}
OURS = {"system": "ours", "workers": 2, "seconds": MOST_SECONDS}
# The network of Mnih et al. (2015) on its 84 × 84 pictures, as Stable-Baselines3 has it.
SAME_NETWORK = {
    "atari_side": 84,
    "convolutions": "large",
    "hidden": [512],
    "atari_last_action": False,
}
# For each learner: its counterpart; that one's envs and settings in RL Baselines3 Zoo; and the
# settings with which ours reuses each step as often.
PEERS: dict[str, tuple[str, int, dict[str, Any], dict[str, Any]]] = {
    "ppo": ("PPO", 8, {"n_steps": 128, "n_epochs": 4, "batch_size": 256}, {"epochs": 4}),
    "a3c": ("A2C", 16, {}, {}),
    "dqn": (
        "DQN",
        1,
        {"buffer_size": 10_000, "batch_size": 32, "train_freq": 4, "learning_starts": 100},
        {"replay_ratio": 8},
    ),
}


def _rows() -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {
        "pong-ppo": OURS | PONG | {"algorithm": "ppo", "steps": 3_000_000},
        "breakout-ppo": OURS | {"env": "ALE/Breakout-v5", "algorithm": "ppo", "steps": 3_000_000},
        "pong-a3c": OURS | PONG | {"algorithm": "a3c", "steps": 1_200_000},
        "pong-dqn": OURS | PONG | {"algorithm": "dqn", "steps": 400_000},
    }
    for name, (peer, envs, settings, same_reuse) in PEERS.items():
        timed = PONG | {"seconds": SPEED_SECONDS}
        ours = rows[f"speed-{name}"] = OURS | timed | {"algorithm": name, "eval_max_steps": 10}
        rows[f"speed-{name}-same"] = ours | SAME_NETWORK | same_reuse
        theirs = {"system": "sb3_atari", "algorithm": peer, "envs": envs, "settings": settings}
        rows[f"speed-{name}-sb3"] = timed | theirs
    return rows


ROWS = _rows()


def measure(benchmark: Benchmark, name: str) -> list[Run]:
    require("atari", "ale_py", "cv2")
    if name.endswith("sb3"):
        require("bench", "stable_baselines3")
    entry: dict[str, Any] = ROWS[name] | {"seconds": benchmark.seconds(ROWS[name]["seconds"])}
    runs = []
    for seed in benchmark.seeds(2 if name == "pong-ppo" else 1):
        folder = benchmark.place(name, seed)
        runs.append(measure_run(folder=folder, seed=seed, **entry))
        if not name.startswith("speed"):
            runs[-1]["score"] = evaluate(folder, GAMES, seed, last=True).mean_return
    return runs


def line(name: str, runs: list[Run]) -> dict[str, str]:
    return {
        "row": name,
        "last policy": "; ".join(number(run.get("score"), "") for run in runs),
        "minutes": spread(run["train_seconds"] / 60 for run in runs),
        "steps/s": spread(run["steps_per_second"] for run in runs),
    }
